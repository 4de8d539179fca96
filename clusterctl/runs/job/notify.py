"""A job's `notify`."""

import os
import re

from clusterctl.documents.fields import Fields
from clusterctl.errors import BadInput, suggest
from clusterctl.node.run.coordinator.notifications import EVENTS
from clusterctl.node.run.model.spec import Notify
from clusterctl.runs.job.keys import NOTIFY
from clusterctl.runs.job.kinds import variable_name
from clusterctl.runs.job.steps import words_of

_URL = re.compile(r"https?://(?![/?#])[!-~]+")


def read_notify(fields: Fields) -> Notify | None:
    """No error quotes a URL, which is usually a secret."""
    written = fields.table.get("notify")
    if not fields.has("notify") or written == "":
        return None
    if not isinstance(written, dict):
        fix = "Write, for example: notify: {webhook_env: SLACK_WEBHOOK}"
        raise BadInput("'notify' must be a mapping", fix, fields.place_of("notify"))
    own = NOTIFY.fields(written, fields.place_of("notify"))
    if not any(key in written for key in ("webhook", "webhook_env", "command")):
        raise BadInput("'notify' tells nobody", "Give it 'webhook_env', 'webhook' or 'command'.", own.table.place)
    notify: Notify = {
        "webhook": own.text("webhook") or None,
        "webhook_env": variable_name(own.table["webhook_env"]) if own.text("webhook_env") else None,
        "command": words_of(own, "command"),
        "events": _events(own),
    }
    _check_url(notify, own)
    return notify if notify["webhook"] or notify["webhook_env"] or notify["command"] else None


def secret_names(notify: Notify | None) -> list[str]:
    return [notify["webhook_env"]] if notify and notify["webhook_env"] else []


def _events(own: Fields) -> list[str]:
    for event in own.texts("events"):
        if event not in EVENTS:
            raise BadInput(f"there is no event '{event}'", suggest(event, EVENTS), event.place)
    return list(map(str, own.texts("events") if own.has("events") else EVENTS))


def _check_url(notify: Notify, own: Fields) -> None:
    url, name = notify["webhook"], notify["webhook_env"]
    if url and name:
        raise BadInput("'notify' has both 'webhook' and 'webhook_env'", "Keep one.", own.place_of("webhook"))
    if url and not _URL.fullmatch(url):
        fix = "To take it from a variable of your environment, write webhook_env: NAME."
        raise BadInput("'webhook' is not an http or https URL", fix, own.place_of("webhook"))
    if name and name in os.environ and not _URL.fullmatch(os.environ[name].strip()):
        problem = f"{name} in your environment is not an http or https URL"
        raise BadInput(problem, f"Set it again: export {name}=https://...", own.place_of("webhook_env"))

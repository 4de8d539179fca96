"""Telling someone of a run's stall, failure, wait for nodes, restart or finish, by a webhook or a command."""

from __future__ import annotations

import base64
import contextlib
import html
import http.client
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any, Callable, Mapping

from clusterctl.node.deadlines import in_thread, last_line
from clusterctl.node.refusal import describe_os_error
from clusterctl.node.run.logs.lines import LineCutter
from clusterctl.node.run.model.spec import Notify, Spec
from clusterctl.node.run.model.status import CoordinatorStatus
from clusterctl.node.run.model.tilde import expand_argument
from clusterctl.node.run.record.folder import RunFolder

EVENTS = ("stall", "failure", "waiting", "restart", "finish")
# The most that a notice takes, so the longest that it is worth waiting for one.
SECONDS = 20.0
_REQUEST_SECONDS = 5.0
_PAUSES = (1.0, 3.0)
_MOST_NODES = 8
# By the path alone, since Discord has several host names and is often reached through a relay.
_DISCORD_PATH = re.compile(r"/api(/v\d+)?/webhooks/\d+/[\w-]+/?")
_DISCORD_LENGTH = 2000


def notify(
    folder: RunFolder, spec: Spec, secrets: Mapping[str, str], event: str, status: CoordinatorStatus
) -> threading.Thread:
    run = {"id": spec["id"], "job": spec["job"], "state": status["state"], "attempt": status["attempt"]}
    details: dict[str, Any] = {"nodes": status["workers"], "cause": status["cause"], "alarm": status["alarm"]}
    absent = status["waiting"]["nodes"] if status["waiting"] else {}
    details["waits_for"] = [f"{node}: {why}" for node, why in absent.items()]
    return send(spec["notify"], secrets, event, {**run, **details}, folder.note)


def send(
    settings: Notify | None, secrets: Mapping[str, str], event: str, run: Mapping[str, Any], note: Callable[..., None]
) -> threading.Thread:
    """`note` is as RunFolder's. It records how each delivery went, and never the URL."""

    def deliver(by: str, try_it: Callable[[], str | None]) -> None:
        try:
            problem = try_it()
        except Exception as error:  # Its text might quote the URL.
            problem = type(error).__name__
        note("notice", about=event, by=by, problem=problem)

    def deliver_all() -> None:
        if not settings or event not in settings["events"]:
            return
        with_cause = event == "failure" or "failure" not in settings["events"]
        body = {**run, "event": event, "text": _text_of(event, run, with_cause)}
        channels: dict[str, Callable[[], str | None]] = {}
        if settings["webhook"] or settings["webhook_env"]:
            channels["webhook"] = lambda: _post(settings["webhook"] or secrets.get(settings["webhook_env"] or ""), body)
        if settings["command"]:
            channels["command"] = lambda: _run(settings["command"], secrets, body)
        deadline = time.monotonic() + SECONDS
        for thread in [in_thread(deliver, *channel) for channel in channels.items()]:
            thread.join(max(deadline - time.monotonic(), 0))

    return in_thread(deliver_all)


def _text_of(event: str, run: Mapping[str, Any], with_cause: bool) -> str:
    state, cause = run["state"], run["cause"]
    if event == "stall":
        lines, with_cause = [f"{run['id']} may be hung: {run['alarm']}."], False
    elif event == "waiting":
        doubt = ", unless these are only cut off and are going on with it" if state == "unknown" else ""
        lines, with_cause = [f"{run['id']} is waiting for nodes{doubt}.", *run["waits_for"][:_MOST_NODES]], False
    elif state == "unknown":
        lines = [f"{run['id']} has ended on some nodes. If the others are only cut off, it may be going on there."]
    elif event == "restart":
        lines = [f"{run['id']} is restarting, as attempt {run['attempt']}."]
    elif event == "failure" and state != "lost":
        lines = [f"{run['id']} failed in attempt {run['attempt']}."]
    else:
        lines = [f"{run['id']} is over: it {'was ' if state in ('stopped', 'lost') else ''}{state}."]
    if cause and with_cause and state not in ("succeeded", "stopped"):
        lines.append(f"{cause['node']}: {cause['message']}" if cause["node"] else cause["message"])
        lines += [*cause["evidence"][:2], *filter(None, [cause["fix"]])]
    return "\n".join("".join(filter(str.isprintable, line)) for line in lines)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, and the notice would seem to have been delivered."""

    def redirect_request(self, *_: Any) -> None:
        return None


def _chat_fields(path: str, text: str) -> dict[str, Any]:
    """A rank's words must not become a link or a mention."""
    fields: dict[str, Any] = {"text": html.escape(text, quote=False)}
    if _DISCORD_PATH.fullmatch(path):
        content = re.sub(r"[\\*_~`|<>\[\]#]", r"\\\g<0>", text)[:_DISCORD_LENGTH]
        fields.update(content=content, allowed_mentions={"parse": []})
    return fields


def _post(url: str | None, body: Mapping[str, Any]) -> str | None:
    parts = urllib.parse.urlsplit((url or "").strip())
    if parts.scheme not in ("http", "https"):
        return "its URL is missing, or is not http or https"
    login, _, host = parts.netloc.rpartition("@")
    headers = {"Content-Type": "application/json", "User-Agent": "clusterctl"}
    if login:
        headers["Authorization"] = f"Basic {base64.b64encode(urllib.parse.unquote_to_bytes(login)).decode()}"
    data = json.dumps({**body, **_chat_fields(parts.path, body["text"])}).encode()
    request = urllib.request.Request(parts._replace(netloc=host).geturl(), data, headers)
    for pause in (*_PAUSES, 0):
        try:
            urllib.request.build_opener(_NoRedirects).open(request, timeout=_REQUEST_SECONDS).close()
            return None
        except urllib.error.HTTPError as refusal:
            refusal.close()
            problem = f"the server answered {refusal.code}"
            if refusal.code < 500 and refusal.code not in (408, 429):
                break
        except (OSError, http.client.HTTPException) as error:
            reason = getattr(error, "reason", error)
            problem = getattr(reason, "strerror", None) or type(reason).__name__
        time.sleep(pause)
    return problem


def _run(command: list[str], secrets: Mapping[str, str], body: Mapping[str, Any]) -> str | None:
    """Once only, as a command that failed may have done half of its work."""
    cause = body["cause"] or {}
    variables = {
        **{name.upper(): body[name] for name in ("event", "job", "state", "attempt", "text")},
        **{name.upper(): cause.get(name) for name in ("kind", "node", "rank")},
        "RUN": body["id"],
    }
    # Not CLUSTERCTL_RUN, which marks a process as the run's, to be ended with it.
    env = {f"CLUSTERCTL_NOTICE_{name}": "" if value is None else str(value) for name, value in variables.items()}
    with tempfile.TemporaryFile() if _has_room() else open(os.devnull, "r+b") as output:
        try:
            process = subprocess.Popen(
                [expand_argument(word, os.path.expanduser) for word in command],
                env={**os.environ, **secrets, **env},
                cwd=os.path.expanduser("~"),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            return f"cannot start {describe_os_error(error)}"
        try:
            process.communicate(json.dumps(body).encode() + b"\n", SECONDS - 1)
        except subprocess.TimeoutExpired:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            return f"it took more than {SECONDS - 1:g} s"
        if not process.returncode:
            return None
        output.seek(max(output.seek(0, os.SEEK_END) - 65536, 0))
        printed = LineCutter(map(os.fsencode, secrets.values())).feed(output.read(65536) + b"\n")
    line = last_line(printed.decode(errors="replace"))
    return f"it exited with status {process.returncode}" + (f": {line}" if line else "")


def _has_room() -> bool:
    """A full disk is among the things that a notice must be able to report."""
    with contextlib.suppress(OSError), tempfile.TemporaryFile(buffering=0) as file:
        return file.write(b"x") == 1
    return False

import json
import re
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call
from clusterctl.playbook.outcome import MEANINGFUL, SHOWN
from clusterctl.templating import ansible
from clusterctl.templating.scope import OMIT, UndefinedVariable

_PATH = re.compile(r"""\w+(\.\w+|\[-?\d+\]|\['[^'\\]*'\]|\["[^"\\]*"\])*""")


@module()
async def debug(call: Call, *, msg: Any = None, var: str | None = None, verbosity: int = 0) -> Result:
    """Show a message or a variable.

    A `var` that a template gives must be a variable's name, perhaps with keys after it, since it may come from a node.
    """
    if verbosity > call.scope["ansible_verbosity"]:
        return {"skipped": True, "skipped_reason": "Verbosity threshold not met."}
    if var is None:
        msg = "Hello world!" if msg is None and call.scope.resolve(call.written.get("msg", OMIT)) is OMIT else msg
        return {"msg": msg, SHOWN: msg if isinstance(msg, str) else _as_json(msg)}
    if msg is not None:
        raise BadInput("debug takes either 'msg' or 'var'")
    if var != str(call.written.get("var")) and not _PATH.fullmatch(var):
        raise BadInput(f"'var' takes the name of a variable, but is '{var}'", "Leave out the {{ }}, or use 'msg'.")
    try:
        value = ansible.evaluate(var, call.scope, call.place)
    except UndefinedVariable:
        value = "(not defined)"
    return {SHOWN: f"{var}: {_as_json(value)}"} | ({} if var in MEANINGFUL else {var: value})


def _as_json(value: Any) -> str:
    try:
        return json.dumps(value, indent=2, default=str, ensure_ascii=False)
    except TypeError:  # A key that JSON cannot have.
        return str(value)

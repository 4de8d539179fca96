"""The modules that steer a play or set its variables, and run nothing on a node."""

import asyncio
import datetime
import json
import re
from typing import Any, Literal

from clusterctl.documents.values import Text
from clusterctl.errors import BadInput
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call
from clusterctl.playbook.loading.value_checks import listed, variable_name
from clusterctl.playbook.outcome import MEANINGFUL, SHOWN
from clusterctl.templating import ansible
from clusterctl.templating.scope import OMIT, UndefinedVariable

_PATH = re.compile(r"""\w+(\.\w+|\[-?\d+\]|\['[^'\\]*'\]|\["[^"\\]*"\])*""")
Action = Literal[
    "clear_facts", "end_batch", "end_host", "end_play", "end_role", "flush_handlers", "noop", "reset_connection"
]


@module({"msg": "fail_msg"}, read_only=True)
async def assert_(
    call: Call, *, that: Any, fail_msg: Any = None, success_msg: Any = None, quiet: bool = False
) -> Result:
    """Fail the node unless all of the conditions hold."""
    for condition in listed(that):
        if not isinstance(condition, Text | bool):
            raise BadInput("'that' takes a condition or a list of them, written in the task itself")
        if not ansible.holds(condition, call.scope):
            spelled = condition if isinstance(condition, bool) else str(condition)
            message = fail_msg or f"not true: {condition}"
            return {"failed": True, "assertion": spelled, "evaluated_to": False, "msg": message}
    shown = {SHOWN: str(success_msg)} if success_msg and not quiet else {}
    return {"msg": success_msg or "All assertions passed", **shown}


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


@module()
async def fail(call: Call, *, msg: Any = "Failed as requested from task") -> Result:
    """Fail the node."""
    return {"failed": True, "msg": msg}


@module(free_form="action", read_only=True)
async def meta(call: Call, *, action: Action) -> Result:
    """Steer the play. After `reset_connection` the next task logs in anew."""
    if action == "reset_connection":
        await call.routes.disconnect(call.route)
    return {"action": action}


@module()
async def pause(
    call: Call,
    *,
    seconds: float | None = None,
    minutes: float | None = None,
    prompt: str | None = None,
    echo: bool = True,
) -> Result:
    """Wait for a time, or for the user to type a line. It runs once for all nodes.

    Ctrl-C stops the playbook; it does not offer to go on early.
    """
    if seconds is not None and minutes is not None:
        raise BadInput("pause takes either 'seconds' or 'minutes'")
    began = datetime.datetime.now()
    result: Result = {"echo": echo, "rc": 0, "stderr": "", "user_input": "", "start": str(began)}
    if seconds is None and minutes is None:
        answer = await call.ask(prompt or "Press Enter to go on", echo)
        result |= (
            {"warnings": ["pause did not wait: there is no terminal"]} if answer is None else {"user_input": answer}
        )
    else:
        if prompt:
            call.report("waits", prompt)
        await asyncio.sleep(max(int(seconds or (minutes or 0) * 60), 1))
    ended = datetime.datetime.now()
    elapsed = (ended - began).total_seconds()
    duration = f"{elapsed / 60:.2f} minutes" if seconds is None else f"{elapsed:.2f} seconds"
    return result | {"stop": str(ended), "delta": int(elapsed), "stdout": f"Paused for {duration}"}


@module(read_only=True)
async def set_fact(call: Call, /, *, cacheable: bool = False, **variables: Any) -> Result:
    """Set variables for the node.

    There is no fact cache, so a `cacheable` variable lasts for this run like any other.
    """
    if not variables and not call.written:
        raise BadInput("set_fact has no variable to set")
    return {"ansible_facts": {variable_name(name): value for name, value in variables.items()}}

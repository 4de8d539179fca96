"""Modules that steer a play and touch no node."""

import json
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.errors import BadInput
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.call import Call
from clusterctl.playbook.outcome import MEANINGFUL, SHOWN
from clusterctl.templating import ansible
from clusterctl.templating.scope import UndefinedVariable


@module()
async def debug(call: Call, *, msg: Any = "Hello world!", var: str | None = None) -> Result:
    """Show a message or a variable."""
    if var is None:
        return {"msg": msg, SHOWN: msg if isinstance(msg, str) else json.dumps(msg, indent=2, default=str)}
    try:
        value = ansible.evaluate(var, call.scope, call.place)
    except UndefinedVariable:
        value = "(not defined)"
    return {SHOWN: f"{var}: {json.dumps(value, indent=2, default=str)}"} | ({} if var in MEANINGFUL else {var: value})


@module()
async def fail(call: Call, *, msg: str = "Failed as requested from task") -> Result:
    """Fail the node."""
    return {"failed": True, "msg": msg}


@module({"msg": "fail_msg"}, only_looks=True)
async def assert_(call: Call, *, that: Any, fail_msg: str | None = None, quiet: bool = False) -> Result:
    """Fail the node unless all of the conditions hold."""
    written = call.written["that"]
    for condition in written if isinstance(written, list) else [written]:
        if not isinstance(condition, Text | bool):
            raise BadInput("'that' takes a condition or a list of them")
        if not ansible.holds(condition, call.scope):
            return {"failed": True, "assertion": str(condition), "msg": fail_msg or f"not true: {condition}"}
    return {}


@module(only_looks=True)
async def set_fact(call: Call, /, **variables: Any) -> Result:
    """Set variables for the node."""
    return {"ansible_facts": variables}

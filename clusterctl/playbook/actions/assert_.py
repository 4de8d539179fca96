from typing import Any

from clusterctl.documents.values import Text
from clusterctl.errors import BadInput
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call
from clusterctl.playbook.loading.value_checks import listed
from clusterctl.playbook.outcome import SHOWN
from clusterctl.templating import ansible


@module({"msg": "fail_msg"}, only_looks=True)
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

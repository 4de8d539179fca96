from typing import Any

from clusterctl.errors import BadInput
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call
from clusterctl.playbook.loading.value_checks import variable_name


@module(only_looks=True)
async def set_fact(call: Call, /, *, cacheable: bool = False, **variables: Any) -> Result:
    """Set variables for the node.

    There is no fact cache, so a `cacheable` variable lasts for this run like any other.
    """
    if not variables and not call.written:
        raise BadInput("set_fact has no variable to set")
    return {"ansible_facts": {variable_name(name): value for name, value in variables.items()}}

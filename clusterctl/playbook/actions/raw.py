from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call


@module(free_form="line", check=False)
async def raw(call: Call, *, line: str, executable: str | None = None) -> Result:
    """Run a line in a shell. The node needs no Python.

    The shell is bash, or else sh, whatever the login shell is. It gets no terminal,
    so lines end in `\\n` and stderr stays apart.
    """
    words = [executable, "-c", line] if executable else [line]
    status, stdout, stderr = await call.routes.run_without_agent(call.route, words)
    result: Result = {"changed": True, "rc": status}
    result |= {"stdout": stdout.decode(errors="replace"), "stderr": stderr.decode(errors="replace")}
    if call.settings["environment"]:
        result["warnings"] = ["raw does not heed 'environment'"]
    return result | ({"failed": True, "msg": f"the command exited with status {status}"} if status else {})

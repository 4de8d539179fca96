import shlex

from clusterctl.node.modules.commands.shell import shell
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.call import Call
from clusterctl.session.startup import sudo_prefix


@module(free_form="line", check=False)
async def raw(call: Call, *, line: str, executable: str | None = None) -> Result:
    """Run a line in the login shell. The node needs no Python.

    It gets no terminal, so lines end in `\\n` and stderr stays apart.
    """
    if call.route.local_folder:
        return await call.on_node(shell, cmd=line, executable=executable or "/bin/sh", strip_empty_ends=False)
    if user := call.route.become_user:
        sudo = sudo_prefix(None if user == call.route.node.login.user else user)
        line = shlex.join([*sudo, executable or "/bin/sh", "-c", line])
    elif executable:
        line = shlex.join([executable, "-c", line])
    connection = await call.routes.connect(call.route)
    try:
        status, stdout, stderr = await connection.run(line)
    finally:
        connection.close()
    result: Result = {"changed": True, "rc": status}
    result |= {"stdout": stdout.decode(errors="replace"), "stderr": stderr.decode(errors="replace")}
    if call.settings["environment"]:
        result["warnings"] = ["raw does not heed 'environment'"]
    return result | ({"failed": True, "msg": f"the command exited with status {status}"} if status else {})

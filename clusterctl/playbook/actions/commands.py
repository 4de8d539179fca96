"""The modules that run a line without the agent, or a script from this machine."""

import io
import shlex

from clusterctl.documents.vault import is_encrypted
from clusterctl.errors import BadInput
from clusterctl.node.modules.commands.sent_script import run_script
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


@module(free_form="cmd")
async def script(
    call: Call,
    *,
    cmd: str,
    chdir: str | None = None,
    creates: str | None = None,
    removes: str | None = None,
    executable: str | None = None,
    decrypt: bool = True,
) -> Result:
    """Send a script and run it. What follows its name goes through a shell.

    It gets no terminal, so lines end in `\\n` and stderr stays apart.
    """
    rest = io.StringIO(cmd)
    words = shlex.shlex(rest, posix=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        source = call.find(words.get_token() or "", "files")
        content = source.read_bytes()
    except (ValueError, OSError) as error:
        raise BadInput(f"cannot read the script: {error}") from None
    if decrypt and is_encrypted(content):
        content = call.scope.vault.decrypt(content, str(source))
    where = {
        "chdir": chdir,
        "creates": creates,
        "removes": removes,
        "executable": executable,
        "shell": call.route.shell,
    }
    return await call.on_node(run_script, name=source.name, content=content, arguments=rest.read(), **where)

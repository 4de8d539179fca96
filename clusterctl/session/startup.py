"""The command that turns a login into an agent."""

from clusterctl.errors import NodeError
from clusterctl.node.host import PYTHON_FLAGS
from clusterctl.session import node_code

_NO_PYTHON = "clusterctl-found-no-python"
_TOO_OLD = 97
_PYTHONS = ("/usr/bin/python3", "python3", *(f"python3.{minor}" for minor in range(14, 7, -1)))

# This passes through the user's login shell, which may be csh or fish, and then through sh. So it is one line
# with no quote, backslash or exclamation mark, and takes its strings from argv.
_STUB = (
    "import sys;"
    f"sys.version_info<(3,8) and sys.exit({_TOO_OLD});"
    "import json,os,zlib;"
    "os.set_blocking(0,True);"
    "print(sys.argv[1],flush=True);"
    "SOURCES=json.loads(zlib.decompress(sys.stdin.buffer.read(int(sys.argv[2]))));"
    "exec(SOURCES[sys.argv[3]])"
)
_LOADER = "clusterctl/node/loader.py"


def agent_argv(python: str | None, marker: str) -> list[str]:
    """Without `python`, the first that is new enough."""
    arguments = [*PYTHON_FLAGS, "-c", _STUB, marker, str(len(node_code.core())), _LOADER]
    if python:
        return [python, *arguments]
    search = (
        f"for p in {' '.join(_PYTHONS)}; do command -v $p >/dev/null || continue; "
        f'$p "$@"; s=$?; [ $s = {_TOO_OLD} ] || exit $s; done; echo {_NO_PYTHON}'
    )
    return ["sh", "-c", search, "sh", *arguments]


def explain_failure(output: str) -> NodeError:
    """Why no agent answered, from what was printed instead."""
    if _NO_PYTHON in output:
        return NodeError("has no Python 3.8 or later", "'clusterctl bootstrap' installs one, given root.")
    return NodeError(f"the login did not start Python: {output}", "Check that 'ssh NODE python3 -V' works.")

"""The command that turns a login into an agent."""

import shlex

from clusterctl.errors import NodeError
from clusterctl.node.host import CONDA_ROOTS, PYTHON_FLAGS
from clusterctl.session import node_code

_NO_PYTHON = "clusterctl-found-no-python"
_TOO_OLD = 97
_PYTHONS = ("/usr/bin/python3", "python3", *(f"python3.{minor}" for minor in range(14, 7, -1)))
# An image puts these on PATH with ENV or in an interactive shell, and a command over SSH gets neither.
_OFF_THE_PATH = tuple(f"{root}/bin/python3" for root in (*CONDA_ROOTS, "/opt/venv"))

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


def agent_argv(python: str | None, nodes_own: str | None, marker: str) -> list[str]:
    """Without `python`, the first that is new enough. The system's comes first, since environments get rebuilt."""
    arguments = [*PYTHON_FLAGS, "-c", _STUB, marker, str(len(node_code.core())), _LOADER]
    if python:
        return [python, *arguments]
    candidates = " ".join([*_PYTHONS, *([_as_word(nodes_own)] if nodes_own else []), *_OFF_THE_PATH])
    search = (
        f'for p in {candidates}; do command -v "$p" >/dev/null || continue; '
        f'"$p" "$@"; s=$?; [ $s = {_TOO_OLD} ] || exit $s; done; echo {_NO_PYTHON}'
    )
    return ["sh", "-c", search, "sh", *arguments]


def _as_word(path: str) -> str:
    return f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)


def explain_failure(output: str) -> NodeError:
    """Why no agent answered, from what was printed instead."""
    if _NO_PYTHON in output:
        fix = (
            "'clusterctl bootstrap' installs one, given root. "
            "If it has one elsewhere, give that path as the node's 'python' in the inventory."
        )
        return NodeError("has no Python 3.8 or later", fix)
    return NodeError(f"the login did not start Python: {output}", "Check that 'ssh NODE python3 -V' works.")

"""The command that turns a login into an agent."""

import shlex

from clusterctl.errors import NodeError
from clusterctl.node.host import PYTHON_FLAGS
from clusterctl.session import shipping

NO_PYTHON = "clusterctl-found-no-python"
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


def agent_argv(python: str, marker: str) -> list[str]:
    return [python, *PYTHON_FLAGS, "-c", _STUB, marker, str(len(shipping.core())), _LOADER]


def login_command(marker: str) -> str:
    arguments = " ".join(f'"{word}"' for word in agent_argv("", marker)[1:])
    script = (
        f"for p in {' '.join(_PYTHONS)}; do command -v $p >/dev/null || continue; "
        f"$p {arguments}; s=$?; [ $s = {_TOO_OLD} ] || exit $s; done; echo {NO_PYTHON}"
    )
    return f"exec sh -c '{script}'"


def sudo_prefix(user: str | None) -> list[str]:
    return ["sudo", "-n", "-H", "-u", user, "--"] if user else []


def further_agent_command(sudo_user: str | None, python: str, marker: str) -> str:
    return shlex.join(["exec", *sudo_prefix(sudo_user), *agent_argv(python, marker)])


def explain_failure(output: str, sudo_user: str | None) -> NodeError:
    """Why no agent answered, from what was printed instead."""
    if NO_PYTHON in output:
        return NodeError(
            "has no Python 3.8 or later",
            "Install it there ('apt-get install python3' or 'dnf install python3.11'), then try again.",
        )
    said = "\n".join(output.strip().splitlines()[-5:]) or "(no output)"
    if sudo_user is None:
        return NodeError(f"the login did not start Python: {said}", "Check that 'ssh NODE python3 -V' works.")
    if "tty" in output and "password" not in output:
        fix = "Add 'Defaults !requiretty' to the node's sudoers."
    else:
        fix = "Give this user sudo without a password, or log in as root."
    return NodeError(f"sudo to {sudo_user} failed: {said}", fix)

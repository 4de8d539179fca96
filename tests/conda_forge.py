"""Programs that tests need, fetched once from conda-forge."""

import fcntl
import os
import shutil
import subprocess

import pytest

from harness import REPOSITORY


def program(name):
    prefix = REPOSITORY / ".venv" / name
    # Several workers may want it at once, and the program appears before its libraries do.
    with open(REPOSITORY / ".venv/conda-forge.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin" / name).exists():
            if not shutil.which("micromamba"):
                reason = f"it needs {name}, which is fetched with micromamba"
                pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "--channel", "conda-forge", name], check=True)
    return prefix / "bin" / name

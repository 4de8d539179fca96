"""Programs that tests need, fetched once from conda-forge."""

import os
import shutil
import subprocess

import pytest

from harness import REPOSITORY


def program(name):
    path = REPOSITORY / ".venv" / name / "bin" / name
    if not path.exists():
        if not shutil.which("micromamba"):
            reason = f"it needs {name}, which is fetched with micromamba"
            pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
        fetch = ["micromamba", "create", "-qy", "--prefix", path.parents[1], "--channel", "conda-forge", name]
        subprocess.run(fetch, check=True)
    return path

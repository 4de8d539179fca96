"""Debian's real nvidia-smi, unpacked into the lab's cache and never installed, over tests/fixtures/nvml.c."""

import functools
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from clusterctl.lab.record import cache_folder
from clusterctl.lab.tools import built_once

_SOURCE = Path(__file__).parent / "fixtures/nvml.c"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def install(folder):
    """It reports what ~/gpus.json says."""
    program, library = _built()
    script = f'#!/bin/sh\nLD_LIBRARY_PATH={shlex.quote(str(library))} exec {shlex.quote(str(program))} "$@"\n'
    (folder / "nvidia-smi").write_text(script)
    (folder / "nvidia-smi").chmod(0o755)


@functools.cache
def _built():
    if not (shutil.which("apt-get") and shutil.which("cc") and _KEYRING.exists()):
        _unavailable("apt, debian-archive-keyring and a C compiler")
    package = cache_folder() / "nvidia-smi/bookworm"
    with built_once(package) as building:
        if building:
            _unpack(building)
    program = package / "usr/lib/nvidia/current/nvidia-smi"
    library = package.with_name("nvml-" + hashlib.sha256(_SOURCE.read_bytes()).hexdigest()[:12])
    with built_once(library) as building:
        if building:
            # The program looks up every function as it starts.
            names = set(re.findall(r"\0(nvml\w+)(?=\0)", program.read_text("latin-1")))
            names -= set(re.findall(r"(nvml\w+)\(", _SOURCE.read_text()))
            rest = [f"-Wl,--defsym={name}=not_supported" for name in names]
            output = building / "libnvidia-ml.so.1"
            subprocess.run(["cc", "-shared", "-fPIC", "-o", output, _SOURCE, *rest], check=True)
    return program, library


def _mirror():
    """The lab's, or else the one that this machine's apt uses."""
    own = subprocess.check_output(["apt-get", "update", "--print-uris"], text=True)
    mirrors = [os.environ.get("CLUSTERCTL_LAB_MIRROR"), *re.findall(r"'(\S+/debian)/dists/", own)]
    return next(filter(None, mirrors), None) or _unavailable("a Debian mirror in CLUSTERCTL_LAB_MIRROR")


def _unavailable(needs):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the real nvidia-smi needs {needs}")


def _unpack(target):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "lists/partial").mkdir(parents=True)
        Path(scratch, "sources.list").write_text(f"deb [signed-by={_KEYRING}] {_mirror()} bookworm non-free\n")
        settings = {"State::lists": "lists", "Cache": "", "Etc::sourcelist": "sources.list", "Etc::sourceparts": "none"}
        apt = ["apt-get", "-qq", "-oAPT::Sandbox::User=root"]
        apt += [f"-oDir::{key}={scratch}/{path}" for key, path in settings.items()]
        for command in (["update"], ["download", "nvidia-smi"]):
            subprocess.run([*apt, *command], cwd=scratch, check=True)
        subprocess.run(["dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), target], check=True)

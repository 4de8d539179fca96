"""Runs one of a job's steps on this node, unless it is done already or another node does it for this filesystem."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from clusterctl.node.refusal import describe_os_error
from clusterctl.node.run.model.plan import Step
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.workers.environment import workdir_of
from clusterctl.node.run.workers.process_start import CANNOT_START


def step_named(spec: Spec, part: str, number: str) -> Step:
    return (spec["plan"]["before"] if part == "before" else spec["plan"]["after"])[int(number)]


def folder_of(spec: Spec, step: Step) -> Path:
    """What the step's relative paths start from."""
    return Path(workdir_of(spec["plan"]), os.path.expanduser(step["chdir"] or ""))


def main(path: Path) -> int:
    part, number, action = sys.argv[3:]
    spec = RunFolder(path).spec()
    step = step_named(spec, part, number)
    folder = folder_of(spec, step)
    product = folder / os.path.expanduser(step["creates"]) if step["creates"] else None
    # Making a folder succeeds on only one of the nodes that see it, on NFS too.
    # Each attempt has its own, since a node that dies leaves its claim behind.
    *earlier, claim = (
        (product.parent if product else folder) / f".{spec['id']}.{attempt + 1}.{part}-{number}"
        for attempt in range(int(os.environ["CLUSTERCTL_ATTEMPT"]))
    )
    if action == "release":
        return _release(*earlier, claim)
    if product and os.path.exists(product):
        print(f"==> {step['name']}: not needed, as {product} exists")
        return 0
    os.environ["MASTER_ADDR"] = spec["master_address"]  # With MASTER_PORT, for a step whose nodes have to meet.
    try:
        if step["where"] != "filesystem":
            _announce_and_enter(step, folder)
            # Python ignores them, and a program would inherit that.
            for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored, signal.SIG_DFL)
            os.execvp(step["command"][0], step["command"])
        return _run_for_all(step, folder, claim)
    except OSError as error:
        error.filename = error.filename or step["command"][0]
        print(f"cannot start {describe_os_error(error)}")
        return CANNOT_START


def _announce_and_enter(step: Step, folder: Path) -> None:
    print(f"==> {step['name']}", flush=True)
    os.chdir(folder)


def _run_for_all(step: Step, folder: Path, claim: Path) -> int:
    """After a success the claim stays until every node has seen it."""
    claim.parent.mkdir(parents=True, exist_ok=True)
    try:
        claim.mkdir()
    except FileExistsError:
        print(f"==> {step['name']}: left to another node that sees {claim.parent}")
        return 0
    signal.signal(signal.SIGTERM, lambda *_: os._exit(_release(claim) or 128 + signal.SIGTERM))
    code = CANNOT_START
    try:
        _announce_and_enter(step, folder)
        code = subprocess.call(step["command"])
    finally:
        if code:
            _release(claim)
    return code if code >= 0 else 128 - code


def _release(*claims: Path) -> int:
    for claim in claims:
        with contextlib.suppress(OSError):
            claim.rmdir()
    return 0

"""The files that a run is given besides its code: small programs for its launcher, and the job's rendered templates."""

from __future__ import annotations

import hashlib
import os
import shlex
from pathlib import Path

from clusterctl.node.files import digest_of, replacing
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.statedir import state_dir


def write_generated_files(folder: RunFolder, spec: Spec) -> None:
    for name, role in spec["plan"]["tools"].items():
        _write_tool(folder, name, role)
    for name, text in spec["plan"]["files"].items():
        path = Path(spec["plan"]["workdir"], name)
        try:
            _write_rendered(path, os.fsencode(text), is_in_users_folder=not spec["owns_workdir"])
        except OSError as error:
            raise Refusal(f"cannot write {path}: {error.strerror}", "Check 'files' in the job.") from None


def _write_tool(folder: RunFolder, name: str, role: str) -> None:
    folder.tools.mkdir(exist_ok=True)
    words = shlex.join(daemon.role_argv(folder, role)[1:])
    with replacing(folder.tools / name, 0o755) as file:
        file.write(os.fsencode(f'#!/bin/sh\nexec "$CLUSTERCTL_PYTHON" {words} "$@"\n'))
    if not os.access(folder.tools / name, os.X_OK):
        fix = "Use the torchrun launcher, or have that filesystem mounted without noexec."
        raise Refusal(f"this launcher has to run a program in {folder.tools}, which is not allowed", fix)


def _write_rendered(path: Path, content: bytes, is_in_users_folder: bool) -> None:
    if is_in_users_folder:
        # An empty file for each content that we have rendered tells our earlier files from the user's own.
        ours = state_dir() / "rendered"
        ours.mkdir(exist_ok=True)
        (ours / hashlib.sha256(content).hexdigest()).touch()
        if path.exists() and not (ours / digest_of(path)).exists():
            fix = "Move it away, or give the rendered file another name in the job."
            raise Refusal(f"{path} exists, and is not one that clusterctl rendered", fix)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, 0o777 if content.startswith(b"#!") else 0o666) as file:
        file.write(content)


def check_rendered(run_id: str) -> None:
    plan = RunFolder.of(run_id).spec()["plan"]
    for name, text in plan["files"].items():
        if Path(plan["workdir"], name).read_bytes() != os.fsencode(text):
            fix = "Put {{ node_rank }} in its name, or take what differs out of the template."
            raise Refusal(f"{name} differs from node to node, but the nodes share their working directory", fix)

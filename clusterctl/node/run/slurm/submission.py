"""A Slurm run's folder on shared storage. It is a run's record too, whose nodes are still placeholders."""

from __future__ import annotations

import base64
import json
import os
import re
from pathlib import Path
from typing import Any, Mapping, TypedDict

from clusterctl.node.files import read_json, write_atomically
from clusterctl.node.run.control.preflight import Needs, SurveyRequest
from clusterctl.node.run.model.plan import NodeTemplate
from clusterctl.node.run.record.folder import CopiedFolder

FORMAT = 1
SEALED = "CLUSTERCTL_SEALED"


class NodeTable(TypedDict):
    """What each Slurm task needs beside the spec."""

    mark: str  # Of the placeholders.
    wishes: SurveyRequest
    needs: Needs
    node_templates: list[NodeTemplate]


class Receipt(TypedDict):
    format: int
    first_attempt: int
    job: str  # Slurm's id.
    is_step: bool  # Of an allocation that the user already had.
    time: float


def placeholder(what: str, mark: str) -> str:
    """`mark` is the run's own, so that no text of the user's is taken for a placeholder."""
    return f"<{what}{mark}>"


def substituted(value: Any, mark: str, known: Mapping[str, str]) -> Any:
    pattern = placeholder(r"([\w-]+)", re.escape(mark))
    return json.loads(re.sub(pattern, lambda match: json.dumps(known[match[1]])[1:-1], json.dumps(value)))


def submissions_folder(work_root: str) -> Path:
    """Several users may have one work root."""
    return Path(os.path.expanduser(work_root), f".slurm-runs-{os.getuid()}")


class Submission(CopiedFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.node_table_file = path / "seats.json"
        self.receipt_file = path / "slurm.json"
        self.script_file = path / "job.sh"
        self.pad_file = path / "pad"
        self.nodes = path / "nodes"
        # What follows is of one job, and is cleared for a restart.
        self.rendezvous = path / "meeting"
        self.output_file = self.rendezvous / "slurm.out"
        self.released_file = self.rendezvous / "released"

    def receipt(self) -> Receipt | None:
        receipt: Receipt | None = read_json(self.receipt_file)
        return receipt

    def seal(self, secrets: Mapping[str, Any]) -> str:
        """A job that waits has to keep its secrets somewhere. Slurm gets one half and this folder the other."""
        plain = json.dumps(secrets).encode()
        write_atomically(self.pad_file, pad := os.urandom(len(plain)))
        return base64.b64encode(_xor(plain, pad)).decode()

    def unseal(self, sealed: str) -> Any:
        return json.loads(_xor(base64.b64decode(sealed), self.pad_file.read_bytes()))


def _xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other))

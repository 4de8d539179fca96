"""What passes between the controller and the nodes, and what a node keeps."""

from __future__ import annotations

import hashlib
import json
from typing import Dict, TypedDict

Versions = Dict[str, str]
TORCH_RELEASE = "2.13.0"
TORCH_REQUIREMENT = f"torch=={TORCH_RELEASE}"


class Checkout(TypedDict):
    name: str
    repo: str
    commit: str
    submodules: bool


class Step(TypedDict):
    key: str  # Changes with anything that the step's result depends on.
    argv: list[str]
    env: dict[str, str]
    checkout: str  # Empty for the steps that install the definition's own packages.


class Definition(TypedDict):
    name: str
    fingerprint: str  # Of what it asks for, and not of where that comes from.
    kind: str
    python: str
    system_packages: dict[str, list[str]]
    conda_specs: list[str]
    conda_channels: list[str]
    packages: list[str]
    files: dict[str, str]  # The requirements files, by the names that the steps use.
    checkouts: list[Checkout]
    steps: list[Step]
    env: dict[str, str]
    source: list[str]
    pip_args: list[str]
    source_only: list[str]


class Access(TypedDict):
    """Where downloads come from. Only `logins` holds passwords."""

    pip_index: str
    conda_mirror: str
    git_mirrors: dict[str, str]
    logins: list[str]
    conda: str
    micromamba_url: str
    micromamba_sha256: dict[str, str]


class NodeConfig(TypedDict):
    definitions: dict[str, Definition]
    access: Access
    through_controller: bool
    cuda: str  # What the nodes' driver supports, where the controller chooses for them.


class Gpus(TypedDict):
    machine: str
    driver: str  # NVIDIA's. Empty if none works.
    capabilities: list[str]
    cuda: str
    torch: Versions  # By environment.


class Platform(TypedDict):
    machine: str
    glibc: str
    python: str  # Empty for conda, which brings its own.


class CondaPackage(TypedDict):
    name: str
    version: str
    build: str
    url: str
    md5: str
    sha256: str


class Lock(TypedDict):
    fingerprint: str  # Set once every step is done.
    resolved: str  # When these versions were chosen. A node that follows a lock takes its time.
    platform: Platform
    conda_specs: list[str]
    conda: list[CondaPackage]
    after_step: dict[str, Versions]  # For each step that is done. A later step may move what an earlier one installed.
    versions: Versions
    built_here: list[str]  # Left out of `versions`: an index may have a stranger's package by such a name.


class Status(TypedDict):
    platform: Platform
    lock: Lock | None
    versions: Versions  # These two are as they are now, whatever the lock says.
    conda: list[CondaPackage]
    is_ready: bool
    has_lock_file: bool
    needs_conda: bool
    problem: str


class InstallPlan(TypedDict):
    """What a node is to do about one environment."""

    platform: Platform
    reference: Lock | None  # The versions to take.
    is_strict: bool  # Otherwise a version that does not fit is given up.
    redo: str  # Of the steps that are done: "", "packages" or "all".
    repairs: Versions
    resolved: str
    resolver: str  # The node that chooses the versions for the others, if one must.
    needs_conda: bool


class Bundle(TypedDict):
    """What the controller fetched for an install."""

    folder: str
    conda: list[CondaPackage]
    problem: str


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]

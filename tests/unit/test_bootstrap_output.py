import os

import pytest

from clusterctl.cli.render.bootstrap_display import FULL_DISK, NO_INDEX, NO_MIRROR, diagnose
from clusterctl.cli.render.bootstrap_table import rows
from clusterctl.node.facts.equipment import equipment


@pytest.mark.parametrize(
    ("module", "line", "cause"),
    [
        ("apt", "E: You don't have enough free space in /var/cache/apt/archives/.", FULL_DISK),
        ("dnf", "  At least 210MB more space needed on the / filesystem.", FULL_DISK),
        ("copy", "/etc/hosts: No space left on device", FULL_DISK),
        ("apt", "W: Failed to fetch http://m/InRelease  Temporary failure resolving 'm'", NO_MIRROR),
        ("raw", "W: Failed to fetch http://m/InRelease  Could not connect to m:80", NO_MIRROR),
        ("dnf", "  - Curl error (6): Couldn't resolve host name for http://m/", NO_MIRROR),
        ("pip", "WARNING: Retrying (Retry(total=0)) after 'Failed to establish a new connection", NO_INDEX),
        ("mount", "mount.nfs: No route to host", None),
        ("script", "Failed to connect to bus: No such file or directory", None),
        ("apt", "E: Unable to locate package pdsh", None),
    ],
)  # fmt: skip
def test_a_failure_is_put_down_to_its_cause(module, line, cause):
    assert diagnose(module, f"it failed\n{line}\nand more") == (cause and (cause, line.strip()))


def test_what_a_node_has(tmp_path, monkeypatch):
    for name in ("default", "mine", ".wheels"):
        (tmp_path / "clusterctl/envs" / name).mkdir(parents=True)
    (tmp_path / "clusterctl/envs/mine.unfinished").touch()
    for program, output in {
        "nvidia-smi": "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-a)\nGPU 1: NVIDIA H100 80GB HBM3 (UUID: GPU-b)",
        "docker": "Docker version 20.10.24+dfsg1, build 297e128",
        "nvidia-ctk": "NVIDIA Container Toolkit CLI version 1.17.8\ncommit: f202b8",
    }.items():
        (tmp_path / program).write_text(f"#!/bin/sh\necho '{output}'\n")
        os.chmod(tmp_path / program, 0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert equipment().items() >= {
        "accelerators": "2 x NVIDIA H100 80GB HBM3",
        "container_engines": ["docker 20.10.24"],
        "nvidia_toolkit": "NVIDIA Container Toolkit 1.17.8",
        "environments": ["default", "mine (unfinished)"],
    }.items()  # fmt: skip


def test_the_table_folds_equal_nodes_and_fits_80_columns():
    usual = equipment() | {"accelerators": "8 x H100", "mounts": {f"/data/set{n}": "nfs4" for n in range(9)}}
    found = {f"gpu{number:02}": usual for number in range(1, 65)}
    found["gpu07"] = usual | {"accelerators": "7 x H100"}
    assert rows(found, 80)[1:3] == [("accelerators", "gpu[01-06,08-64]", "8 x H100"), ("", "gpu07", "7 x H100")]
    table = rows(found | {f"{name}.example.org": usual for name in ("ash", "birch", "cedar")}, 80)
    assert sum(max(map(len, column)) for column in zip(*table, strict=True)) + 4 <= 80
    assert "/data/set8" in " ".join(row[2] for row in table)

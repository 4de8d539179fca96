import ast
import json
import os
import shutil
import subprocess
import sys
import threading
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node import files, processes, wire
from clusterctl.node.accelerators import count_accelerators, find_accelerators
from clusterctl.node.files import replacing
from clusterctl.node.mount_table import Mount, mount_of
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.record import inspection, migration, pinned_code
from clusterctl.session import node_code
from harness import FIXTURES, REPOSITORY

VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
)


@given(st.lists(VALUES, max_size=4), st.integers(1, 50))
def test_frames_survive_any_cutting(values, size):
    stream, decoder = b"".join(wire.encode({"value": value}) for value in values), wire.Decoder()
    decoded = [message for at in range(0, len(stream), size) for message in decoder.feed(stream[at : at + size])]
    assert [message["value"] for message in decoded] == values


@pytest.mark.parametrize("stream", [b"Welcome to the node\n", b"\0\0\0\2\0\0\0\0[]", b"\0\0\0\1\0\0\0\0{"])
def test_what_is_not_a_frame_is_refused(stream):
    with pytest.raises(wire.BadFrame):
        wire.Decoder().feed(stream)


def test_node_code_is_python_3_8_and_imports_only_itself_and_the_standard_library():
    imported = set()
    for path in (REPOSITORY / "clusterctl/node").rglob("*.py"):
        # Those programs run under a job's Python, and are there to try its torch.
        for node in (
            ()
            if path.parent.match("doctor/programs")
            else ast.walk(ast.parse(path.read_text(), feature_version=(3, 8)))
        ):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
                # The search for what must travel with a file sees only `from clusterctl.node... import`.
                assert not any(alias.name.startswith("clusterctl") for alias in node.names), path
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, path
                imported.add(node.module)
    foreign = {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names}
    assert foreign and all(name.startswith("clusterctl.node") for name in foreign)


def test_a_failed_write_leaves_the_old_file_and_no_litter(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="file"), replacing(tmp_path / "file") as file:
        file.write(b"new")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_a_home_on_network_storage_is_recognised():
    mounts = [
        Mount("20 1 8:1 / / rw - ext4 /dev/a rw"),
        Mount("21 20 0:50 / /home rw - nfs4 nas:/h rw"),
        Mount("22 21 8:2 / /home/local\\040disk rw - xfs /dev/b rw"),
    ]
    assert [mount_of(path, mounts).is_remote for path in ("/home/me", "/homework", "/home/local disk/me")] == [
        True,
        False,
        False,
    ]


def test_ps_and_proc_agree_on_descendants():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        for table in (processes.living(), processes.from_ps()):
            assert child.pid in processes.descendants([os.getpid()], table)
            assert os.getpid() not in processes.descendants([child.pid], table)


@pytest.mark.parametrize(
    ("script", "count"),
    [
        ("echo 'GPU 0: A (UUID: GPU-a)'; echo 'GPU 1: A (UUID: GPU-c)'", 2),
        ("echo 'No devices were found'; exit 6", 0),
        ("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", None),
    ],
)
def test_gpus_are_counted_from_a_stand_in_nvidia_smi(tmp_path, monkeypatch, script, count):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    if count is None:
        with pytest.raises(Refusal, match="version mismatch"):
            count_accelerators()
    else:
        assert count_accelerators() == count


@pytest.mark.parametrize(
    ("program", "listing", "found"),
    [
        ("rocm-smi", "GPU[0]\t: Device Name: A\nGPU[0]\t: Device ID: 0x74a1\nGPU[1]\t: Device Name: A", "amd"),
        (
            "npu-smi",
            "\tNPU ID Chip ID Chip Logic ID Chip Name\n\t4 0 0 Ascend 910B\n\t4 1 - Mcu\n\t5 0 1 Ascend",
            "ascend",
        ),
    ],
)
def test_other_makers_devices_are_found_beside_an_nvidia_driver_with_none(
    tmp_path, monkeypatch, program, listing, found
):
    for name, script in {program: f"echo '{listing}'", "nvidia-smi": "echo No devices were found; exit 6"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_accelerators() == {"kind": found, "ids": ["0", "1"]}


def test_a_runs_code_is_whole_and_runs_under_another_python_than_compiled_it(tmp_path, monkeypatch, oldest_python):
    monkeypatch.setattr(pinned_code, "state_dir", lambda: tmp_path)
    version = node_code.run_code_version()
    assert not pinned_code.has(version)
    pinned_code.keep(version, node_code.run_code_packed())
    pinned_code.pin(version, tmp_path / "node.pyz")
    names = [name[:-3] for name in json.loads(zlib.decompress(node_code.run_code_packed()))]
    imports = "; ".join(f"import {name.replace('/', '.').removesuffix('.__init__')}" for name in names)
    for python in (sys.executable, oldest_python):
        subprocess.run(
            [python, "-I", "-S", "-c", f"import sys; sys.path[:0] = ['node.pyz']; {imports}"], cwd=tmp_path, check=True
        )


def test_each_file_travels_with_all_that_it_imports():
    core = set(json.loads(zlib.decompress(node_code.core())))
    for path in (REPOSITORY / "clusterctl/node").rglob("*.py"):
        name = ".".join(path.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")
        tree = ast.parse(path.read_text())
        tree.body = [each for each in tree.body if not ast.unparse(each).startswith("if TYPE_CHECKING")]
        for node in (each for each in ast.walk(tree) if isinstance(each, ast.ImportFrom)):
            stems = [f"{node.module}{end}".replace(".", "/") for end in ("", *(f".{each.name}" for each in node.names))]
            needed = {f"{stem}.py" for stem in stems if (REPOSITORY / f"{stem}.py").exists()}
            assert needed <= core | node_code.files_for(name), name


def test_waiting_for_a_change_reads_a_runs_files_only_when_they_have_changed(tmp_path, monkeypatch):
    run = str(shutil.copytree(FIXTURES / "format-1/run/node1", tmp_path / "run"))
    known, read = inspection.view_of(run), []
    monkeypatch.setattr(migration, "read_json", lambda path: read.append(path.name) or files.read_json(path))
    threading.Timer(1, (tmp_path / "run/stop").touch).start()
    changed = inspection.await_change(run, known, 60)
    assert changed["quiet_for"] > known["quiet_for"]
    assert changed == known | {"stop_requested": True, "quiet_for": changed["quiet_for"]}
    assert read.count("spec.json") == 2

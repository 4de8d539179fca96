"""Counting a node's devices. The listings are those of nvidia-smi 535 and amd-smi 6.1, the bus a folder."""

import json

import pytest

from clusterctl.doctor.accelerators import check
from clusterctl.doctor.findings import fold
from clusterctl.node import accelerators
from clusterctl.node.accelerators import find_accelerators
from clusterctl.node.doctor import devices
from clusterctl.node.doctor.probe_runner import answered
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.metrics.device_gauges import DeviceGauge

H100, INSTINCT = ("0x10de", "0x030200"), ("0x1002", "0x120000")


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(accelerators, "PCI_DEVICES", str(tmp_path / "bus"), raising=False)
    monkeypatch.setattr(accelerators, "DEVICE_FILES", str(tmp_path))
    monkeypatch.setattr(accelerators, "container_kind", lambda: "")

    def having(device=None, driver=None, **programs):
        if device:
            (slot := tmp_path / "bus/0000:17:00.0").mkdir(parents=True)
            for name, value in zip(("vendor", "class", "device"), device, strict=False):
                (slot / name).write_text(value)
            if driver:
                (slot / "driver").symlink_to(f"../../drivers/{driver}")
        for name, script in programs.items():
            (program := tmp_path / name.replace("_", "-")).write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o755)

    return having


@pytest.mark.parametrize(
    ("device", "driver", "programs", "kind", "problem"),
    [
        (H100, "nvidia", {"nvidia_smi": "echo No devices found."}, "nvidia", "lists no device, and the PCI bus has 1"),
        (H100, None, {}, "nvidia", "have no driver"),
        (INSTINCT, None, {"amd_smi": "echo 'amdgpu not found in modules' >&2; exit 255"}, "amd", "lists no device"),
    ],
)
def test_a_node_whose_driver_misses_its_devices_is_no_cpu_node(host, device, driver, programs, kind, problem):
    host(device, driver, **programs)
    with pytest.raises(Refusal, match=problem):
        find_accelerators()
    assert find_accelerators(despite_faults=True) == {"kind": kind, "ids": []}


@pytest.mark.parametrize(
    ("device", "driver", "programs"),
    [
        (None, None, {"nvidia_smi": "echo No devices found."}),
        (H100, "vfio-pci", {"nvidia_smi": "echo No devices found."}),
        (H100, "nvidia", {}),
        (("0x10de", "0x040300"), None, {}),
        (("0x19e5", "0x120000", "0xa250"), None, {}),
    ],
    ids=["an image with a driver", "a hypervisor", "a container on a GPU host", "a sound device", "a Kunpeng"],
)
def test_a_node_with_no_device_of_its_own_is_one(host, device, driver, programs):
    host(device, driver, **programs)
    assert find_accelerators() == {"kind": "cpu", "ids": []}


def test_a_container_counts_only_the_gpus_whose_files_it_has(host, tmp_path, monkeypatch):
    monkeypatch.setattr(accelerators, "container_kind", lambda: "docker")
    host(H100, "nvidia", nvidia_smi="echo No devices found.")
    (tmp_path / "nvidiactl").touch()
    assert accelerators.own_drivers("nvidia") == [] and find_accelerators()["kind"] == "cpu"
    (tmp_path / "nvidia5").touch()
    with pytest.raises(Refusal, match="the PCI bus has 1"):
        find_accelerators()


@pytest.mark.parametrize(
    ("cluster", "nodes", "channel", "runs", "expected"),
    [
        ("7f1c2a9e-0b1d-4c55-9a10-3c2f5e6d7a88", 2, True, True, "ok"),
        ("7f1c2a9e-0b1d-4c55-9a10-3c2f5e6d7a88", 2, False, True, "fail no IMEX channel"),
        ("7f1c2a9e-0b1d-4c55-9a10-3c2f5e6d7a88", 2, True, False, "fail nvidia-imex is not running"),
        ("7f1c2a9e-0b1d-4c55-9a10-3c2f5e6d7a88", 2, True, None, "warn not checked"),
        ("7f1c2a9e-0b1d-4c55-9a10-3c2f5e6d7a88", 1, False, False, ""),
        ("00000000-0000-0000-0000-000000000000", 2, False, False, ""),
    ],
)
def test_imex_is_needed_where_nvlink_joins_nodes(host, tmp_path, monkeypatch, cluster, nodes, channel, runs, expected):
    host(nvidia_smi=f"echo '{cluster}, 32766'")
    monkeypatch.setattr(devices, "_runs_on_the_host", lambda _: runs)
    (folder := tmp_path / "nvidia-caps-imex-channels").mkdir()
    for name in ("channel10", "channel9") * channel:
        (folder / name).touch()
    assert accelerators.imex_channel() == (str(folder / "channel9") if channel else None)
    facts = {f"n{at}": {"imex": answered(devices.probes_for("nvidia", 60)["imex"]())} for at in range(nodes)}
    level, _, message = expected.partition(" ")
    found = fold(check(facts, {}))
    assert [(each["level"], message in each["message"]) for each in found] == [(level, True)] * bool(expected)


def test_an_nvswitchs_errors_are_read_from_the_kernels_log(host):
    line = "nvidia-nvswitch3: SXid (PCI:0000:c5:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"
    host(dmesg=f"echo '[    5.000000] {line}'; echo '[    6.000000] nvidia-nvswitch3: open (major=234)'")
    assert [text for _, text in devices.probes_for("nvidia", 60)["xids"]()] == [line]


@pytest.mark.parametrize("wrapped", [lambda gpus: gpus, lambda gpus: {"gpu_data": gpus}], ids=["ROCm 6", "ROCm 7"])
def test_amd_smi_alone_counts_and_gauges(host, wrapped):
    first = {
        "gpu": 0,
        "usage": {"gfx_activity": {"value": 87, "unit": "%"}},
        "temperature": {"edge": "N/A", "hotspot": {"value": 61, "unit": "C"}},
        "mem_usage": {"total_vram": {"value": 4, "unit": "MB"}, "used_vram": {"value": 1, "unit": "MB"}},
    }
    metrics = json.dumps(wrapped([first, {"gpu": 1, "usage": "N/A"}]))
    listing = "".join(f"GPU: {at}\n    BDF: 0000:0{at}:00.0\n    UUID: 1{at}ff\n\n" for at in range(2))
    host(amd_smi=f"[ $1 = list ] && echo '{listing}' || echo '{metrics}'")
    assert find_accelerators() == {"kind": "amd", "ids": ["0", "1"]}
    busy, silent = DeviceGauge().read()["devices"]
    assert busy == {"use": 87, "memory_used": 2**20, "memory_total": 2**22, "temperature": 61}
    assert set(silent.values()) == {None}


@pytest.mark.parametrize("row", ["0, state  In Progress, status N/A", "0, In Progress, N/A"])
def test_the_fabrics_state_is_read_with_or_without_labels(host, row):
    host(nvidia_smi=f"echo '{row}'")
    assert devices.probes_for("nvidia", 60)["fabric"]()["states"] == {"0": ["In Progress", "N/A"]}

"""Counting a node's devices. The listings are those of nvidia-smi 535 and amd-smi 6.1, the bus a folder."""

import json

import pytest

from clusterctl.node import accelerators
from clusterctl.node.accelerators import find_accelerators
from clusterctl.node.doctor import devices
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.metrics.device_gauges import DeviceGauge

H100, INSTINCT = ("0x10de", "0x030200"), ("0x1002", "0x120000")


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(accelerators, "PCI_DEVICES", str(tmp_path / "bus"), raising=False)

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

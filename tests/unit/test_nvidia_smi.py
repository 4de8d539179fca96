"""Our parsers, on what Debian's real nvidia-smi prints over a stand-in NVML."""

import json

import pytest

import real_nvidia_smi
from clusterctl.doctor import accelerators
from clusterctl.doctor.findings import fold
from clusterctl.node.accelerators import find_accelerators
from clusterctl.node.device_health import fault_probes
from clusterctl.node.doctor import devices
from clusterctl.node.doctor.node_checks import probe_devices
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.metrics.device_gauges import DeviceGauge


@pytest.fixture
def gpus(tmp_path, monkeypatch):
    real_nvidia_smi.install(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda settings: (tmp_path / "gpus.json").write_text(json.dumps(settings))


def troubles(slots=None):
    facts = probe_devices(5)
    del facts["xids"]
    found = fold(accelerators.check({"node": facts}, {"node": slots}))
    return [f"{each['level']} {each['check']}: {each['message']}" for each in found if each["level"] != "ok"]


@pytest.mark.parametrize(
    "settings",
    [{}, {"ecc.mode.current": "Disabled"}, {"fabric.state": "Completed"}, {"count": 1, "mig_instances": 1}],
    ids=str,
)
def test_healthy_gpus_pass(gpus, settings):
    gpus(settings)
    assert troubles() == [] and not any(probe() for probe in fault_probes(60))
    assert len(find_accelerators()["ids"]) == settings.get("count", 2)


@pytest.mark.parametrize(
    ("settings", "check", "text"),
    [
        ({"lost": 0}, "accelerators", "GPU is lost"),
        ({"lost": 1}, "accelerators", "GPU is lost"),
        ({"init_error": 9}, "accelerators", "couldn't communicate with the NVIDIA driver"),
        ({"remapped_rows.pending": 1}, "ecc", "device 0 has had memory errors"),
        ({"remapped_rows.failure": 1}, "ecc", "device 0 could not retire"),
        ({"fabric.state": "Not Started"}, "fabric_manager", "fabric is not ready for GPU 0"),
        ({"fabric.state": "Completed", "fabric_error": 999}, "fabric_manager", "fabric is not ready for GPU 0"),
    ],
    ids=str,
)
def test_a_fault_is_named_by_doctor_and_in_a_run(gpus, settings, check, text):
    gpus(settings)
    assert troubles()[0].startswith(f"fail {check}") and text in troubles()[0]
    assert any(text in fault for probe in fault_probes(60) for fault in probe())


@pytest.mark.parametrize("settings", [{"count": 1, "mig_instances": 2}, {"count": 2, "mig_instances": 1}], ids=str)
def test_mig_instances_are_refused_unless_the_inventory_gives_slots(gpus, settings):
    gpus(settings)
    with pytest.raises(Refusal, match="MIG mode"):
        find_accelerators()
    assert find_accelerators(despite_faults=True) == {"kind": "nvidia", "ids": []}
    assert troubles()[0].startswith("fail accelerators") and troubles(slots=1)[0].startswith("warn accelerators")


def test_only_gpus_that_may_be_asleep_get_longer_to_answer(gpus, tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "PERSISTENCED_SOCKET", str(tmp_path / "socket"))
    assert devices.tool_seconds(5) == 60
    (tmp_path / "socket").touch()
    assert devices.tool_seconds(5) == 5


def test_gauges(gpus):
    gpus({"count": 1, "mig_instances": 1})
    device = {"use": None, "memory_used": 40 * 2**30, "memory_total": 80 * 2**30, "temperature": 61}
    assert DeviceGauge().read() == {"devices": [device], "problem": None}
    gpus({"count": 0})
    assert DeviceGauge().read() == {"devices": [], "problem": None}
    gpus({"lost": 1})
    assert "GPU is lost" in DeviceGauge().read()["problem"]

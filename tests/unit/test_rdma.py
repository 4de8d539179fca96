"""Which RDMA ports count, and which are tested with which. sysfs is a folder."""

import asyncio
from types import SimpleNamespace

import pytest

from clusterctl.doctor.deep import DeepTests
from clusterctl.doctor.node_pairs import rails_between
from clusterctl.fleet import Fleet
from clusterctl.node import rdma
from clusterctl.node.doctor import adapters
from clusterctl.node.doctor.probe_runner import answered


@pytest.fixture
def adapter(tmp_path, monkeypatch):
    for name in ("ADAPTERS", "VERBS", "DEVICE_FILES"):
        monkeypatch.setattr(rdma, name, str(tmp_path / name))

    def add(name, address, vpd="", has_file=True, driver="mlx5_core", sm_lid="0x1"):
        port = {"link_layer": "InfiniBand", "state": "4: ACTIVE", "sm_lid": sm_lid}
        port["gids/0"] = f"fe80:0000:0000:0000:9c63:c003:00a2:{address[:2]}0{address[-1]}"
        files = {f"ADAPTERS/{name}/ports/1/{file}": text for file, text in port.items()}
        files |= {f"pci/{address}/vpd": vpd, f"VERBS/uverbs-{name}/ibdev": name}
        for path, text in (files | ({f"DEVICE_FILES/uverbs-{name}": ""} if has_file else {})).items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        (tmp_path / f"ADAPTERS/{name}/device").symlink_to(tmp_path / "pci" / address)
        (tmp_path / f"pci/{address}/driver").symlink_to(f"../drivers/{driver}")

    return add


def test_an_adapter_whose_device_file_a_container_lacks_does_not_count(adapter):
    adapter("mlx5_0", "18:00.0", has_file=False)
    assert rdma.usable_adapters() == []
    adapter("mlx5_1", "29:00.0")
    assert rdma.usable_adapters() == ["mlx5_1"]


@pytest.mark.parametrize(("marked", "plain"), [("MLX:SMDL=SW_MNG", "MLX:MODL=CX7"), ("", "")], ids=["root", "user"])
def test_the_bridges_to_a_b200s_nvswitches_do_not_count(adapter, marked, plain):
    for function in range(4):
        adapter(f"mlx5_{function}", f"05:00.{function}", marked if function < 2 else plain)
    for function in range(2):
        adapter(f"mlx5_{4 + function}", f"18:00.{function}", plain)
    assert [port["device"] for port in adapters.infiniband()] == ["mlx5_4", "mlx5_5"]


def test_infiniband_ports_pair_within_a_fabric(adapter):
    for at, manager in enumerate(("0x1", "0x7", "0x7", "0x1", "0x9")):
        adapter(f"mlx5_{at}", f"1{at}:00.0", sm_lid=manager)
    ports = adapters.infiniband()
    assert rails_between(ports[:2], ports[2:]) == [(ports[0], ports[3]), (ports[1], ports[2])]
    assert rails_between(ports[:2], ports[4:]) == []


def test_roce_ports_pair_by_subnet_and_then_in_order():
    near, far = (
        [{"link_layer": "Ethernet", "subnet": subnet} for subnet in subnets]
        for subnets in (("192.0.2.0/31", "203.0.113.0/24"), ("203.0.113.0/24", "192.0.2.2/31"))
    )
    assert rails_between(near, far) == [(near[1], far[0]), (near[0], far[1])]


def test_perftest_leaves_efa_unchecked(adapter):
    adapter("rdmap16s27", "10:1b.0", driver="efa")
    facts = {"n1": {"runs": answered([]), "infiniband": answered(adapters.infiniband())}}
    cluster = SimpleNamespace(nodes=[SimpleNamespace(name="n1", slots=None)], facts=facts, addresses={})
    tests = DeepTests(object.__new__(Fleet), cluster, None, 5, print)
    asyncio.run(tests._perftest())
    ((_, _, verdict),) = tests.results
    assert not verdict.checked and "EFA" in verdict.message

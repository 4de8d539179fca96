"""Pairing and blame, and the makers' programs that the lab cannot stand in for."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.doctor import findings, hosts, network, node_pairs
from clusterctl.node.doctor import devices, vendor_tests
from clusterctl.node.doctor.probe_runner import answered, unanswered


def nodes(count):
    return [f"n{number}" for number in range(count)]


def troubled(results):
    return {node: verdict.message for _, node, verdict in results if verdict.level != "ok"}


@given(st.integers(0, 40))
def test_no_node_has_two_partners_in_a_round_and_small_clusters_meet_in_full(count):
    rounds = node_pairs.rounds_of(nodes(count))
    assert all(len({node for pair in pairs for node in pair}) == 2 * len(pairs) for pairs in rounds)
    met = [frozenset(pair) for pairs in rounds for pair in pairs]
    assert len(met) == len(set(met))
    assert count > 8 or set(met) == set(map(frozenset, itertools.combinations(nodes(count), 2)))


@given(st.integers(3, 40), st.randoms(), st.sampled_from([1.0, "no answer"]))
def test_one_bad_node_is_blamed_and_its_partners_are_not(count, chance, result):
    bad = chance.choice(nodes(count))
    pairs = [way for each in node_pairs.rounds_of(nodes(count)) for pair in each for way in (pair, pair[::-1])]
    rates = {pair: result if bad in pair else chance.uniform(70, 100) for pair in pairs}
    assert list(troubled(node_pairs.blame("check", rates))) == [bad]


def test_one_slow_link_is_blamed_as_a_link():
    rates = dict.fromkeys(itertools.permutations(nodes(4), 2), 1e9) | {("n1", "n3"): 1e8}
    assert "on its link to n3" in troubled(node_pairs.blame("check", rates)).pop("n1")


def test_a_probe_that_gave_no_answer_is_not_passed():
    facts = {"a": {"shm": unanswered("no answer")}, "b": {"shm": answered({"free": 2**40})}}
    found = findings.fold(hosts.quick_check(facts, {}))
    assert [(each["nodes"], each["level"], each["checked"]) for each in found] == [
        (["a"], "warn", False),
        (["b"], "ok", True),
    ]


def test_a_slow_answer_is_not_taken_for_a_wrong_clock():
    assert not troubled(hosts.clocks({"a": (-0.1, 0.1), "b": (-0.2, 6), "c": (0, 0.1)}))


def test_a_firewalled_node_and_a_slow_adapter_are_each_named_once():
    problems = {node: {peer: "no answer" * (peer == "n2") for peer in nodes(4) if peer != node} for node in nodes(4)}
    dialled = {node: {"interface": "eth0", "detours": {}, "problems": each} for node, each in problems.items()}
    port = {"device": "mlx5_0", "number": "1", "state": "ACTIVE"}
    facts = {node: {"infiniband": answered([{**port, "rate": 100 if node == "n1" else 400}])} for node in nodes(4)}
    assert troubled(network.check(facts, dialled)) == {
        "n2": "no other node can connect to it: no answer",
        "n1": "its ports run at 100 Gbit/s, against 400 Gbit/s on n[0,2-3]",
    }


NPU_SMI = """\
| npu-smi 23.0.3                   Version: 23.0.3                                               |
| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
| 0     910B3               | OK            | 93.6        41                0    / 0             |
| 0                         | 0000:C1:00.0  | 72          0    / 0          3162 / 65536         |
| 1     910B3               | Alarm         | 90.1        43                0    / 0             |
| 0                         | 0000:C2:00.0  | 0           0    / 0          3160 / 65536         |
| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |
| 1       0                 | 1             | python                   | 114                     |
"""


def test_ascends_program_is_read():
    ascend = {name: probe(lambda *_: NPU_SMI) for name, probe in devices._PROBES["ascend"].items()}
    assert (ascend["driver"], ascend["health"]) == ("23.0.3", [("0", "OK"), ("1", "Alarm")])
    assert [(each["pid"], each["device"]) for each in ascend["holders"]] == [(1, "1")]


@pytest.mark.parametrize(
    ("name", "version", "processes"),
    [
        ("rocm-smi", "Driver version: 6.7.0\n", "PID 1 is using 2 DRM device(s):\n0 3 \n"),
        (
            "amd-smi",
            "GPU: 0\n    DRIVER:\n        NAME: amdgpu\n        VERSION: 6.7.0\n",
            """[{"gpu": 0, "process_list": [{"process_info": {"pid": 1}}]},
                {"gpu": 1, "process_list": [{"process_info": "No running processes detected"}]},
                {"gpu": 3, "process_info": {"pid": 1}}]""",
        ),
    ],
)
def test_amds_programs_are_read(name, version, processes):
    def ask(*arguments):
        return version if "driver" in arguments[-1] else processes

    ask.name, amd = name, devices._PROBES["amd"]
    assert amd["driver"](ask) == "6.7.0"
    assert [each["device"] for each in amd["holders"](ask)] == ["0", "3"]


def test_dcgms_table_is_read():
    table = """\
| Diagnostic                | Result                                         |
| Denylist                  | Pass                                           |
| Page Retirement/Row Remap | Fail                                           |
| Error                     | GPU 3 had uncorrectable memory errors          |
"""
    assert [tuple(test.values()) for test in vendor_tests.dcgm_tests(table)] == [
        ("Denylist", "Pass", ""),
        ("Page Retirement/Row Remap", "Fail", "GPU 3 had uncorrectable memory errors"),
    ]

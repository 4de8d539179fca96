"""Plans for hardware that the lab lacks."""

import pytest
import yaml

from clusterctl.errors import BadInput
from clusterctl.inventory.loader import load_inventory
from clusterctl.runs.job.model import load_job
from clusterctl.runs.planning.allocation import allocate_nodes
from clusterctl.runs.planning.node_facts import NodeFacts
from clusterctl.runs.planning.plan import make_plan


@pytest.fixture
def plan(tmp_path):
    def plan(kind="nvidia", devices=(8, 8), settings=None, survey=None, **keys):
        (tmp_path / "nodes").write_text("198.51.100.1\n198.51.100.2\n")
        (tmp_path / "job.yaml").write_text(yaml.safe_dump({"command": ["train.py"]} | keys))
        inventory = load_inventory(tmp_path / "nodes")
        job = load_job(tmp_path / "job.yaml", inventory, settings or {}, ())
        devices = (0, 0) if kind == "cpu" else devices
        known = {"python": "/usr/bin/python3", "home": "/home/me", "work_root": "/work", "workdir": None}
        known |= {"path": "/usr/bin", "preset": {}, "has_infiniband": True} | (survey or {})
        node_facts = {
            node.name: NodeFacts(
                node, known | {"accelerators": {"kind": kind, "ids": list(map(str, range(count)))}}, node.name, "eth1"
            )
            for node, count in zip(inventory.nodes, devices, strict=True)
        }
        return list(make_plan("run", job, allocate_nodes(job, inventory, None), node_facts).nodes.values())

    return plan


@pytest.mark.parametrize(
    ("kind", "variable"),
    [("nvidia", "CUDA_VISIBLE_DEVICES"), ("amd", "HIP_VISIBLE_DEVICES"), ("ascend", "ASCEND_RT_VISIBLE_DEVICES")],
)
def test_each_makers_devices_are_counted_and_assigned(plan, kind, variable):
    nodes = plan(kind, devices=(2, 3))
    assert [(node["ranks"], node["env"][variable]) for node in nodes] == [([0, 1], "0,1"), ([2, 3, 4], "0,1,2")]
    assert variable not in plan(kind, survey={"preset": {variable: "1"}})[0]["env"]
    assert plan(kind, env={variable: "7"})[0]["env"][variable] == "7"
    assert nodes[0]["env"].get("CUDA_DEVICE_ORDER") == ("PCI_BUS_ID" if kind == "nvidia" else None)


@pytest.mark.parametrize(
    ("env", "slots"),
    [
        ({"ROCR_VISIBLE_DEVICES": "2,3"}, "2,3"),
        ({"CUDA_VISIBLE_DEVICES": "3"}, "3"),
        ({"ROCR_VISIBLE_DEVICES": "2,3", "HIP_VISIBLE_DEVICES": "0"}, "0,1,2,3"),
        ({"HIP_VISIBLE_DEVICES": "GPU-1f"}, "0,1,2,3"),
    ],
)
def test_a_job_that_picks_its_devices_leases_those_or_all(plan, env, slots):
    planned = plan("amd", devices=(4, 4), procs_per_node=1, env=env)[0]["env"]
    assert planned["CLUSTERCTL_SLOTS"] == slots
    assert {name: value for name, value in planned.items() if "VISIBLE" in name} == env


@pytest.mark.parametrize(
    ("keys", "procs", "visible"),
    [
        ({"procs_per_node": 2}, 2, "0,1"),
        ({"procs_per_node": 2, "devices_per_proc": 1}, 2, "0,1"),
        ({"devices_per_proc": 2}, 2, "0,1,2,3"),
    ],
)
def test_a_run_sees_the_devices_that_its_ranks_take(plan, keys, procs, visible):
    node = plan(devices=(4, 4), **keys)[0]
    assert (len(node["ranks"]), node["env"]["CUDA_VISIBLE_DEVICES"]) == (procs, visible)


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ("ethernet", {"NCCL_IB_DISABLE": "1", "NCCL_NET": "Socket"}),
        ("infiniband", {"NCCL_NET": "IB"}),
        ("efa", {"FI_PROVIDER": "efa", "NCCL_NET": "AWS Libfabric", "FI_EFA_USE_HUGE_PAGE": "0"}),
        ("hccl", {"HCCL_IF_IP": "198.51.100.2", "HCCL_SOCKET_IFNAME": "=eth1"}),
    ],
)
def test_a_network_preset_yields_to_the_job(plan, network, expected):
    assert plan(network=network)[1]["env"].items() >= expected.items()
    own = dict.fromkeys(expected, "mine")
    assert plan(network=network, env=own)[1]["env"].items() >= own.items()


def test_the_plans_facts_reach_the_job_unless_it_has_such_a_variable(plan):
    words = ["{{ batch }}", "{{ node_rank }}/{{ nnodes }}", "{{ workdir }}", "{{ even_nodes }}", "{{ node }}"]
    variables = {"batch": "{{ micro * world_size }}", "node": "mine"}
    node = plan(devices=(2, 3), command=["x", *words], vars=variables, settings={"micro": "4"})[1]
    assert node["command"] == ["x", "20", "1/2", "/work/run", "False", "mine"]


def test_accelerate_is_told_the_whole_layout(plan):
    argv = plan(launcher="accelerate")[1]["starts"][0]["argv"]
    assert {"--multi_gpu", "--num_processes=16", "--num_machines=2", "--machine_rank=1"} <= set(map(str, argv))
    assert "--multi_gpu" not in plan(launcher="accelerate", launcher_args=["--use_fsdp"])[0]["starts"][0]["argv"]


LLAMAFACTORY = {"launcher": "llamafactory", "command": ["train", "lora.yaml"]}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"launcher": "accelerate", "devices": (8, 2)}, "there would be 2 on 198.51.100.2; 8 on 198.51.100.1"),
        (LLAMAFACTORY | {"devices": (8, 2)}, "Set 'procs_per_node: 2'"),
        (LLAMAFACTORY | {"command": ["train", "my lora.yaml"]}, "would split or drop the argument 'my lora.yaml'"),
        (LLAMAFACTORY | {"command": ["chat"]}, "spreads only 'train'"),
        ({"launcher": "accelerate", "launcher_args": ["--mixed_precision", "fp16"], "kind": "cpu"}, "fp16 on CPUs"),
        ({"launcher": "accelerate", "launcher_args": ["--cpu"]}, "would undo the plan"),
        ({"launcher_args": ["--nproc-per-node=2"]}, "would undo the plan"),
        ({"launcher": "direct", "launcher_args": ["-x"]}, "takes no 'launcher_args'"),
        ({"spares": 1, "devices": (8, 2)}, "a job with 'spares' or 'min_nodes' needs equally many ranks"),
        ({"spares": 1, "nodes": 2}, "needs 2 of the nodes and 1 spare, and only 2 can train"),
        ({"procs_per_node": 5, "devices_per_proc": 2}, "would take 10 devices"),
        ({"network": "infiniband", "survey": {"has_infiniband": False}}, "no such adapter on 198.51.100.[1-2]"),
        ({"command": ["x", "{{ world_size }}", "{{ stepz }}"]}, "'stepz' is undefined"),
        ({"command": ["x", "{{ world_size }}"], "settings": {"stepz": "1"}}, "-e stepz: the job has no such variable"),
        (
            {"require": [{"that": "{{ world_size % 3 == 0 }}", "else": "3 does not divide {{ world_size }}"}]},
            "divide 16",
        ),
        ({"files": {"ds.json": "half.j2"}, "kind": "cpu"}, "ds.json turns fp16 on"),
        ({"files": {"ds.json": "loose.j2"}}, "ds.json would not be valid JSON"),
        ({"files": {"ds.json": "broken.j2"}}, "broken.j2:2: the template is not valid"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(plan, tmp_path, keys, expected):
    (tmp_path / "half.j2").write_text('{"fp16": {"enabled": true}}')
    (tmp_path / "loose.j2").write_text('{"even": {{ even_nodes }}}')
    (tmp_path / "broken.j2").write_text("{\n{% if %}")
    with pytest.raises(BadInput) as refusal:
        plan(**keys)
    assert expected in str(refusal.value)
    assert str(refusal.value).startswith(str(tmp_path))


def test_accelerate_may_not_choose_gpus_past_the_lease(plan):
    assert plan(launcher="accelerate", launcher_args=["--gpu_ids", "all"])
    with pytest.raises(BadInput, match="--gpu_ids"):
        plan(launcher="accelerate", launcher_args=["--gpu_ids", "2,3"])

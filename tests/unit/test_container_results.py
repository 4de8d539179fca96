"""A job in a container must save where the node keeps it."""

import pytest
import yaml

from clusterctl.errors import BadInput
from clusterctl.inventory.loader import load_inventory
from clusterctl.runs.job.model import load_job
from clusterctl.runs.planning.allocation import allocate_nodes
from clusterctl.runs.planning.node_facts import NodeFacts
from clusterctl.runs.planning.plan import make_plan

ENGINE = {
    "name": "docker", "program": "docker", "problem": "", "fix": "", "version": [27, 1], "rootless": False,
    "login": "ada", "uid": 1000, "gid": 1000, "groups": [], "home": "/home/ada", "memlock": -1, "stack": -1,
    "ceilings": {}, "devices": {},
}  # fmt: skip
SURVEY = {
    "python": "python3", "home": "/home/ada", "work_root": "/work", "workdir": None, "path": "/usr/bin", "preset": {},
    "has_infiniband": False, "accelerators": {"kind": "cpu", "ids": []},
}  # fmt: skip


def plan(folder, key, path):
    container = {"image": "a", "mounts": ["/data", "/corpus:/corpus:ro"]}
    (folder / "nodes").write_text("198.51.100.1\n")
    (folder / "job.yaml").write_text(yaml.safe_dump({"command": ["train.py"], "container": container, key: path}))
    inventory = load_inventory(folder / "nodes")
    job = load_job(folder / "job.yaml", inventory, {}, ())
    node_facts = {node.name: NodeFacts(node, SURVEY, node.name, "eth1", ENGINE) for node in inventory.nodes}
    return make_plan("run", job, allocate_nodes(job, inventory, None), node_facts)


@pytest.mark.parametrize("key", ["checkpoints", "outputs"])
def test_results_outside_the_mounts_are_refused(tmp_path, key):
    for path in ("ckpt", "/data/ckpt", "~/clusterctl/ckpt"):
        assert plan(tmp_path, key, path).world_size == 1
    for path in ("/database", "/corpus/ckpt", "~/ckpt", "../ckpt"):
        with pytest.raises(BadInput, match="would go with its container"):
            plan(tmp_path, key, path)

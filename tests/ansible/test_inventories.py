"""Inventories give the hosts, groups and variables that ansible-inventory gave."""

import json

import pytest

from clusterctl.inventory.ansible.host_variables import FilesBeside, HostVariables
from clusterctl.inventory.loader import load_inventory
from inventory_oracle import FOLDER, SAMPLES, recording_of


def members(listed, group):
    family = [group]
    for name in family:
        family += listed.get(name, {}).get("children", [])
    return list(dict.fromkeys(host for name in family for host in listed.get(name, {}).get("hosts", [])))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: recording_of(path).stem)
def test_same_as_ansible_inventory(sample):
    listed = json.loads(recording_of(sample).read_text())
    hostvars = listed.pop("_meta")["hostvars"]
    names = {*listed, *(child for group in listed.values() for child in group.get("children", []))}
    inventory = load_inventory(sample)

    groups = inventory.groups()
    assert sorted(groups.pop("all")) == sorted(members(listed, "all"))
    assert groups == {name: members(listed, name) for name in names - {"all"}}

    variables = HostVariables(inventory, FilesBeside(inventory))
    for node in inventory.nodes:
        assert node.groups == tuple(sorted(name for name in groups.keys() - {"ungrouped"} if node.name in groups[name]))
        # As JSON, since 1, 1.0 and True are equal in Python.
        ours, theirs = variables.written_for(node), hostvars.get(node.name, {})
        assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True)


def test_rank_order_is_that_of_first_appearance():
    names = [node.name for node in load_inventory(FOLDER / "groups.ini").nodes]
    assert " ".join(names) == "loose.example.org gpu02 gpu01 gpu03 gpu05 gpu07 gpu09 stray direct gpu04"


def test_a_playbook_gets_groups_and_variables_from_beside_both_files(user):
    user.write("group_vars/all.yml", {"by_all_file": "playbook", "by_parent_file": "playbook"})
    user.write("host_vars/gpu2.yml", {"by_host": "{{ inline_only }} again"})
    shown = ["group_names", "groups.cluster", "by_all_file", "by_parent_file", "by_child_file", "by_host"]
    content = "{{ [" + ", ".join([*shown, "ansible_host", "ansible_user"]) + "] | to_json }}"
    task = {"copy": {"content": content, "dest": str(user.cwd / "{{ inventory_hostname }}")}, "connection": "local"}
    user.write("show.yml", [{"hosts": "cluster:!cpu", "gather_facts": False, "tasks": [task]}])
    user("play", "show.yml", "-i", FOLDER / "layered/hosts")
    common = [["cluster", "gpu"], ["gpu1", "gpu2", "cpu1"], "playbook", "cluster-file", "gpu-b"]
    assert json.loads((user.cwd / "gpu1").read_text()) == [*common, "inline", "198.51.100.1", "ubuntu"]
    assert json.loads((user.cwd / "gpu2").read_text()) == [*common, "gpu again", "gpu2", "ubuntu"]

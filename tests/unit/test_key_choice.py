"""The choice of the cluster's key, over any history of inventories, limits and outages."""

import runpy

from hypothesis import given
from hypothesis import strategies as st

from harness import REPOSITORY

choose = runpy.run_path(str(REPOSITORY / "playbooks/roles/keys/files/choose.py"))["main"]
NAMES = st.sets(st.sampled_from("abc"))
# The machine behind each name, the names that are bootstrapped, and those that are only asked.
BOOTSTRAPS = st.tuples(st.dictionaries(st.sampled_from("abc"), st.sampled_from("1112"), min_size=1), NAMES, NAMES)


@given(st.lists(BOOTSTRAPS, max_size=12))
def test_no_machine_outside_the_inventory_ever_had_the_chosen_key(history):
    on_disk, ever_had = {}, {}
    for number, (inventory, limit, asked) in enumerate(history):
        machines = {name: name + which for name, which in inventory.items()}
        reached = sorted(limit & machines.keys()) or sorted(machines)
        nodes = {name: {"address": name, "host_keys": [machine]} for name, machine in machines.items()}

        def choice(reached=reached, asked=asked, machines=machines, nodes=nodes):
            answers = [[name, on_disk.get(each, "")] for name, each in machines.items() if name in {*reached, *asked}]
            return choose(answers, "ours", nodes, reached)

        chosen = choice()
        key = on_disk[machines[chosen["holder"]]].split()[-1] if chosen["holder"] else f"{number:068}"
        listed = "".join(f"list/{line}\n" for line in chosen["list"].splitlines())
        for name in reached:
            earlier = on_disk.get(machines[name], key).split()[-1]
            assert earlier == key or earlier in chosen["retired"]
            on_disk[machines[name]] = f"key /path\npublic ssh-ed25519 {key} ours\n{listed}list/key {key}"
            ever_had.setdefault(key, set()).add(machines[name])
        assert ever_had[key] <= set(machines.values()) and key not in chosen["retired"]
        assert not choice()["receivers"]

"""What version 1 wrote on nodes still opens. The other formats are tested beside their readers."""

import fcntl
import json
import shutil

from clusterctl.inventory.loader import load_inventory
from clusterctl.node.run.record import drains, inspection
from clusterctl.node.run.slots import leases
from clusterctl.node.run.slurm import client, programs
from clusterctl.node.run.workdir import outputs, results
from clusterctl.runs.slurm.states import run_of
from harness import FIXTURES

STORED = FIXTURES / "format-1"
NOTES = FIXTURES / "format-2/notes"


def test_a_slurm_run_that_slurm_has_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "own_jobs", dict)
    look = client.view_job(str(shutil.copytree(STORED / "slurm/stored-e4zdv3", tmp_path / "stored-e4zdv3")))
    run = run_of(look, load_inventory(STORED / "inventory.yaml").nodes[0], now=look["last_written"] + 3600)
    assert (run.state, run.spec["members"], look["receipt"]["job"]) == ("succeeded", ["node2", "node3"], "1")


def test_a_lease_counts_while_it_is_held(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "leases", tmp_path / "leases")
    monkeypatch.setattr(leases, "folder_path", lambda: str(folder))
    with next(folder.glob("*.lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        [entry] = leases.entries()
    assert (entry["run"], entry["slots"], entry["ticket"]["number"]) == ("stored-abc234", [0, 1], 3)
    assert leases.entries() == []


def test_notes_on_drained_nodes(monkeypatch):
    monkeypatch.setattr(drains, "state_dirs", lambda: [STORED])
    assert {node: note["reason"] for node, note in drains.read().items()} == {
        "node2": "its fan is broken",
        "node3": None,
    }


def test_what_commands_note_in_a_runs_record(tmp_path):
    record = shutil.copytree(STORED / "run/node1", tmp_path / "run")
    shutil.copytree(NOTES, record, dirs_exist_ok=True)
    seen = inspection.view_of(str(record))
    assert (seen["successors"], seen["off"]) == ([{"first_attempt": 2, "members": ["node1", "node2"]}], ["node2"])
    assert results.keep(str(record), [1], "token") == ["/home/lab/clusterctl/stored-fh7h3a.attempt-1"]
    outputs.note_fetched(str(record), {})
    assert json.loads((record / "fetched.json").read_text()) == json.loads((NOTES / "fetched.json").read_text())

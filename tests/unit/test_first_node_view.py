"""A run is not judged by a first look that has caught only a part of it."""

import asyncio
import shutil
from contextlib import aclosing
from pathlib import Path
from types import SimpleNamespace

from clusterctl.node.run.record import inspection
from clusterctl.node.run.record.migration import load_record
from clusterctl.node.run.slurm import task
from clusterctl.node.run.slurm.submission import Submission
from clusterctl.runs.ssh.watch import watch

RECORDS = Path(__file__).parents[1] / "fixtures/format-1/run"


def test_success_is_told_only_with_what_every_node_has_to_say(tmp_path):
    shutil.copytree(RECORDS, tmp_path / "records")
    seen = {name: inspection.view_of(str(tmp_path / "records" / name)) for name in ("node1", "node2")}
    for node_view in seen.values():
        node_view["status"]["run"] |= {"state": "succeeded", "cause": None}

    async def session(name):
        async def call(function, run, known, wait):
            await asyncio.sleep(600 if known else 0.1 if name == "node1" else 0)
            return seen[name]

        return SimpleNamespace(call=call)

    async def first():
        spec = load_record(RECORDS / "node1/spec.json")
        async with aclosing(watch(SimpleNamespace(session=session), spec, {name: name for name in seen})) as changes:
            return await anext(changes)

    run = asyncio.run(first())
    assert run.has_verdict and run.workdirs().keys() == {"node1", "node2"}


def test_a_slurm_node_shows_its_supervisor_as_alive_before_it_shows_its_record(tmp_path, monkeypatch):
    for name, value in {"SLURMD_NODENAME": "node1", "SLURM_NODEID": "0", "SLURM_JOB_ID": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(task, "state_dir", lambda: tmp_path / "state")
    monkeypatch.setattr(task.processes, "reap", list)
    staying, was_alive = task._SlurmTask(Submission(tmp_path)), []
    staying._copy.path.mkdir(parents=True)
    monkeypatch.setattr(staying, "_copy_changes", lambda: was_alive.append(staying._copy.is_alive("supervisor")))
    staying.stay()
    assert was_alive == [True] and not staying._copy.is_alive("supervisor")

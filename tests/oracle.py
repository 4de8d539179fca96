"""What a playbook does under ansible-core and under clusterctl, observed in the same way.

Run as root, this records ansible-core's side anew: `scripts/record-ansible [CASE...]`. Ansible is only ever run as a
program, never imported.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from clusterctl.fleet import Fleet
from clusterctl.inventory.loading import load_inventory
from clusterctl.playbook.engine import Engine, Options
from clusterctl.playbook.loader import load_playbook
from harness import REPOSITORY, Lab

CASES = REPOSITORY / "tests/ansible/cases"
RECORDED = REPOSITORY / "tests/ansible/recorded"
NODES = ("node1", "node2")
PASSES = {"check": True, "first": False, "second": False, "check again": True}

_LIST_FILES = r"""
import json, os, pathlib, stat
found = {}
for path in sorted(pathlib.Path("/case").rglob("*")):
    content = os.readlink(path) if path.is_symlink() else path.read_text("latin-1") if path.is_file() else ""
    status = path.lstat()
    found[str(path)] = f"{stat.filemode(status.st_mode)} {status.st_uid}:{status.st_gid} {content}"
print(json.dumps(found))
"""


def observe(lab, run_playbook, case):
    """For each pass: every task's status or `debug` message, the counts, and the files in /case on node1."""
    for node in NODES:
        lab.ssh(node, "sudo rm -rf /case && sudo install -d -o lab -g lab /case")
    observed = {}
    for name, check in PASSES.items():
        tasks, counts = run_playbook(lab, CASES / f"{case}.yml", check)
        files = json.loads(lab.ssh("node1", ["sudo", "python3", "-c", _LIST_FILES]))
        observed[name] = {"tasks": [_as_line(*task) for task in tasks if task[1]], "counts": counts, "files": files}
    return observed


def _as_line(title, results):
    return f"{title}: " + ", ".join(f"{node} {results[node]}" for node in sorted(results))


def _counts_line(counts):
    return " ".join(f"{key}={count}" for key, count in sorted(counts.items()) if int(count))


def under_clusterctl(lab, playbook, check):
    tasks = []

    class Observer:
        def task_started(self, title, nodes):
            pass

        def node_finished(self, node):
            pass

        def task_finished(self, title, task, outcomes):
            results = {node: each.status.replace("ignored", "failed") for node, each in outcomes.items()}
            for node, outcome in outcomes.items():
                if task.module.name == "debug" and results[node] == "ok" and "msg" in outcome.result:
                    results[node] = json.dumps(outcome.result["msg"], sort_keys=True)
            tasks.append(("Gathering Facts" if title == "Gather facts" else title, results))

    async def run():
        async with Fleet(load_inventory(lab.inventory)) as fleet:
            return await Engine(fleet, Options(check=check), Observer()).run(load_playbook(playbook))

    counts = {node: _counts_line(counts) for node, counts in asyncio.run(run()).items()}
    return tasks, {node: line for node, line in counts.items() if line}


def under_ansible(lab, playbook, check):
    settings = {
        "ANSIBLE_HOME": str(lab.owner.home),
        "ANSIBLE_SSH_ARGS": f"-F {lab.folder}/ssh_config -o ControlMaster=auto -o ControlPersist=30",
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
    }
    argv = [os.environ["ANSIBLE_PLAYBOOK"], "-i", ",".join(NODES), playbook, *(["--check"] if check else [])]
    done = subprocess.run(argv, env=os.environ | settings, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    output, found, recap = done.stdout.partition("\nPLAY RECAP")
    assert found, done.stdout + done.stderr
    _, *sections = re.split(r"(?m)^(?:TASK|RUNNING HANDLER) \[(?:\w+ : )?(.*)\] \*+$", output)
    tasks = [(title, _results_in(text)) for title, text in zip(sections[::2], sections[1::2], strict=True)]
    lines = re.findall(r"(?m)^(\w+) +: (.*)$", recap)
    return tasks, {node: _counts_line(dict(re.findall(r"(\w+)=(\d+)", line))) for node, line in lines}


def _results_in(text):
    """A loop prints a line an item, and the task's status is the gravest of them."""
    gravity = {"skipping": "skipped", "ok": "ok", "changed": "changed", "failed": "failed", "fatal": "failed"}
    results = {}
    for word, status in gravity.items():
        results |= dict.fromkeys(re.findall(rf"(?m)^{word}: \[(\w+)", text), status)
    for node, printed in re.findall(r"(?ms)^ok: \[(\w+)\] => (\{$.*?^\})", text):
        if set(message := json.loads(printed)) == {"msg"}:
            results[node] = json.dumps(message["msg"], sort_keys=True)
    return results


if __name__ == "__main__":
    version = subprocess.check_output(
        [os.environ["ANSIBLE_PLAYBOOK"], "--version"], stdin=subprocess.DEVNULL, text=True
    )
    with tempfile.TemporaryDirectory() as scratch, Lab(Path(scratch), "light", len(NODES)) as lab:
        for case in sys.argv[1:] or sorted(path.stem for path in CASES.glob("*.yml")):
            print(case, flush=True)
            record = {"oracle": version.splitlines()[0], "passes": observe(lab, under_ansible, case)}
            (RECORDED / f"{case}.json").write_text(json.dumps(record, indent=1) + "\n")

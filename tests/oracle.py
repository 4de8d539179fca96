"""What a playbook does under ansible-core and under clusterctl, observed in the same way. See tests/ansible/README.md.

Run as root, this records ansible-core's side anew: `scripts/record-ansible [CASE...]`. Ansible is only ever run as a
program, never imported.
"""

import asyncio
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from clusterctl.cli.commands.play import sources_for
from clusterctl.fleet import Fleet
from clusterctl.inventory.loader import load_inventory
from clusterctl.playbook.execution.engine import Engine
from clusterctl.playbook.loading.loader import load_playbook
from clusterctl.playbook.observer import Observer
from harness import REPOSITORY, Lab

CASES = REPOSITORY / "tests/ansible/cases"
RECORDED = REPOSITORY / "tests/ansible/recorded"
VAULT_PASSWORD = CASES / "vault-password"
PASSES = ("check", "first", "second", "check again")

# Times, wording, and what is added for display. Statuses are compared by themselves.
_NEVER_COMPARED = {"action", "changed", "delta", "deprecations", "diff", "end", "exception", "failed", "invocation"}
_NEVER_COMPARED |= {"msg", "skipped", "start", "stderr_lines", "stdout_lines", "warnings"}
_NEVER_COMPARED |= {"failed_when_suppressed_exception"}

_LIST_FILES = r"""
import hashlib, json, os, pathlib, stat, sys
found = {}
for root in map(pathlib.Path, sys.argv[1:]):
    for path in filter(os.path.lexists, [root, *sorted(root.rglob("*"))]):
        content = os.readlink(path) if path.is_symlink() else path.read_text("latin-1") if path.is_file() else ""
        content = content if len(content) < 4000 else hashlib.sha1(content.encode()).hexdigest()
        status = path.lstat()
        found[str(path)] = f"{stat.filemode(status.st_mode)} {status.st_uid}:{status.st_gid} {content}"
print(json.dumps(found))
"""


@dataclass
class Case:
    name: str
    about: str = "modules"
    lab: str = "light"
    nodes: int = 1
    prepare: str = ""
    watch: list = field(default_factory=lambda: ["/case"])
    ignore: list = field(default_factory=list)
    mask: list = field(default_factory=list)
    passes: tuple = PASSES
    groups: dict = field(default_factory=dict)
    extra: list = field(default_factory=list)
    tags: list = field(default_factory=list)
    skip_tags: list = field(default_factory=list)
    limit: str | None = None

    @classmethod
    def read(cls, name):
        plays = yaml.load((CASES / f"{name}.yml").read_text(), _AnyTagLoader)
        return cls(name, **next((play["vars"]["case"] for play in plays if "case" in play.get("vars", {})), {}))

    @property
    def playbook(self):
        return CASES / f"{self.name}.yml"

    @property
    def node_names(self):
        return [f"node{number + 1}" for number in range(self.nodes)]

    def groups_of(self, node):
        return [group for group, members in self.groups.items() if node in members]

    def registering_tasks(self):
        def walk(value):
            if isinstance(value, dict) and "register" in value:
                yield value.get("name")
            for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
                yield from walk(inner)

        return set(walk(yaml.load(self.playbook.read_text(), _AnyTagLoader)))


class _AnyTagLoader(yaml.CSafeLoader):
    pass


_AnyTagLoader.add_constructor(None, lambda loader, node: None)


def case_names():
    return sorted(path.stem for path in CASES.glob("*.yml"))


def observe(folder, run_playbook, case, python=None):
    """On a lab of its own. For each pass: each node's tasks and counts, and the watched files on node1."""
    with Lab(folder, case.lab, case.nodes) as lab:
        for node in case.node_names:
            lab.ssh(
                node,
                "sudo sh -e",
                stdin=f"umount /shared; install -d -o lab -g lab /case\n{{\n{case.prepare}\n:\n}} </dev/null",
            )
        observed = {}
        if python:
            lent = {"ansible_python_interpreter": _lend(python, lab, case)}
            run_playbook = functools.partial(run_playbook, variables=lent)
        registering = case.registering_tasks()
        for name in case.passes:
            tasks, counts = run_playbook(lab, case, name.startswith("check"))
            nodes = {node: [] for node in counts}
            for node, title, module, result in tasks:
                if module.endswith(("meta", "validate_argument_spec")):
                    continue  # Ansible reports these its own way. The counts are still compared.
                nodes.setdefault(node, []).append(_line(case, title, module, result, title in registering))
            for node, numbers in counts.items():
                nodes[node].append(" ".join(f"{key}={count}" for key, count in sorted(numbers.items()) if count))
            files = json.loads(lab.ssh("node1", ["sudo", "python3", "-c", _LIST_FILES, *case.watch]))
            files = [_masked(case, f"{path} {description}") for path, description in files.items()]
            observed[name] = {node: lines for node, lines in sorted(nodes.items()) if any(lines)} | {"files": files}
        return observed


def _lend(python, lab, case):
    """Puts a Python of this machine on the nodes' disks, and returns its path there."""
    for node in case.node_names:
        copy = ["cp", "-aT", python.parent.parent, lab.folder / "nodes" / node / "disk/lent-python"]
        if subprocess.run([*copy, "--link"], stderr=subprocess.DEVNULL).returncode:
            subprocess.run(copy, check=True)
    return f"/lent-python/bin/{python.name}"


def _line(case, title, module, result, registers):
    status = _status(result)
    if module.endswith("debug") and status == "ok":
        value = [each.get("msg") for each in result["results"]] if "results" in result else result.get("msg")
    elif registers and "censored" not in result:
        value = _comparable(result, _NEVER_COMPARED | set(case.ignore))
    else:
        return f"{title}: {status}"
    return _masked(case, f"{title}: {status} {json.dumps(value, sort_keys=True, default=str)}")


def _status(result):
    return next((flag for flag in ("unreachable", "failed", "skipped", "changed") if result.get(flag)), "ok")


def _comparable(value, left_out):
    if isinstance(value, list):
        return [_comparable(item, left_out) for item in value]
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if not re.match("_ansible|(ansible_)?clusterctl", str(key))}
    status = {"status of the item": _status(value)} if "ansible_loop_var" in value else {}
    return status | {key: _comparable(item, left_out) for key, item in kept.items() if key not in left_out}


def _masked(case, line):
    line = line.replace(str(CASES), "CASES")
    for pattern in case.mask:
        line = re.sub(pattern, "*", line)
    return line


def under_clusterctl(lab, case, check, variables=None):
    tasks = []

    class Recorder(Observer):
        def task_finished(self, activity, outcomes):
            for node, each in outcomes.items():
                hidden = {"censored": True} if activity.task.keywords.settings.get("no_log") else {}
                tasks.append((node, activity.title, activity.task.module.name, each.result | hidden))
                print(activity.title, node, json.dumps(each.result, default=str)[:2000])  # Shown on a failure.

    async def run():
        inventory = load_inventory(lab.inventory)
        nodes = [
            replace(node, groups=tuple(case.groups_of(node.name)), variables=variables or {})
            for node in inventory.nodes
        ]
        sources = sources_for(
            check=check,
            extra_vars=case.extra,
            tags=case.tags,
            skip_tags=case.skip_tags,
            limit=case.limit,
            vault_password_file=[VAULT_PASSWORD],
            ask_vault_pass=False,
        )
        async with Fleet(replace(inventory, nodes=tuple(nodes))) as fleet:
            engine = Engine(fleet, sources, Recorder())
            await engine.run(load_playbook(case.playbook, sources))
            return engine.recap.counts

    return tasks, asyncio.run(run())


def under_ansible(lab, case, check):
    settings = {
        "ANSIBLE_HOME": str(lab.owner.home),
        "ANSIBLE_SSH_ARGS": f"-F {lab.folder}/ssh_config -o ControlMaster=auto -o ControlPersist=30",
        # By default it is shared, and every lab has a node1.
        "ANSIBLE_SSH_CONTROL_PATH_DIR": str(lab.folder / "cp"),
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
        "ANSIBLE_STDOUT_CALLBACK": "ansible.posix.json",
    }
    inventory = lab.owner.cwd / "hosts.ini"
    sections = [f"[{group}]\n" + "\n".join(members) for group, members in case.groups.items()]
    inventory.write_text("\n".join(["[all]", *case.node_names, *sections]))
    argv = [os.environ["ANSIBLE_PLAYBOOK"], "-i", inventory, case.playbook, "--vault-password-file", VAULT_PASSWORD]
    argv += ["--check"] if check else []
    for flag, values in {"-e": case.extra, "-t": case.tags, "--skip-tags": case.skip_tags, "-l": [case.limit]}.items():
        argv += [word for value in values if value for word in (flag, value)]
    done = subprocess.run(argv, env=os.environ | settings, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert "\n{\n" in "\n" + done.stdout, done.stdout + done.stderr
    report, _ = json.JSONDecoder().raw_decode(done.stdout, ("\n" + done.stdout).index("\n{\n"))
    tasks = [
        (node, re.sub(r"^[\w/.-]+ : ", "", task["task"]["name"]), result["action"], result)
        for play in report["plays"]
        for task in play["tasks"]
        for node, result in task["hosts"].items()
    ]
    for node, title, _, result in tasks:
        if result.get("failed"):
            print(f"  {title} failed on {node}: {str(result.get('msg'))[:300]}")
    counts = {
        node: {key.replace("failures", "failed"): count for key, count in numbers.items()}
        for node, numbers in report["stats"].items()
    }
    return tasks, counts


def record(name, version):
    print(name, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        passes = observe(Path(scratch), under_ansible, Case.read(name))
    (RECORDED / f"{name}.json").write_text(json.dumps({"oracle": version, "passes": passes}, indent=1) + "\n")


if __name__ == "__main__":
    banner = subprocess.check_output([os.environ["ANSIBLE_PLAYBOOK"], "--version"], stdin=subprocess.DEVNULL, text=True)
    for name in sys.argv[1:] or case_names():
        record(name, banner.splitlines()[0])

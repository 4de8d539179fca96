"""`copy` and `fetch` over a real connection."""

import asyncio
import os
import stat
from pathlib import Path

import pytest

from clusterctl.documents.vault import Vault
from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.loader import load_inventory
from clusterctl.node.modules import task
from clusterctl.node.modules.files.fetch_source import read_piece
from clusterctl.playbook.actions.copy import copy
from clusterctl.playbook.actions.fetch import fetch
from clusterctl.playbook.actions.template import template
from clusterctl.templating.ansible import playbook_scope
from harness import FIXTURES, Lab

MIB = 1024 * 1024


class CountingCall:
    """Stands in for a task's `Call`, and for its agent, to which it passes each request on."""

    def __init__(self, agent, folder, before):
        self.scope = playbook_scope({"inventory_hostname": "node1"}, vault=Vault([b"open sesame"]))
        self.folders = (folder,)
        self.requests = 0
        self._agent, self._before = agent, before

    def find(self, name, subfolder):
        return self.folders[0] / name

    async def agent(self):
        return self

    async def call(self, function, *arguments):
        self.requests += 1
        self._before(function)
        return await self._agent.call(function, *arguments)

    async def on_node(self, function, /, **arguments):
        settings = {"check": False, "diff": True, "environment": {}}
        self._agent.needs(function)
        return await self.call(task.perform, function.__module__, function.__name__, settings, arguments)

    last_on_node = on_node


@pytest.fixture
def perform(lab, tmp_path):
    """Gives a module's result and the number of requests to node1. `before` is told of each request."""

    async def run(module, before=lambda function: None, **arguments):
        async with Fleet(load_inventory(lab.inventory)) as fleet:
            call = CountingCall((await fleet.session(fleet.inventory.nodes[0])).agent, tmp_path, before)
            return await module(call, **arguments), call.requests

    return lambda module, **arguments: asyncio.run(run(module, **arguments))


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_folder_costs_few_round_trips_and_only_one_when_it_is_there(perform, tmp_path):
    source, dest = tmp_path / "tree", tmp_path / "on the node"
    for number in range(300):
        (source / str(number % 7)).mkdir(parents=True, exist_ok=True)
        (source / str(number % 7) / str(number)).write_bytes(os.urandom(10_000))
    result, requests = perform(copy, src="tree/", dest=str(dest))
    assert (result["changed"], requests, contents(dest)) == (True, 3, contents(source))

    (source / "large").write_bytes(os.urandom(3 * MIB))
    (source / "0/0").write_text("edited\n")
    result, _ = perform(copy, src="tree/", dest=str(dest))
    assert [Path(diff["path"]).name for diff in result["diff"]] == ["0", "large"]
    assert contents(dest) == contents(source)
    result, requests = perform(copy, src="tree/", dest=str(dest))
    assert (result["changed"], requests) == (False, 1)


def test_a_large_file_that_is_rejected_leaves_nothing_on_the_node(perform, lab, tmp_path):
    (tmp_path / "large").write_bytes(bytes(3 * MIB))
    result, _ = perform(copy, src="large", dest="~/rejected", validate="false %s")
    assert (result["exit_status"], (lab.home("node1") / "rejected").exists()) == (1, False)
    assert not contents(lab.home("node1") / ".local/state/clusterctl/incoming")


@pytest.mark.parametrize("module", [copy, template])
def test_an_encrypted_source_is_decrypted_and_kept_out_of_the_diff(perform, tmp_path, module):
    dest = tmp_path / "secret"
    dest.write_text("hunter1\n")
    result, _ = perform(module, src=str(FIXTURES / "encrypted-file"), dest=str(dest))
    assert (dest.read_text(), "hunter" in str(result), "encrypted" in result["diff"]["after"]) == (
        "hunter2\n",
        False,
        True,
    )


def test_an_encrypted_source_can_be_sent_as_it_is(perform, tmp_path):
    perform(copy, src=str(FIXTURES / "encrypted-file"), dest=str(tmp_path / "sealed"), decrypt=False)
    assert (tmp_path / "sealed").read_bytes() == (FIXTURES / "encrypted-file").read_bytes()


def test_a_large_file_is_fetched_whole_or_not_at_all(perform, tmp_path):
    source, kept = tmp_path / "log", tmp_path / "fetched/log"
    source.write_bytes(first := os.urandom(5 * MIB + 1))
    arguments = {"src": str(source), "dest": "fetched/", "flat": True}
    assert (perform(fetch, **arguments)[1], kept.read_bytes()) == (11, first)
    assert perform(fetch, **arguments)[1] == 1

    def overwrite(function):
        if function is read_piece:
            source.write_bytes(b"rotated")

    kept.chmod(0o600)
    source.write_bytes(bytes(MIB))
    with pytest.raises(NodeError, match="changed while it was fetched"):
        perform(fetch, before=overwrite, **arguments)
    assert contents(kept.parent) == {Path("log"): first}
    perform(fetch, **arguments)
    assert (kept.read_bytes(), stat.S_IMODE(kept.stat().st_mode)) == (b"rotated", 0o600)


@pytest.mark.root
def test_a_mounted_file_is_written_in_place_only_when_asked(user, tmp_path):
    (tmp_path / "light").mkdir()
    with Lab(tmp_path / "light", "light", 1) as lab:
        lab.ssh("node1", "echo old > real && touch mounted && sudo mount --bind real mounted")
        edit = {"path": "~/mounted", "line": "new"}
        for arguments, status, content in ((edit, 1, "old\n"), (edit | {"unsafe_writes": True}, 0, "old\nnew\n")):
            user.write("play.yml", [{"hosts": "all", "gather_facts": False, "tasks": [{"lineinfile": arguments}]}])
            output = lab.admit(user)("play", "play.yml", status=status).stderr
            assert ("unsafe_writes" in output, lab.ssh("node1", "cat real")) == (bool(status), content)

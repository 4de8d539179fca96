"""Checkpoint managers that copy and restore real files over TLS, with the test as coordinator, ranks and clock."""

import json
import os
import shutil
import time
from unittest import mock

from clusterctl.node import tls
from clusterctl.node.run.checkpoints import disk, probe
from clusterctl.node.run.checkpoints.detect import watcher, writes
from clusterctl.node.run.checkpoints.ledger import EMPTY, advance
from clusterctl.node.run.checkpoints.replicate import checkpoint_manager
from clusterctl.node.run.checkpoints.replicate.replicator import Replicator
from clusterctl.node.run.programs.restore import Restore
from clusterctl.transfer.certificate import new_credentials
from clusterctl.transfer.patterns import rule_for

CREDENTIALS = new_credentials()
_CONTEXTS = {}


def _context_for(credentials, folder, server, make=tls.context_for):
    if server not in _CONTEXTS:
        _CONTEXTS[server] = make(credentials, folder, server=server)
    return _CONTEXTS[server]


def tree(folder):
    found = {str(path.relative_to(folder)): path for path in folder.rglob("*")}
    return {
        name: os.readlink(path) if path.is_symlink() else path.read_bytes()
        for name, path in found.items()
        if path.is_symlink() or path.is_file()
    }


class Clock:
    def __init__(self):
        self.now = 1000.0
        self._epoch = time.time_ns() + 10**9

    def monotonic(self):
        return self.now

    def time_ns(self):
        return self._epoch + round(self.now * 1e9)


class Coordinator:
    """What the coordinator and the restore step do for a ring of checkpoint managers."""

    credentials = CREDENTIALS

    def __init__(self, root, run, is_shared):
        self.root, self.run, self.is_shared = root, run, is_shared
        self.checkpoint_managers, self.settings = {}, {}
        self.workers, self.attempt, self.ledger = [], 0, EMPTY
        self.failure_timeout = 0

    def folder(self, node):
        return self.root / ("all" if self.is_shared else node) / self.run / "ckpt"

    def restore(self, node):
        spec = {"id": self.run, "checkpoints": self.settings[node], "plan": {"node": node}, "workers": self.workers}
        spec["failure_timeout"] = self.failure_timeout
        ports = {name: ["127.0.0.1", each.port] for name, each in self.checkpoint_managers.items()}
        environment = {"CLUSTERCTL_ATTEMPT": str(self.attempt), "CLUSTERCTL_CHECKPOINT_MANAGERS": json.dumps(ports)}
        return Restore(spec, self.root, environment | {"CLUSTERCTL_SHARING_KEY": json.dumps(self.credentials)})

    def next_attempt(self, workers):
        self.attempt, self.workers, self.ledger = self.attempt + 1, list(workers), EMPTY
        if self.attempt > 1 or self.settings[workers[0]]["inherit"]:
            self.restore(workers[0]).choose()
            for node in workers:
                self.restore(node).fetch()

    def coordinate(self):
        self.ledger = advance(self.ledger, [self.checkpoint_managers[node].report() for node in self.workers])
        ring = self.workers if len(self.workers) > 1 else list(self.checkpoint_managers)
        for node, each in self.checkpoint_managers.items():
            peer = ring[(ring.index(node) + 1) % len(ring)] if node in self.workers else node
            each.set_ledger(self.ledger, None if peer == node else ("127.0.0.1", self.checkpoint_managers[peer].port))

    def close(self):
        while self.checkpoint_managers:
            self.checkpoint_managers.popitem()[1].close(has_succeeded=False)


class SteppedRing(Coordinator):
    """Time moves only in `wait`, where the checkpoint managers take their turns."""

    def __init__(self, root, monkeypatch, run="run", is_shared=False, exclude=(), scan=0.1, everywhere=None):
        super().__init__(root, run, is_shared)
        self.scan = scan
        self.exclude = list(map(rule_for, exclude))
        self.restoring = {"restore": "all" if everywhere is None else "own"}
        self.restoring["everywhere"] = list(map(rule_for, everywhere or ()))
        self.clock = Clock()
        for module in (checkpoint_manager, watcher, writes):
            monkeypatch.setattr(module, "time", self.clock)
        monkeypatch.setattr(checkpoint_manager.CheckpointManager, "_run", lambda self: None)
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        monkeypatch.setattr(disk, "_sync_filesystems", lambda folders: True)
        monkeypatch.setattr(tls, "context_for", _context_for)
        self._due = self.clock.now

    def join(self, *nodes, inherit=None):
        for node in nodes:
            folder = probe.leave_mark(str(self.folder(node)), self.run, node, is_bystander=False)
            settings = {"folder": folder, "is_shared": self.is_shared, "rate": 10**12, "exclude": self.exclude}
            self.settings[node] = settings = settings | self.restoring | {"inherit": inherit, "upload": None}
            self.checkpoint_managers[node] = checkpoint_manager.CheckpointManager(
                self.run, node, "127.0.0.1", settings, CREDENTIALS, self.root
            )

    def begin(self, *workers, ranks=1):
        self.next_attempt(workers)
        self.clock.now += 1
        for node_rank, node in enumerate(workers):
            self.checkpoint_managers[node].begin(self.attempt, node_rank, len(workers), (ranks, ranks * len(workers)))
        self._due = self.clock.now
        self.wait(0.05)

    def wait(self, seconds):
        end = self.clock.now + seconds
        while self._due <= end:
            self.clock.now = self._due
            self._tick()
            self._due += self.scan
        self.clock.now = end

    def _tick(self):
        for each in self.checkpoint_managers.values():
            each._tick()
            assert "not being kept safe" not in (each.report()["problem"] or "")
            replicator, deadline = each._replicator, time.monotonic() + 60
            while (request := replicator._request) and not all(
                replicator.has_delivered(p, request.peer) for p in request.wanted
            ):
                assert time.monotonic() < deadline, replicator.problem
                time.sleep(0.001)
        self.coordinate()

    def stamp(self, path):
        self.clock.now += 0.0001
        self._due = max(self._due, self.clock.now)
        os.utime(path, ns=(self.clock.time_ns(),) * 2)

    def stamp_folder(self, path):
        """As the kernel does when the name comes or goes."""
        os.utime(path.parent, ns=(self.clock.time_ns(),) * 2)

    def write(self, node, name, content, mode="wb"):
        path = self.folder(node) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(content if isinstance(content, bytes) else content.encode())
        self.stamp(path)

    @property
    def problems(self):
        return " ".join(each.report()["problem"] or "" for each in self.checkpoint_managers.values()).strip()

    def end(self, lost=(), is_clean=False):
        for node in lost:
            self.checkpoint_managers[node]._attempt = None
        for node in self.workers:
            if not is_clean:
                self.checkpoint_managers[node].note_failure()
            self.checkpoint_managers[node].end(is_clean)
        for each in self.checkpoint_managers.values():
            each._replicator.assign(None)
        with mock.patch.object(Replicator, "assign"):  # A copy that began now would race with the restore.
            for each in 2 * list(self.checkpoint_managers.values()):
                each._tick()
        for node in lost:
            self.checkpoint_managers.pop(node).close(has_succeeded=False)
            shutil.rmtree(self.root / node, ignore_errors=True)

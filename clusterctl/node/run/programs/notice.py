"""Sends one notice for a supervisor, which would kill the notice's command along with its ranks."""

from __future__ import annotations

from pathlib import Path

from clusterctl.node.run.coordinator import notifications
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import RunFolder


def main(path: Path) -> None:
    folder = RunFolder(path)
    startup, _ = daemon.detach(folder, "notice")
    daemon.announce(None)
    notifications.notify(folder, folder.launched_spec(), startup["secrets"], startup["event"], startup["run"]).join()

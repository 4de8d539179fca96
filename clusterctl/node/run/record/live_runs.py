"""The runs that are using this node now."""

from __future__ import annotations

from clusterctl.node.run.record.folder import RunFolder, runs_folder


def live_runs() -> list[str]:
    folders = sorted(runs_folder().iterdir()) if runs_folder().is_dir() else []
    return [folder.name for folder in folders if folder.is_dir() and RunFolder(folder).is_working()]

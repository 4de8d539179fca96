"""The runs that are using this node now."""

from __future__ import annotations

from clusterctl.node.run.record.folder import RunFolder, run_paths


def live_runs() -> list[str]:
    return [folder.name for folder in run_paths() if folder.is_dir() and RunFolder(folder).is_working()]

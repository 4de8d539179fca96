"""An environment on a node: where its parts are, and what it holds. Only file names are read, which is quick."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from clusterctl.node.environments.credentials import public
from clusterctl.node.environments.model import CondaPackage, Lock, Versions
from clusterctl.node.files import replacing
from clusterctl.node.modules.packages.requirements import project_of
from clusterctl.node.refusal import Refusal
from clusterctl.node.system_files import read

_CONDAS = ("micromamba", "mamba", "conda")
# A login without a terminal seldom has conda on its PATH.
_CONDA_FOLDERS = ("~/miniforge3", "~/mambaforge", "~/miniconda3", "~/anaconda3", "~/.local", "/opt/conda")


class Environment:
    def __init__(self, root: str, name: str) -> None:
        root = os.path.expanduser(root)
        self.name = name
        self.folder = Path(root, "envs", name)
        self.python = self.folder / "bin/python"
        self.unfinished = Path(root, "envs", f"{name}.unfinished")
        self.lock_file = self.folder / "clusterctl-lock.json"
        self.checkouts = Path(root, "src", name)

    def kind(self) -> str:
        """Empty if there is none."""
        return "conda" if (self.folder / "conda-meta").is_dir() else "venv" if os.path.lexists(self.python) else ""

    def read_lock(self) -> Lock | None:
        try:
            lock: Lock = json.loads(self.lock_file.read_text())
            if set(Lock.__annotations__) <= set(lock):
                return lock
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, TypeError):
            pass
        raise Refusal(f"{self.lock_file} is damaged. Delete it, and bootstrap writes it again.")

    def write_lock(self, lock: Lock) -> None:
        with replacing(self.lock_file, 0o666) as file:
            file.write(json.dumps(lock, indent=1).encode())

    def _metadata_folders(self) -> list[Path]:
        # conda links lib/python3.1 to lib/python3.10.
        libraries = {path.resolve() for path in self.folder.glob("lib*/python3*/site-packages")}
        return [path for library in libraries for path in library.glob("*.dist-info")]

    def all_versions(self) -> Versions:
        return dict(map(name_and_version, self._metadata_folders()))

    def versions(self) -> Versions:
        """Of what pip took from an index. A checkout's version says nothing, and conda has its own list."""
        return dict(
            name_and_version(path)
            for path in self._metadata_folders()
            if path.name[:4] != "pip-"
            and not (path / "direct_url.json").exists()
            and read(f"{path}/INSTALLER") != "conda"
        )

    def conda_packages(self, known: list[CondaPackage]) -> list[CondaPackage]:
        """`known` has the channel's address of what came through the controller."""
        files = {path.stem: path for path in sorted(self.folder.glob("conda-meta/*.json"))}
        packages = [each for each in known if files.pop(conda_stem(each), None)]
        return packages + [conda_package(json.loads(path.read_text())) for path in files.values()]


def name_and_version(path: Path) -> tuple[str, str]:
    """Of a wheel or a dist-info folder."""
    name, version, *_ = [*path.stem.split("-"), ""]
    return project_of(name), version


def conda_stem(package: CondaPackage) -> str:
    return f"{package['name']}-{package['version']}-{package['build']}"


def conda_package(record: dict[str, str]) -> CondaPackage:
    return CondaPackage(
        name=record["name"],
        version=record["version"],
        build=record["build"],
        url=public(record.get("url") or ""),
        md5=record.get("md5") or "",
        sha256=record.get("sha256") or "",
    )


def find_conda(named: str, env: dict[str, str]) -> str | None:
    if named:
        return shutil.which(os.path.expanduser(named), path=env.get("PATH"))
    folders = [env.get("PATH", os.defpath), *(os.path.expanduser(f"{each}/bin") for each in _CONDA_FOLDERS)]
    return next(filter(None, (shutil.which(name, path=os.pathsep.join(folders)) for name in _CONDAS)), None)

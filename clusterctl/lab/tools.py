"""Programs that the lab needs. One that is missing is unpacked into our cache: the host's packages stay as they are."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from clusterctl.errors import ClusterctlError
from clusterctl.lab.record import cache_folder
from clusterctl.node.files import remove_tree

_BIN_FOLDERS = ("usr/sbin", "usr/bin", "sbin", "bin")
# The host's hooks would tidy the host's own cache.
_NO_HOOKS = (
    "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
)


def unpacked_roots() -> list[Path]:
    return sorted(path for path in (cache_folder() / "tools").glob("*") if path.is_dir() and path.suffix != ".part")


def tool_environment() -> dict[str, str]:
    """Ours, with the system's sbin folders and the unpacked packages added."""
    roots = unpacked_roots()
    additions = {
        "PATH": [root / folder for root in (Path("/"), *roots) for folder in _BIN_FOLDERS],
        "LD_LIBRARY_PATH": [
            folder for root in roots for form in ("usr/lib/*-linux-*", "lib/*-linux-*") for folder in root.glob(form)
        ],
        "PERL5LIB": [folder for root in roots for folder in root.glob("usr/share/perl/*")],
    }
    environment = dict(os.environ)
    for name, folders in additions.items():
        if folders:
            environment[name] = os.pathsep.join(filter(None, [os.environ.get(name), *map(str, folders)]))
    return environment


def find_program(name: str) -> str | None:
    return shutil.which(name, path=tool_environment()["PATH"])


def require_program(name: str, package: str, progress: Callable[[str], None]) -> str:
    if not find_program(name):
        unpack(package, progress)
    if not (program := find_program(name)):
        raise ClusterctlError(f"the lab needs the program {name}", f"Install the package {package}.")
    return program


def unpack(package: str, progress: Callable[[str], None]) -> Path:
    """The folder that holds a Debian package's files, and those of its dependencies that the host lacks."""
    if not shutil.which("apt-get"):
        raise ClusterctlError(f"the lab needs {package}", "Install it with your system's package manager.")
    root = cache_folder() / "tools" / package
    with built_once(root) as building:
        if building:
            progress(f"Fetching {package} into {root.parent}; nothing is installed on this machine.")
            with tempfile.TemporaryDirectory(dir=root.parent, suffix=".part") as scratch:
                for archive in _download(package, Path(scratch)):
                    run_tool(["dpkg-deb", "--extract", str(archive), str(building)])
    return root


def _download(package: str, scratch: Path) -> list[Path]:
    for folder in ("lists", "archives"):
        (scratch / folder / "partial").mkdir(parents=True)
    (scratch / "apt.conf").write_text(_NO_HOOKS)
    settings = {"Dir::State::lists": scratch / "lists", "Dir::Cache": scratch, "Dir::Cache::archives": "archives"}
    settings |= {"Debug::NoLocking": "true", "APT::Sandbox::User": "root", "Acquire::Languages": "none"}
    apt = ["apt-get", "-qy", "-c", str(scratch / "apt.conf"), *(f"-o{key}={value}" for key, value in settings.items())]
    # One broken third-party source fails the update, yet leaves the lists that we need.
    subprocess.run([*apt, "update"], stdin=subprocess.DEVNULL, capture_output=True)
    run_tool([*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", package])
    return sorted((scratch / "archives").glob("*.deb"))


@contextlib.contextmanager
def built_once(target: Path) -> Iterator[Path | None]:
    """An empty folder that becomes `target` if the block succeeds; None if `target` exists already."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(f"{target}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if target.is_dir():
            yield None
            return
        building = Path(f"{target}.part")
        remove_tree(building)
        building.mkdir()
        building.chmod(0o755)
        yield building
        building.rename(target)


def run_tool(argv: list[str], stdin: str = "", env: dict[str, str] | None = None) -> str:
    done = subprocess.run(argv, input=stdin, env=env or tool_environment(), capture_output=True, errors="replace")
    if done.returncode != 0:
        output = "\n".join((done.stderr or done.stdout).strip().splitlines()[-8:])
        raise ClusterctlError(f"{os.path.basename(argv[0])} failed:\n{output}")
    return done.stdout

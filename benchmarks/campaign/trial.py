"""What every trial of the campaign has: a lab, its dice, and a place for what it finds."""

import contextlib
import json
import random
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from testbed import RECORDS, Testbed
from timing import holds

NEEDED_A_PERSON = "needed a person though a quorum was left"
HARMS = (
    "orphans",
    "lost lines",
    "doubled lines",
    "overlaps",
    "damaged checkpoints",
    "damaged files",
    "wrong blame",
    NEEDED_A_PERSON,
    "no recovery",
)
_WRITABLE = ("home/lab", "tmp", "var/tmp", "var/spool/cron/crontabs", "dev/shm")


class Stuck(Exception):
    """The trial cannot go on, for a reason that has been counted."""


class Trial:
    def __init__(self, bed: Testbed, seed: str) -> None:
        self.bed, self.name, self.dice = bed, seed, random.Random(seed)
        self.faults: Counter[str] = Counter()
        self.circumstances: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self.notes: list[str] = []
        self._diary: list[str] = []

    def log(self, text: str) -> None:
        self._diary.append(f"{time.time():.2f} {text}\n")

    def inflicted(self, fault: str, victims: object = "") -> None:
        self.faults[fault] += 1
        self.log(f"{fault} {victims}")

    def count(self, what: str, number: int, note: object = "") -> None:
        self.counts[what] += number
        if number and what in HARMS:
            self.notes.append(f"{what}: {int(number)} {note}")
            self.log(self.notes[-1])

    def write_inventory(self, has_head: bool) -> None:
        inventory = json.loads(self.bed.inventory.read_text())
        inventory.pop("head", None)
        inventory |= {"head": "node1"} if has_head else {}
        for node in inventory["nodes"]:
            node["slots"] = int(node["name"] != inventory.get("head"))
        inventory["ssh"]["connect_timeout"] = "10s"
        self.bed.inventory.write_text(json.dumps(inventory))

    def command(self, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        """It may fail."""
        return subprocess.run(
            self.bed.argv(*arguments), stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=180
        )

    def kill_controller_during(self, longest: float, *arguments: str | Path) -> None:
        with subprocess.Popen(
            self.bed.argv(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as running:
            time.sleep(self.dice.uniform(0.2, 1) * longest)
            self.count("kills that came after the command's end", running.poll() is not None)
            running.kill()
        self.inflicted(f"controller killed in {arguments[0]}")

    def count_orphans(self, seconds: float, secret: str | None = None) -> None:
        """Processes, boot hooks, keys and secrets, wherever the login could have left them."""
        holds(lambda: not self.bed.processes(), seconds)
        left = self.bed.processes()
        self.count("orphans", len(left), [each.cmdline()[-3:] for each in left])
        for each in left:
            each.kill()
        signs = [b"PRIVATE KEY-----", *([secret.encode()] if secret else [])]
        files = [
            f"{node}:{path.name}"
            for node, path, content in self._written_files()
            if _is_boot_hook(path, content) or any(each in content for each in signs)
        ]
        self.count("orphans", len(files), files)

    def _written_files(self) -> Iterator[tuple[str, Path, bytes]]:
        for node in self.bed.addresses:
            for path in (path for folder in _WRITABLE for path in (self.bed.root(node) / folder).rglob("*")):
                with contextlib.suppress(OSError):
                    if path.is_file() and ".ssh" not in path.parts:
                        yield node, path, path.read_bytes()

    def count_damaged_records(self) -> None:
        for node in self.bed.addresses:
            for path in (self.bed.home(node) / RECORDS).parent.glob("**/*.json"):
                try:
                    json.loads(path.read_bytes())
                except ValueError:
                    self.count("damaged files", 1, path)

    def keep_evidence(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "trial.log").write_text("".join(self._diary))
        sources = {node: self.bed.home(node) / RECORDS for node in self.bed.addresses}
        for name, source in (sources | {"accounts": self.bed.shared / self.name}).items():
            with contextlib.suppress(OSError):  # It may be gone, or still be changing.
                shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns("*.pyz"), dirs_exist_ok=True)


def _is_boot_hook(path: Path, content: bytes) -> bool:
    """A light node has only cron."""
    return "crontabs" in path.parts and any(line and not line.startswith(b"#") for line in content.splitlines())

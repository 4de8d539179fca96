"""What the ranks of gang.py say of themselves. The rigs go by this, and not by what clusterctl says of them."""

import hashlib
import json
import shutil
import time
from dataclasses import dataclass, field
from pathlib import Path

from testbed import Testbed


@dataclass
class Account:
    attempt: int
    port: int
    rank: int
    node: str = ""
    size: int = 0
    resumed: tuple[int, int | None] | None = None  # The step, and the attempt that saved it.
    steps: dict[int, float] = field(default_factory=dict)  # When each was printed.
    overlaps: list[str] = field(default_factory=list)
    damage: list[str] = field(default_factory=list)
    has_finished: bool = False
    bytes_read: int = 0

    def catch_up(self, path: Path) -> None:
        with path.open("rb") as file:
            file.seek(self.bytes_read)
            lines = [line for line in file if line.endswith(b"\n")]
        self.bytes_read += sum(map(len, lines))
        for line in lines:
            match json.loads(line):
                case ["step", when, step]:
                    self.steps[step] = when
                case ["started", _, node, size]:
                    self.node, self.size = node, size
                case ["resumed", _, step, saved_in]:
                    self.resumed = step, saved_in
                case ["overlap", _, other]:
                    self.overlaps.append(other)
                case ["damage", _, what]:
                    self.damage.append(what)
                case ["finished", _]:
                    self.has_finished = True


class Accounts:
    """Of one run."""

    def __init__(self, bed: Testbed, name: str) -> None:
        self._bed, self._name = bed, name
        self._read: dict[Path, Account] = {}
        self.folder = bed.shared / name
        self.folder.mkdir()
        self.folder.chmod(0o777)

    def job(self, restore: str = "all", secret: str | None = None, **keys: object) -> Path:
        """A secret has to be given to the launch as $GANG_TOKEN."""
        digest = hashlib.sha256(secret.encode()).hexdigest() if secret else "none"
        (code := self._bed.folder / "code").mkdir(exist_ok=True)
        shutil.copy(Path(__file__).with_name("gang.py"), code)
        return self._bed.job(
            name=self._name,
            sync=str(code),
            command=["gang.py", f"/shared/{self._name}", restore, digest],
            checkpoints={"path": "ckpt", "restore": restore},
            secrets=["GANG_TOKEN"] if secret else [],
            **keys,
        )

    def read(self) -> list[Account]:
        for path in self.folder.glob("*.account"):
            self._read.setdefault(path, Account(*map(int, path.stem.split("-")))).catch_up(path)
        return list(self._read.values())

    def gang(self) -> list[Account]:
        """The newest, by rank."""
        accounts = self.read()
        newest = max((each.attempt for each in accounts), default=0)
        return sorted((each for each in accounts if each.attempt == newest), key=lambda each: each.rank)

    def is_training(self, since: float = 0) -> bool:
        """Every rank that has not finished has taken a step just now, and after that time."""
        gang, since = self.gang(), max(since, time.time() - 1)
        busy = [max(each.steps.values(), default=0) > since for each in gang if not each.has_finished]
        return bool(busy) and all(busy) and len(gang) == gang[0].size

    def let_finish(self) -> None:
        (self.folder / "finish").touch()

    def let_finish_early(self, ranks: list[Account]) -> None:
        (self.folder / "order").write_text(" ".join(str(each.rank) for each in ranks))
        (self.folder / "order").rename(self.folder / f"early-{ranks[0].attempt}")

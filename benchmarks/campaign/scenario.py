"""What a trial does to a live run: the run's layout, and its rounds of one or two faults. All follow from a seed."""

import random
from dataclasses import dataclass

NODES = ("node1", "node2", "node3", "node4")
# A run's history has its last 20 attempts, and the blame for each has to be judged.
_ROUNDS = 8


@dataclass(frozen=True)
class Layout:
    workers: int
    fewest: int
    spares: int = 0
    has_head: bool = False

    @property
    def members(self) -> tuple[str, ...]:
        return NODES[: self.has_head + self.workers + self.spares]

    @property
    def voters(self) -> set[str]:
        return set(self.members[self.has_head :])

    def can_go_on(self, in_touch: set[str]) -> bool:
        """With these nodes alone, which reach each other."""
        left = len(in_touch & self.voters)
        return left >= self.fewest and 2 * left > len(self.voters)


def has_every_part(nodes: set[str], workers: list[str]) -> bool:
    """Of the safe checkpoint. A worker's part is on its own disk, and on the next worker's."""
    return len(workers) == 1 or all(nodes & {workers[at - 1], workers[at]} for at in range(len(workers)))


LAYOUTS = {
    "three workers and a spare": Layout(3, 3, spares=1),
    "a head, two workers and a spare": Layout(2, 2, spares=1, has_head=True),
    "four workers with min_nodes 2": Layout(4, 2),
    "a head and three workers with min_nodes 1": Layout(3, 1, has_head=True),
    "three workers": Layout(3, 3),
    "two workers": Layout(2, 2),
}


@dataclass(frozen=True)
class Fault:
    victim: str  # worker, coordinator, other (any node but the coordinator's), half or all
    action: str  # As `lab` calls it, or what is done to a process.
    process: str | None = None


FAULTS = {
    "killed rank": Fault("worker", "kill", "gang.py"),
    "frozen rank": Fault("worker", "freeze", "gang.py"),
    "killed supervisor": Fault("worker", "kill", "supervisor"),
    "frozen supervisor": Fault("worker", "freeze", "supervisor"),
    "killed coordinator": Fault("coordinator", "kill", "coordinator"),
    "frozen coordinator": Fault("coordinator", "freeze", "coordinator"),
    "cut link": Fault("other", "cut"),
    "coordinator's cut link": Fault("coordinator", "cut"),
    "outage": Fault("all", "cut"),
    "split": Fault("half", "split"),
    "power cut": Fault("other", "kill"),
    "coordinator's power cut": Fault("coordinator", "kill"),
    "power cut of all": Fault("all", "kill"),
    "reboot": Fault("other", "reboot"),
    "coordinator's reboot": Fault("coordinator", "reboot"),
    "lost disk": Fault("other", "wipe"),
    "coordinator's lost disk": Fault("coordinator", "wipe"),
}
_FOR_GOOD = [name for name, fault in FAULTS.items() if fault.action == "wipe"]
_PASSING = [name for name in FAULTS if name not in _FOR_GOOD]


@dataclass(frozen=True)
class Round:
    faults: tuple[str, ...]
    has_early_finishers: bool = False


@dataclass(frozen=True)
class Scenario:
    layout: str
    restore: str
    rounds: tuple[Round, ...]
    is_followed: bool

    @property
    def has_secret(self) -> bool:
        """No node has it after all have lost their power, and then the run rightly asks for a person."""
        nodes = len(LAYOUTS[self.layout].voters)
        return not any("power cut of all" in each.faults or len(each.faults) >= nodes for each in self.rounds)


def draw(dice: random.Random, allowed: list[str]) -> Scenario:
    """A lost disk and an early finish cannot be undone, so only the last round has them."""
    name = dice.choice(list(LAYOUTS))
    layout = LAYOUTS[name]
    passing = [each for each in _PASSING if each in allowed] or _PASSING
    rounds = [Round(tuple(dice.choices(passing, k=dice.choice([1, 1, 2])))) for _ in range(_ROUNDS)]
    last = rounds.pop().faults
    for_good = [each for each in _FOR_GOOD if each in allowed]
    if for_good and layout.can_go_on(set(layout.members[:-1])) and dice.random() < 0.8:
        last = (dice.choice(for_good), *last[1:])
    # Ranks that work alone print on, so a frozen one is no hang.
    rounds.append(Round(last, "frozen rank" not in last and dice.random() < 0.5))
    return Scenario(name, dice.choice(["all", "own"]), tuple(rounds), is_followed=dice.random() < 0.3)

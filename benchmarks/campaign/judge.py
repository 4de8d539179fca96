"""Holds what clusterctl says of a run against the ranks' own accounts, and against what was really done to it."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from campaign.accounts import Account
from campaign.scenario import Fault, Layout
from campaign.trial import Trial

# How long before a fault a line may have been printed, and still go with its supervisor or with its node's disk.
_UNWRITTEN_SECONDS, _UNCOPIED_SECONDS = 1.0, 3.0
_CAUSES_OUTSIDE_THE_RANKS = ("node_lost", "supervisor", "not_joined")


@dataclass
class Blow:
    """A round of faults, as it fell."""

    time: float
    attempt: int
    safe_step: int  # What the run had promised by then.
    culprits: set[str | None] = field(default_factory=set)
    struck_a_rank: bool = False
    may_lose_seconds: dict[str, float] = field(default_factory=dict)

    def add(self, fault: Fault, victims: list[str], layout: Layout) -> None:
        self.struck_a_rank |= fault.process == "gang.py"
        # To each half, the other is at fault. So it is when two nodes lose the link between them.
        if fault.victim == "half" or (fault.action == "cut" and len(layout.members) == 2):
            self.culprits |= set(layout.members)
        self.culprits |= {*victims, None} if fault.victim in ("half", "all") else set(victims)
        if fault.action == "wipe":
            self.may_lose_seconds[victims[0]] = _UNCOPIED_SECONDS
        elif fault.process == "supervisor" or (not fault.process and fault.action in ("kill", "reboot")):
            self.may_lose_seconds = dict.fromkeys(victims, _UNWRITTEN_SECONDS) | self.may_lose_seconds


def count_overlaps(trial: Trial, accounts: list[Account]) -> None:
    for each in accounts:
        trial.count("overlaps", len(each.overlaps), f"{each.overlaps} lived when attempt {each.attempt} began")


def count_damaged_checkpoints(trial: Trial, accounts: list[Account], blows: list[Blow]) -> None:
    resumed = defaultdict(set)
    for each in accounts:
        trial.count("damaged checkpoints", len(each.damage), f"attempt {each.attempt} on {each.node}: {each.damage}")
        resumed[each.attempt] |= {each.resumed} - {None}
    for attempt, saves in resumed.items():
        promised = max((blow.safe_step for blow in blows if blow.attempt < attempt), default=0)
        is_wrong = len(saves) > 1 or any(step < promised for step, _ in saves)
        trial.count("damaged checkpoints", is_wrong, f"attempt {attempt} resumed {saves}, and {promised} was safe")
        trial.count("checkpoints verified on resume", any(step for step, _ in saves))


def count_wrong_blame(trial: Trial, history: list[dict[str, Any]], blows: list[Blow]) -> None:
    for past in history:
        blow = next((each for each in reversed(blows) if each.attempt <= past["attempt"]), Blow(0, 0, 0))
        is_right = past["node"] in blow.culprits and (blow.struck_a_rank or past["kind"] in _CAUSES_OUTSIDE_THE_RANKS)
        trial.count("wrong blame", not is_right, f"{past}, but the fault was on {blow.culprits}")
        trial.count("attempts whose blame was judged", 1)


def _steps(log: str) -> dict[tuple[int, int], list[int]]:
    steps = defaultdict(list)
    for line in map(json.loads, log.splitlines()):
        if line["text"].startswith("step "):
            steps[line["attempt"], line["rank"]].append(int(line["text"].split()[1]))
    return steps


def count_lines(trial: Trial, accounts: list[Account], blows: list[Blow], log: str, dropped: int) -> None:
    """`dropped` is how many lines the run says that a full disk has cost."""
    stored, missing = _steps(log), {}
    for each in accounts:
        steps = stored[each.attempt, each.rank]
        trial.count("lines", len(each.steps))
        trial.count("doubled lines", len(steps) - len(set(steps)), f"attempt {each.attempt} on {each.node}")
        absent = each.steps.keys() - steps
        excused = _dying_words(each, blows) & {step for step in absent if step > max(steps, default=0)}
        trial.count("last lines that died with their supervisor or disk", len(excused))
        if absent - excused:
            missing[each.attempt, each.node] = sorted(absent - excused)
    trial.count("lines that a full disk dropped, as reported", dropped)
    spans = {key: f"{steps[0]}-{steps[-1]}" for key, steps in missing.items()}
    trial.count("lost lines", max(0, sum(map(len, missing.values())) - dropped), f"{spans}, {dropped} reported")


def _dying_words(account: Account, blows: list[Blow]) -> set[int]:
    """The steps that came too shortly before the fault that ended this rank."""
    last = max(account.steps.values(), default=0)
    ends = [blow.time for blow in blows[1:]] + [float("inf")]
    limits = [
        blow.time - blow.may_lose_seconds[account.node]
        for blow, end in zip(blows, ends, strict=False)
        if account.node in blow.may_lose_seconds and last < end
    ]
    return {step for step, when in account.steps.items() if any(when > limit for limit in limits)}


def count_followed_lines(trial: Trial, followed: str, log: str) -> None:
    """A follower may have given up on a run whose nodes were all gone, but it may not leave a gap."""
    stored = _steps(log)
    for key, steps in _steps(followed).items():
        trial.count("doubled lines", len(steps) - len(set(steps)), f"followed {key}")
        trial.count(
            "lost lines", len({step for step in stored[key] if step < max(steps)} - set(steps)), f"followed {key}"
        )

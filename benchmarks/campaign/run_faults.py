"""Faults in a live run, one round after another. It has to get over each with nobody attached."""

import contextlib
import json
import secrets
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import psutil

from campaign import judge
from campaign.accounts import Accounts
from campaign.scenario import FAULTS, LAYOUTS, Fault, Round, Scenario, has_every_part
from campaign.trial import NEEDED_A_PERSON, Stuck, Trial
from testbed import RECORDS
from timing import holds, run

FAILURE_TIMEOUT = 5
TIMING = {"failure_timeout": FAILURE_TIMEOUT, "stall_timeout": 10, "stop_grace": 1, "wait_for_nodes": 120}
# By then, a fault that ends an attempt at all has ended it.
_SETTLE_SECONDS = FAILURE_TIMEOUT + 5
_RECOVERY_SECONDS = 75


@dataclass
class _Outstanding:
    """What a round has done that time alone does not undo."""

    down: set[str] = field(default_factory=set)
    split_off: set[str] = field(default_factory=set)
    frozen: list[psutil.Process] = field(default_factory=list)


class LiveRun:
    def __init__(self, trial: Trial, scenario: Scenario) -> None:
        self._trial, self._bed, self._scenario = trial, trial.bed, scenario
        self._layout = LAYOUTS[scenario.layout]
        self._accounts = Accounts(trial.bed, trial.name)
        self._secret = secrets.token_hex(16) if scenario.has_secret else None
        self._blows: list[judge.Blow] = []
        self._wiped: set[str] = set()
        self._id = ""

    def launch(self) -> None:
        layout = self._layout
        self._trial.write_inventory(layout.has_head)
        sizes = {"nodes": layout.workers, "spares": layout.spares}
        sizes |= {"min_nodes": layout.fewest} if layout.fewest < layout.workers else {}
        job = self._accounts.job(self._scenario.restore, self._secret, restarts=40, **sizes, **TIMING)
        self._id = run("env", f"GANG_TOKEN={self._secret}", *self._bed.argv("launch", job)).strip()
        self._require(lambda: self._accounts.is_training() and self._safe_step(), "no recovery", "no safe checkpoint")

    def _status(self) -> dict[str, Any]:
        return self._bed.newest_status(self._id)

    def _safe_step(self) -> int:
        return int((self._status().get("safe_checkpoint") or "step_0").removeprefix("step_"))

    def _require(self, condition: Callable[[], object], harm: str, complaint: str) -> None:
        if (
            not holds(lambda: condition() or self._status().get("state") == "failed", _RECOVERY_SECONDS)
            or not condition()
        ):
            status = {
                key: self._status().get(key) for key in ("state", "waits_for", "not_restarted", "silent", "drained")
            }
            cause = self._status().get("cause") or {}
            self._trial.count(harm, 1, f"{complaint}: {status} {cause.get('message')}")
            raise Stuck

    def suffer(self, planned: Round) -> None:
        dice, accounts = self._trial.dice, self._accounts
        # The same fault twice with no progress in between rightly ends a run.
        furthest = max(max(each.steps, default=0) for each in accounts.read())
        self._require(lambda: max(accounts.gang()[0].steps, default=0) > furthest + 5, "no recovery", "no progress")
        time.sleep(dice.uniform(0, 1.5))
        if planned.has_early_finishers:
            self._let_some_finish()
        ring = [each.node for each in sorted(accounts.gang(), key=lambda each: each.rank)]
        blow = judge.Blow(time.time(), accounts.gang()[0].attempt, self._safe_step())
        self._blows.append(blow)
        outstanding, struck = _Outstanding(), 0
        for name in planned.faults:
            time.sleep(struck and dice.choice([0, dice.uniform(0, 2 * FAILURE_TIMEOUT)]))
            struck += self._inflict(name, blow, outstanding)
        self._trial.circumstances["two at once"] += struck == 2
        self._trial.circumstances[self._scenario.layout] += struck
        up = set(self._layout.members) - outstanding.down
        is_brief = dice.random() < 0.25
        sides = up - outstanding.split_off, up & outstanding.split_off
        if not is_brief and any(self._layout.can_go_on(side) and has_every_part(side, ring) for side in sides):
            self._await_training("before the fault was undone", struck)
            self._heal(outstanding)
        else:
            time.sleep(dice.uniform(0, FAILURE_TIMEOUT) + (0 if is_brief else 1.5 * FAILURE_TIMEOUT))
            self._heal(outstanding)
            self._await_training("after the fault was undone", struck)
        if not planned.has_early_finishers:
            self._require(self._has_all_nodes, NEEDED_A_PERSON, "a node did not rejoin")

    def _let_some_finish(self) -> None:
        gang = self._accounts.gang()
        if early := self._trial.dice.sample(gang, self._trial.dice.randrange(len(gang) > 1, len(gang))):
            self._accounts.let_finish_early(early)
            self._require(lambda: self._accounts.read() and all(each.has_finished for each in early), "no recovery", "")
            self._trial.log(f"{[each.node for each in early]} finished early")
            self._trial.circumstances["after early finishers"] += 1
            time.sleep(self._trial.dice.uniform(0, 3))

    def _victims(self, fault: Fault, down: set[str]) -> list[str]:
        dice, members = self._trial.dice, [each for each in self._layout.members if each not in down]
        if fault.victim in ("all", "half"):
            return members if fault.victim == "all" else dice.sample(members, len(members) // 2)
        coordinators = [each for each in members if self._bed.process(each, "coordinator")]
        workers = [each.node for each in self._accounts.gang() if not each.has_finished and each.node in members]
        others = [each for each in members if each not in coordinators]
        choices = {"coordinator": coordinators, "worker": workers, "other": others}[fault.victim]
        return [dice.choice(choices)] if choices else []

    def _inflict(self, name: str, blow: judge.Blow, outstanding: _Outstanding) -> bool:
        """False if the round's first fault has left nothing for this one to strike."""
        fault = FAULTS[name]
        if not (victims := self._victims(fault, outstanding.down)):
            return False
        if fault.process:
            if not (process := self._bed.process(victims[0], fault.process)):
                return False
            with contextlib.suppress(psutil.NoSuchProcess):
                (process.kill if fault.action == "kill" else process.suspend)()
            outstanding.frozen += [process] if fault.action == "freeze" else []
        else:
            self._bed.fault(fault.action, *victims)
        if name == "frozen supervisor" or (not fault.process and fault.action in ("cut", "kill", "wipe")):
            outstanding.down |= set(victims)
        outstanding.split_off |= set(victims if fault.action == "split" else ())
        self._wiped |= set(victims if fault.action == "wipe" else ())
        blow.add(fault, victims, self._layout)
        self._trial.inflicted(name, victims)
        return True

    def _heal(self, outstanding: _Outstanding) -> None:
        for process in outstanding.frozen:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()
        dice, nodes = self._trial.dice, sorted(outstanding.down | outstanding.split_off)
        for node in dice.sample(nodes, len(nodes)):
            self._bed.fault("restore", node)
            time.sleep(dice.choice([0, 0, dice.uniform(0, 2)]))
        self._trial.log("undone")

    def _await_training(self, when: str, faults: int = 1) -> None:
        """A new attempt shows that one fault is over. Another fault may yet end that attempt."""
        now = time.time()

        def is_over() -> bool:
            is_new = all(min(each.steps.values(), default=0) > now for each in self._accounts.gang())
            return self._accounts.is_training(0 if is_new and faults == 1 else now + _SETTLE_SECONDS)

        self._require(is_over, NEEDED_A_PERSON, f"no training {when}")
        gang = self._accounts.gang()
        self._trial.log(f"attempt {gang[0].attempt} trains on {[each.node for each in gang]}")

    def _has_all_nodes(self) -> bool:
        status, expected = self._status(), set(self._layout.members) - self._wiped
        missing = expected & {*status["silent"], *status["drained"]}
        return not missing and all(self._bed.process(node, "supervisor") for node in expected & self._layout.voters)

    def fill_a_disk(self, node: str) -> None:
        self._blows.append(judge.Blow(time.time(), 1, 0))
        filler = f"{RECORDS}/../filler"
        run(*self._bed.ssh(node, f"cat /dev/zero >{filler} 2>/dev/null; sleep 12; rm {filler}"))
        self._trial.inflicted("full disk", [node])
        self._await_training("after a full disk")

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        with (self._bed.folder / "followed").open("w") as output:
            if not self._scenario.is_followed:
                yield
                return
            argv = self._bed.argv("logs", self._id, "--follow", "--json")
            with subprocess.Popen(argv, stdout=output, stderr=subprocess.DEVNULL) as follower:
                try:
                    yield
                    self._trial.count(
                        "no recovery", not holds(lambda: follower.poll() is not None, 60), "still follows"
                    )
                finally:
                    follower.kill()

    def finish(self) -> None:
        self._accounts.let_finish()
        self._require(lambda: self._status().get("state") == "succeeded", "no recovery", "it did not succeed")

    def judge(self) -> None:
        trial, accounts = self._trial, self._accounts.read()
        judge.count_overlaps(trial, accounts)
        judge.count_damaged_checkpoints(trial, accounts, self._blows)
        if not self._id:
            return
        status = json.loads(trial.command("status", self._id, "--json").stdout)
        judge.count_wrong_blame(trial, status["history"], self._blows)
        if self._status().get("state") != "succeeded":  # Its lines are still coming, and its processes are no orphans.
            return
        trial.count("no recovery", status["state"] != "succeeded", status)
        trial.count_orphans(30, self._secret)
        trial.count_damaged_records()
        stored = trial.command("logs", self._id, "--json").stdout
        dropped = sum(int(each.split()[1]) for each in status["warnings"] if "could not be written" in each)
        judge.count_lines(trial, accounts, self._blows, stored, dropped)
        judge.count_followed_lines(trial, (self._bed.folder / "followed").read_text(), stored)


def suffer(trial: Trial, scenario: Scenario) -> None:
    trial.log(f"{scenario.layout}, restore: {scenario.restore}, secret: {scenario.has_secret}")
    live = LiveRun(trial, scenario)
    with contextlib.suppress(Stuck):
        live.launch()
        with live.followed():
            for planned in scenario.rounds:
                live.suffer(planned)
            live.finish()
    live.judge()


def suffer_a_full_disk(trial: Trial) -> None:
    """A trial of its own, since the small disk is in memory and would not survive a reboot."""
    victim = trial.dice.choice(["node1", "node2"])
    run(*trial.bed.ssh(victim, f"mkdir -p {RECORDS}; sudo mount -t tmpfs -o size=24m,uid=1000 none {RECORDS}/.."))
    live = LiveRun(trial, Scenario("three workers and a spare", "all", (), is_followed=True))
    with contextlib.suppress(Stuck):
        live.launch()
        with live.followed():
            live.fill_a_disk(victim)
            live.finish()
    live.judge()

"""The fault campaign: seeded random faults, and a count of the harm that they do. Exits 1 unless there is none.

python benchmarks/faults.py [--seed N] [--faults N] [TRIAL...]
"""

import argparse
import itertools
import random
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from campaign import controller_faults, run_faults, scenario
from campaign.trial import HARMS, Trial
from testbed import testbed

# Each of these needs a trial to itself, which costs as much as one with ten faults.
SINGLE_FAULTS = {"full disk": run_faults.suffer_a_full_disk} | controller_faults.FAULTS
SINGLE_SHARE = 0.2


def play(trial: Trial, allowed: list[str]) -> None:
    dice = random.Random(f"plan of {trial.name}")
    singles = [each for each in allowed if each in SINGLE_FAULTS]
    try:
        if singles and (singles == allowed or dice.random() < SINGLE_SHARE):
            SINGLE_FAULTS[dice.choice(singles)](trial)
        else:
            run_faults.suffer(trial, scenario.draw(dice, allowed))
    except (Exception, SystemExit):
        trial.count("no recovery", 1, traceback.format_exc()[-1500:])


class Campaign:
    def __init__(self, wanted: argparse.Namespace) -> None:
        self._wanted = wanted
        self._names = iter(wanted.trials or (f"s{wanted.seed}t{number}" for number in itertools.count()))
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._trials: list[Trial] = []
        self.is_interrupted = False

    def total(self, part: str) -> Counter[str]:
        return sum((getattr(trial, part).copy() for trial in self._trials), Counter())

    def work(self, position: int) -> None:
        time.sleep(3 * position)  # So that the launches, which cost most, do not all come together.
        with testbed(len(scenario.NODES)) as bed:
            while True:
                with self._lock:
                    is_enough = self.is_interrupted or self.total("faults").total() >= self._wanted.faults
                    if is_enough or not (name := next(self._names, None)):
                        return
                    self._trials.append(trial := Trial(bed, name))
                play(trial, self._wanted.only or [*scenario.FAULTS, *SINGLE_FAULTS])
                self._tell_of(trial)
                bed.start_afresh()

    def _tell_of(self, trial: Trial) -> None:
        if trial.notes:
            trial.keep_evidence(evidence := self._wanted.evidence / trial.name)
            print(f"{trial.name} (see {evidence}):", *trial.notes, sep="\n    ", file=sys.stderr)
        harm = {what: number for what, number in self.total("counts").items() if what in HARMS}
        minutes = (time.monotonic() - self._began) / 60
        so_far = f"{self.total('faults').total()} faults in {minutes:.1f} minutes, and {harm or 'no harm'}"
        print(f"{trial.name} is done. So far: {so_far}", file=sys.stderr, flush=True)

    def print_table(self) -> None:
        faults, counts = self.total("faults"), self.total("counts")
        for numbers in (faults, self.total("circumstances")):
            print(*(f"{what}: {times}" for what, times in sorted(numbers.items())), sep="; ")
        print(f"| faults | {faults.total()} in {(time.monotonic() - self._began) / 60:.0f} minutes |")
        for what in dict.fromkeys((*HARMS, *counts)):
            print(f"| {what} | {counts[what]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1000, help="no trial begins after this many")
    parser.add_argument("--labs", type=int, default=12, help="how many work side by side")
    kinds = [*scenario.FAULTS, *SINGLE_FAULTS]
    parser.add_argument("--only", action="append", choices=kinds, metavar="FAULT", help=f"of: {', '.join(kinds)}")
    evidence = Path(tempfile.gettempdir(), "clusterctl-campaign")
    parser.add_argument("--evidence", type=Path, default=evidence, help="where a harmed trial's records are kept")
    parser.add_argument("trials", nargs="*", help="only these, by the names that a campaign has printed")
    wanted = parser.parse_args()
    campaign, labs = Campaign(wanted), min(wanted.labs, len(wanted.trials) or wanted.labs)
    with ThreadPoolExecutor(labs) as pool:
        try:
            list(pool.map(campaign.work, range(labs)))
        finally:
            campaign.is_interrupted = True
            campaign.print_table()
    sys.exit(any(campaign.total("counts")[harm] for harm in HARMS))


if __name__ == "__main__":
    main()

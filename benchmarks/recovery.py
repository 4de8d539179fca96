"""How soon a run trains again from its checkpoint after a fault, with default timeouts and no controller attached."""

import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from campaign.accounts import Accounts
from testbed import Testbed, testbed
from timing import holds, report

REPEATS = 3
# The victim, and the target in seconds.
CASES = {
    "A killed rank": ("rank", None),
    "A worker lost with its disk": ("worker", 17),
    "The coordinator's node lost with its disk": ("coordinator", 30),
}


def one_run(bed: Testbed, name: str, victim: str) -> float:
    """Until the last rank has taken its first step. Light nodes share this machine's time of day."""
    accounts = Accounts(bed, name)
    run_id = bed.clusterctl("launch", accounts.job(nodes=3, spares=1, restarts=1)).strip()
    if not holds(lambda: accounts.is_training() and bed.newest_status(run_id)["safe_checkpoint"], 60):
        sys.exit(f"{run_id} has no safe checkpoint")
    node = next(
        each.node
        for each in accounts.gang()
        if bool(bed.process(each.node, "coordinator")) == (victim == "coordinator")
    )
    rank = bed.process(node, "gang.py")
    time.sleep(random.random())  # At any point between two heartbeats.
    struck = time.time()
    if victim == "rank" and rank:
        rank.kill()
    else:
        bed.fault("wipe", node)
    if not holds(lambda: accounts.gang()[0].attempt > 1 and accounts.is_training(), 120):
        sys.exit(f"{run_id} did not train again: {bed.newest_status(run_id)}")
    gang = accounts.gang()
    if not all(each.resumed and each.resumed[0] and not each.damage and not each.overlaps for each in gang):
        sys.exit(f"{run_id} did not resume soundly: {gang}")
    bed.start_afresh()
    return max(min(each.steps.values()) for each in gang) - struck


def measure(victim: str) -> list[float]:
    with testbed(4) as bed:
        return [one_run(bed, f"gang{number}", victim) for number in range(REPEATS)]


if __name__ == "__main__":
    with ThreadPoolExecutor(len(CASES)) as pool:  # Each mostly waits.
        results = pool.map(measure, (victim for victim, _ in CASES.values()))
        for (title, (_, target)), times in zip(CASES.items(), results, strict=True):
            measured = f"training again in {statistics.median(times):.1f} s, and at worst {max(times):.1f} s"
            report(title, measured, f"at most {target} s" if target else "", max(times) <= target if target else None)

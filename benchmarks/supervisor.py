"""What a run's own processes cost a node, and whether a step takes longer under them."""

import shlex
import statistics
import time

import psutil

from testbed import Testbed, testbed
from timing import report, run

WATCH_SECONDS = 60
# On a shared host the same step can take half or twice as long from one second to the next.
STEP_ROUNDS = 21
CHATTER = "import time\nfor step in range(10**6): print(f'step {step} loss 1.234'); time.sleep(0.1)"
STEPS = """
import statistics, time
taken = []
for step in range(200):
    began = time.perf_counter()
    sum(range(10**6))
    print(f"step {step} loss 1.234", flush=True)
    taken.append(time.perf_counter() - began)
print(statistics.mean(taken))
"""


def measure_cost(bed: Testbed) -> None:
    """On the second node, which has no coordinator. The memory is what the supervisor holds in RAM."""
    name = bed.clusterctl("launch", bed.job(command=["python3", "-c", CHATTER], restarts=1)).strip()
    rank = next(each for each in psutil.process_iter(["environ"]) if _is_second_rank(each.info["environ"], name))
    supervisor, watchdog = rank.parents()[:2]
    time.sleep(5)

    def cpu_seconds() -> float:
        return sum(sum(each.cpu_times()[:4]) for each in (supervisor, watchdog))

    before = cpu_seconds()
    time.sleep(WATCH_SECONDS)
    share, memory = (cpu_seconds() - before) / WATCH_SECONDS, supervisor.memory_info().rss / 1e6
    memory += watchdog.memory_full_info().uss / 1e6
    bed.clusterctl("stop")
    measured = f"{share:.2%} of a core, {memory:.0f} MB"
    report("Supervisor and watchdog, at 10 lines a second", measured, "1%, 30 MB", share < 0.01 and memory < 30)


def _is_second_rank(environment: dict[str, str] | None, name: str) -> bool:
    return bool(environment) and (environment.get("CLUSTERCTL_RUN"), environment.get("RANK")) == (name, "1")


def measure_steps(bed: Testbed) -> None:
    job, ours, bare = bed.job(command=["python3", "-c", STEPS], nodes=1), [], []
    for _ in range(STEP_ROUNDS):
        ours.append(float(bed.clusterctl("launch", job, "--follow").split()[-1]) * 1000)
        bare.append(float(run(*bed.ssh("node1", shlex.join(["python3", "-c", STEPS]))).split()[-1]) * 1000)
    supervised, alone, noise = statistics.median(ours), statistics.median(bare), statistics.stdev(bare)
    measured = f"{supervised:.2f} ms against {alone:.2f} ms, which varies by {noise:.2f} ms"
    report("A step, beside the same under `ssh`", measured, "no measurable change", supervised - alone <= noise)


if __name__ == "__main__":
    with testbed(2) as nodes:
        measure_cost(nodes)
        measure_steps(nodes)

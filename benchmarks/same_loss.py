"""Whether pretrain-gpt on DeepSpeed has the same losses after a fault as without one. Exits 1 unless it has.

python benchmarks/same_loss.py [--split-seconds N] [FAULT...]
"""

import argparse
import json
import re
import sys
import sysconfig
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from testbed import Testbed, testbed
from timing import holds, report

WORKERS = ("node1", "node2", "node3")
STEPS = 400
VARIABLES = {"steps": STEPS, "save_every": 50, "log_every": 5, "batch": 8, "restarts": 3}
_PATIENCE_SECONDS = 900


@dataclass(frozen=True)
class Outcome:
    state: str
    resumed_from: list[int]
    losses: list[tuple[int, str]]  # As printed, with those of steps that were taken twice.


def lend_python(bed: Testbed) -> str:
    """An environment on the nodes that has this one's packages, since installing torch on each would take long."""
    version = f"python{sysconfig.get_python_version()}"
    if not (bed.root("node1") / "usr/bin" / version).exists():
        sys.exit(f"The nodes have no {version}, so they cannot use this environment's torch. Run this under theirs.")
    environment = bed.shared / "env"
    for folder in ("bin", f"lib/{version}/site-packages"):
        (environment / folder).mkdir(parents=True)
    (environment / "bin/python").symlink_to(f"/usr/bin/{version}")
    (environment / "pyvenv.cfg").write_text("home = /usr/bin\n")
    bed.mount_read_only(sysconfig.get_path("purelib"), environment / f"lib/{version}/site-packages")
    return "/shared/env/bin/python"


def lose_the_coordinator(bed: Testbed, _: float) -> None:
    bed.fault("wipe", next(node for node in WORKERS if bed.process(node, "coordinator")))


def reboot_a_worker(bed: Testbed, _: float) -> None:
    bed.fault("kill", "node2")
    time.sleep(60)  # A server takes longer to boot than a run takes to miss it.
    bed.fault("restore", "node2")


def cut_all_power(bed: Testbed, _: float) -> None:
    bed.fault("kill", *WORKERS)
    for node in reversed(WORKERS):
        time.sleep(10)
        bed.fault("restore", node)


def split(bed: Testbed, seconds: float) -> None:
    bed.fault("split", "node1")
    time.sleep(seconds)
    bed.fault("restore", "node1")


Fault = Callable[[Testbed, float], None]
# The title, the fault, and the spares. The longest is first, so that the others run while it waits.
CASES: dict[str, tuple[str, Fault, int]] = {
    "split": ("A split that heals", split, 0),
    "reboot": ("A worker rebooted, with no spare", reboot_a_worker, 0),
    "power": ("Every node's power cut", cut_all_power, 0),
    "coordinator": ("The coordinator's node lost with its disk", lose_the_coordinator, 1),
}


def train(fault: Fault | None, spares: int, split_seconds: float) -> Outcome:
    with testbed(len(WORKERS) + spares) as bed:
        (job := bed.folder / "job.yaml").write_text(json.dumps({"extends": "pretrain-gpt", "python": lend_python(bed)}))
        settings = [f"-e{name}={value}" for name, value in (VARIABLES | {"spares": spares}).items()]
        run_id = bed.clusterctl("launch", job, *settings).strip()

        def has_ended() -> bool:
            return bed.newest_status(run_id).get("state") in ("succeeded", "failed")

        if fault:
            holds(lambda: bed.newest_status(run_id).get("safe_checkpoint") or has_ended(), _PATIENCE_SECONDS)
            fault(bed, split_seconds)
        holds(has_ended, _PATIENCE_SECONDS)
        bed.lab("restore")
        status = bed.newest_status(run_id)
        log = "\n".join(json.loads(line)["text"] for line in bed.clusterctl("logs", run_id, "--json").splitlines())
    if status.get("state") != "succeeded":
        print(run_id, status, log[-2000:], sep="\n", file=sys.stderr)
    losses = [(int(step), loss) for step, loss in re.findall(r"step (\d+)/\d+  loss (\S+)", log)]
    return Outcome(status.get("state", "lost"), list(map(int, re.findall(r"resumed from step (\d+)", log))), losses)


def judge(title: str, outcome: Outcome, expected: dict[int, str]) -> bool:
    """A run that began anew, or had ended before its fault, would have the same losses and prove nothing."""
    compared = [(step, loss) for step, loss in outcome.losses if step in expected]
    different = sum(loss != expected[step] for step, loss in compared)
    has_resumed = bool(outcome.resumed_from) and max(outcome.resumed_from) < STEPS
    is_met = outcome.state == "succeeded" and has_resumed and STEPS in dict(compared) and not different
    measured = (
        f"{outcome.state}, resumed from step {', '.join(map(str, outcome.resumed_from)) or 'none'}, last loss "
        f"{dict(compared).get(STEPS)}, and {different} of {len(compared)} losses differ"
    )
    report(title, measured, f"the undisturbed {expected[STEPS]}", is_met)
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split-seconds", type=float, default=300)
    parser.add_argument("faults", nargs="*", metavar="FAULT", help=f"only these, of: {', '.join(CASES)}")
    wanted = parser.parse_args()
    if unknown := set(wanted.faults) - CASES.keys():
        parser.error(f"there is no fault {min(unknown)!r}")
    cases = [case for name, case in CASES.items() if name in (wanted.faults or CASES)]
    with ThreadPoolExecutor(3) as pool:
        disturbed = {title: pool.submit(train, fault, spares, wanted.split_seconds) for title, fault, spares in cases}
        if (undisturbed := pool.submit(train, None, 0, 0).result()).state != "succeeded":
            sys.exit("The undisturbed run did not succeed.")
        verdicts = [judge(title, each.result(), dict(undisturbed.losses)) for title, each in disturbed.items()]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()

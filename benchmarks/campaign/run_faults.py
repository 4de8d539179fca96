"""Faults in a live run, which has a head, two workers and a spare. It has to get over each, and name the right node."""

import itertools
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from campaign.trial import Trial, holds
from timing import run

HEAD, WORKERS = "node1", ("node2", "node3")
RECORDS = ".local/state/clusterctl/runs"
Accounts = dict[tuple[int, int], list[list[str]]]


def gang_job(trial: Trial) -> tuple[Path, Path]:
    """The job, and the folder in which its ranks keep their accounts."""
    (accounts := trial.shared / trial.name).mkdir()
    accounts.chmod(0o777)
    timing = {"failure_timeout": "5s", "stall_timeout": "8s", "stop_grace": "1s"}
    command = ["gang.py", f"/shared/{trial.name}"]
    job = trial.bed.job(
        name=trial.name, sync=str(Path(__file__).parent), command=command, restarts=2, spares=1, **timing
    )
    return job, accounts


def _accounts(folder: Path) -> Accounts:
    files = {path: tuple(map(int, path.name.split("-"))) for path in folder.glob("*-*")}
    return {key: [line.split() for line in path.read_text().splitlines()] for path, key in files.items()}


def _process(trial: Trial, node: str, word: str) -> psutil.Process:
    """The youngest, since a watchdog has its supervisor's command line."""
    return max((each for each in trial.processes(node) if word in each.cmdline()), key=lambda each: len(each.parents()))


def _fill_disk(trial: Trial, node: str) -> None:
    run(*trial.bed.ssh(node, f"cat /dev/zero >{RECORDS}/../filler 2>/dev/null; sleep 2; rm {RECORDS}/../filler"))


# What is done to a node, and what becomes of the lines that its rank has just printed.
FAULTS: dict[str, tuple[Callable[[Trial, str], object], bool]] = {
    "killed rank": (lambda trial, node: _process(trial, node, "gang.py").kill(), False),
    "frozen rank": (lambda trial, node: _process(trial, node, "gang.py").suspend(), False),
    "killed supervisor": (lambda trial, node: _process(trial, node, "supervisor").kill(), True),
    "frozen supervisor": (lambda trial, node: _process(trial, node, "supervisor").suspend(), True),
    "cut link": (lambda trial, node: trial.bed.lab("cut", node), False),
    "power cut": (lambda trial, node: trial.bed.lab("kill", node), True),
    "reboot": (lambda trial, node: trial.bed.lab("reboot", node), True),
    "full disk": (_fill_disk, False),
    "head's power cut": (lambda trial, node: trial.bed.lab("kill", node), False),
}


def suffer(trial: Trial, fault: str) -> None:
    bed, (inflict, stops_the_writer) = trial.bed, FAULTS[fault]
    victim = HEAD if "head" in fault else trial.dice.choice(WORKERS)
    if fault == "full disk":
        run(*bed.ssh(victim, f"mkdir -p {RECORDS}; sudo mount -t tmpfs -o size=24m,uid=1000 none {RECORDS}/.."))
    job, folder = gang_job(trial)
    name = bed.clusterctl("launch", job).strip()
    with (bed.folder / "followed").open("w+") as followed:
        follower = subprocess.Popen(bed.argv("logs", name, "-f", "--json"), stdout=followed, stderr=subprocess.DEVNULL)
        holds(lambda: len(_accounts(folder)) == 2, 30)
        time.sleep(trial.dice.uniform(0, 2))
        inflict(trial, victim)
        if victim == HEAD:
            lost = json.loads(trial.command("wait", name, "--json", "-i", bed.inventory).stdout)
            trial.count("wrong blame", (lost["state"], lost["cause"]["node"]) != ("lost", HEAD), lost["cause"])
            trial.command("restart", name)
        last = 1 if fault == "full disk" else 2
        trial.count("no recovery", not holds(lambda: len(_accounts(folder).get((last, 1), ())) > 5, 60))
        for each in trial.processes(victim) if fault == "frozen supervisor" else ():
            each.resume()
        if "cut" in fault:
            bed.lab("restore")
        (folder / "finish").touch()
        status = json.loads(trial.command("wait", name, "--json").stdout)
        follower.wait(60)
    trial.count("no recovery", (status["state"], status["attempt"]) != ("succeeded", last), status)
    blamed = [past["node"] for past in status["history"]]
    trial.count("wrong blame", blamed != [victim] * (last - 1), (victim, status["history"]))
    trial.count_orphans(20)
    accounts = _accounts(folder)
    _count_overlaps(trial, accounts)
    stored = _steps(bed.clusterctl("logs", name, "--json"))
    dropped = sum(int(each.split()[1]) for each in status["warnings"] if "could not be written" in each)
    _count_lines(trial, accounts, stored, victim if stops_the_writer else None, dropped)
    for key, steps in _steps((bed.folder / "followed").read_text()).items():
        trial.count("doubled lines", len(steps) - len(set(steps)), f"followed {key}")
        trial.count("lost lines", len(set(stored[key][: stored[key].index(steps[-1])]) - set(steps)), f"followed {key}")
    trial.count_damaged_records()
    bed.clusterctl("clean", "--yes")
    if fault == "full disk":
        run(*bed.ssh(victim, f"sudo umount -l {RECORDS}/.."))
    elif "rank" not in fault:
        bed.clusterctl("undrain", "all")


def _steps(log: str) -> dict[tuple[int, int], list[int]]:
    steps: dict[tuple[int, int], list[int]] = {}
    for line in map(json.loads, log.splitlines()):
        if line["text"].startswith("step "):
            steps.setdefault((line["attempt"], line["rank"]), []).append(int(line["text"].split()[1]))
    return steps


def _count_overlaps(trial: Trial, accounts: Accounts) -> None:
    times: dict[int, list[float]] = {}
    for (attempt, _), lines in sorted(accounts.items()):
        times.setdefault(attempt, []).extend(float(line[1]) for line in lines)
    spans = [each for each in times.values() if each]
    trial.count("overlapping attempts", sum(max(one) >= min(other) for one, other in itertools.pairwise(spans)))


def _count_lines(
    trial: Trial, accounts: Accounts, stored: dict[tuple[int, int], list[int]], unwritten_on: str | None, dropped: int
) -> None:
    missing = 0
    for key, lines in accounts.items():
        steps = stored.get(key, [])
        trial.count("lines", len(lines))
        trial.count("doubled lines", len(steps) - len(set(steps)), key)
        absent = set(range(len(lines))) - set(steps)
        if lines and lines[0][2] == unwritten_on and key[0] == 1:
            in_the_pipe = {step for step in absent if step > max(steps, default=-1)}
            trial.count("last lines that died with their supervisor", len(in_the_pipe))
            absent -= in_the_pipe
        missing += len(absent)
    trial.count("lines that a full disk dropped, as reported", dropped)
    trial.count("lost lines", abs(missing - dropped), f"{missing} missing, {dropped} reported")

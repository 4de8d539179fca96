"""The controller is killed at a random moment. Nothing may be left half done, and the same command then has to work."""

import shutil
from pathlib import Path

from campaign.accounts import Accounts
from campaign.run_faults import TIMING
from campaign.trial import Trial
from timing import run, seconds

_BOOTSTRAP = ("bootstrap", "--tags", "base,keys,hostfiles", "-e", "clusterctl_build_tools=false")
_WRITTEN = "~/.ssh/config ~/.ssh/known_hosts ~/.ssh/authorized_keys /etc/hosts ~/clusterctl/hostfiles/*"
_UNDO = (
    "rm -rf .ssh/config .ssh/known_hosts .ssh/clusterctl_* clusterctl/hostfiles; sed -i '2,$d' .ssh/authorized_keys; "
    "sudo rm -f /etc/security/limits.d/*clusterctl*"
)


def during_launch(trial: Trial) -> None:
    trial.write_inventory(has_head=True)
    accounts = Accounts(trial.bed, trial.name)
    job = accounts.job(restarts=2, spares=1, **TIMING)
    accounts.let_finish()
    longest = seconds(lambda: trial.bed.clusterctl("launch", job))
    trial.command("wait")
    trial.kill_controller_during(longest, "launch", job)
    # Supervisors whose peers were never started give up after 30 s, and their coordinator a failure_timeout later.
    trial.count_orphans(50)
    trial.count_damaged_records()
    again = trial.command("launch", job, "--follow")
    trial.count("no recovery", bool(again.returncode), again.stderr)
    trial.count_orphans(20)


def during_push(trial: Trial) -> None:
    source = trial.bed.folder / "data"

    def write_version() -> dict[str, bytes]:
        source.mkdir(exist_ok=True)
        files = {
            f"part{number}": trial.dice.randbytes(trial.dice.choice([100, 10**5, 3 * 10**6])) for number in range(12)
        }
        for name, content in files.items():
            (source / name).write_bytes(content)
        return files

    def count_other_than(*versions: dict[str, bytes]) -> None:
        for node in trial.bed.addresses:
            for name in versions[0]:
                path: Path = trial.bed.home(node) / "data" / name
                trial.count(
                    "damaged files",
                    not path.exists() or all(path.read_bytes() != each[name] for each in versions),
                    path,
                )

    old = write_version()
    longest = seconds(lambda: trial.bed.clusterctl("push", source, "data"))
    new = write_version()
    trial.kill_controller_during(longest, "push", source, "data")
    trial.count_orphans(20)
    count_other_than(old, new)
    again = trial.command("push", source, "data")
    trial.count("no recovery", bool(again.returncode), again.stderr)
    count_other_than(new)
    for node in trial.bed.addresses:
        litter = {path.name for path in (trial.bed.home(node) / "data").iterdir()} - new.keys()
        trial.count("damaged files", len(litter), litter)
    shutil.rmtree(source)


def during_bootstrap(trial: Trial) -> None:
    bed = trial.bed
    longest = seconds(lambda: bed.clusterctl(*_BOOTSTRAP))
    sizes = bed.clusterctl("exec", "--json", f"wc -c {_WRITTEN}")
    bed.clusterctl("exec", _UNDO)
    trial.kill_controller_during(longest, *_BOOTSTRAP)
    trial.count_orphans(20)
    again = trial.command(*_BOOTSTRAP)
    trial.count("no recovery", bool(again.returncode), again.stderr[-600:])
    # The key is a new one each time, so only the sizes can be the same.
    trial.count("damaged files", bed.clusterctl("exec", "--json", f"wc -c {_WRITTEN}") != sizes, "their sizes differ")
    run(*bed.ssh("node1", "for node in node2 node3 node4; do ssh -oBatchMode=yes $node true || exit; done"))


FAULTS = {
    "controller killed in launch": during_launch,
    "controller killed in push": during_push,
    "controller killed in bootstrap": during_bootstrap,
}

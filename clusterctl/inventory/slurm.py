"""What an inventory or a job asks of Slurm."""

import re
from typing import TypedDict, cast

from clusterctl.documents.fields import Fields
from clusterctl.errors import BadInput
from clusterctl.inventory.keys import SLURM

_OPTION = re.compile(r"--([a-z][a-z-]*)(=[\w.,:@%/+&|*\[\]()=-]+)?")
# A run would not work, or could not be found again, with other values for these.
_OWN_OPTIONS = (
    "array", "chdir", "error", "export", "job-name", "nodes", "ntasks", "ntasks-per-node", "output", "requeue",
    "tasks-per-node", "wait", "wrap",
)  # fmt: skip


class SlurmSettings(TypedDict, total=False):
    partition: str
    account: str
    qos: str
    time: float
    nodes: int
    gpus: int
    gpu_type: str
    cpus: int
    memory: int
    accelerator: str
    options: list[str]


def read_slurm(fields: Fields) -> SlurmSettings:
    settings = SLURM.read_all(fields, (name for name in SLURM if name != "options"))
    for option in fields.texts("options"):
        if not (parts := _OPTION.fullmatch(option)):
            fix = "Write each as --name or --name=value, with no space or quote."
            raise BadInput(f"'{option}' is not an option for sbatch", fix, option.place)
        # sbatch takes the start of an option's name for the whole.
        if own := next((name for name in _OWN_OPTIONS if name.startswith(parts[1])), None):
            raise BadInput(f"clusterctl sets --{own} itself", f"Take --{parts[1]} out.", option.place)
        settings.setdefault("options", []).append(str(option))
    return cast(SlurmSettings, settings)

"""What was learned about one node, and the variables that follow from it. Nothing here does I/O."""

import posixpath
from dataclasses import dataclass

from clusterctl.inventory.model import Node
from clusterctl.node.images.engines import Engine
from clusterctl.node.run.control.preflight import Survey, path_with
from clusterctl.node.run.slots.visible_devices import ACCELERATOR
from clusterctl.runs.job.model import Job


@dataclass(frozen=True)
class NodeFacts:
    node: Node
    survey: Survey
    address: str
    interface: str
    engine: Engine | None = None
    is_allocated: bool = False  # By Slurm, which then sees to its slots.

    @property
    def accelerator(self) -> str:
        return self.survey["accelerators"]["kind"]

    @property
    def slots(self) -> int:
        return self.node.slots or len(self.survey["accelerators"]["ids"])

    def workdir_of(self, run_id: str) -> str:
        return self.survey["workdir"] or posixpath.join(self.survey["work_root"], run_id)

    @property
    def devices(self) -> list[str]:
        """Those that runs may use, by slot."""
        return self.survey["accelerators"]["ids"][: self.slots]

    def python_for(self, job: Job, has_scripts: bool) -> str:
        """A bare name is looked up on the PATH that the job's environment ends up with."""
        if job.container:
            return job.python or "python3"
        return "python3" if has_scripts and not (job.python or job.venv or job.conda) else self.survey["python"]

    def default_variables(self, job: Job, procs: int) -> dict[str, str]:
        """Less those that the user has chosen on the node."""
        variables = {
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",  # A rank then gives its stacks when it crashes, and when it hangs and is asked.
            # Left alone, Gloo advertises whatever the hostname resolves to, which is often 127.0.1.1.
            "GLOO_SOCKET_IFNAME": self.interface,
            "NCCL_SOCKET_IFNAME": f"={self.interface}",  # Without '=', eth1 would also match eth10.
            **({"OMP_NUM_THREADS": "1"} if procs > 1 else {}),
        }
        if self.accelerator != "cpu" and not (job.container and job.container.gpus == "none"):
            variables[ACCELERATOR] = self.accelerator
        if job.container:
            return variables
        preset = self.survey["preset"]
        path = self.survey["path"] if job.venv or job.conda else path_with(self.survey["python"], self.survey["path"])
        return {"PATH": path} | {name: value for name, value in variables.items() if name not in preset}

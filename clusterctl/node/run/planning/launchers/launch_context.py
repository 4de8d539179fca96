"""What a launcher is given about one node's place in the run, and what it gives back."""

from __future__ import annotations

from typing import Callable, Mapping, NamedTuple

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.plan import Argument, ProcessSpec


class Worker(NamedTuple):
    name: str
    address: str
    interface: str
    procs: int


class LaunchContext(NamedTuple):
    run_id: str
    node_rank: int
    workers: list[Worker]  # In rank order.
    accelerator: str
    python: str
    command: list[str]
    launcher_args: list[str]
    slurm_variables: bool = False

    @property
    def ranks(self) -> range:
        first = sum(worker.procs for worker in self.workers[: self.node_rank])
        return range(first, first + self.workers[self.node_rank].procs)

    @property
    def world_size(self) -> int:
        return sum(worker.procs for worker in self.workers)

    @property
    def master_address(self) -> str:
        return self.workers[0].address

    @property
    def master_for_torchrun(self) -> str:
        """It joins the address to the port with a colon, so an IPv6 one needs brackets."""
        return f"[{self.master_address}]" if ":" in self.master_address else self.master_address

    @property
    def inner_torchrun_env(self) -> dict[str, Argument]:
        """Otherwise a torchrun that another program starts gives its workers the first node's hostname."""
        return {"PET_LOCAL_ADDR": self.master_address} if self.node_rank == 0 else {}

    def has_option(self, *names: str) -> bool:
        """Among the job's `launcher_args`."""
        return not options_in(self.launcher_args).isdisjoint(names)


def options_in(words: list[str]) -> set[str]:
    """Their names, with - and _ alike."""
    return {word.partition("=")[0].lstrip("-").replace("-", "_") for word in words if word[:1] == "-"}


class Launcher(NamedTuple):
    """`starts` raises Refusal for a job that the launcher cannot run."""

    starts: Callable[[LaunchContext], list[ProcessSpec]]
    modules: tuple[str, ...] = ()  # That the job's Python must have.
    planned_options: tuple[str, ...] | None = None  # Those that the plan sets. None if it takes no options at all.
    needs_even_nodes: bool = False
    is_opaque: bool = False  # Its ranks do not report to the supervisor.
    owns_command: bool = False  # The job's command is not a program, but arguments for the launcher.
    env: Callable[[LaunchContext], Mapping[str, str]] = lambda context: {}  # For the ranks, whatever it passes on.
    tools: Callable[[LaunchContext], dict[str, str]] = lambda context: {}

    def check_arguments(self, name: str, context: LaunchContext) -> None:
        if self.planned_options is None and context.launcher_args:
            raise Refusal(f"the {name} launcher takes no 'launcher_args'", "Put them in 'command'.")
        for option in filter(context.has_option, self.planned_options or ()):
            fix = "Remove it. The job's 'nodes' and 'procs_per_node' choose the layout."
            raise Refusal(f"'launcher_args' has the option '{option}', which would undo the plan", fix)

"""What a backend is asked to start, and what it answers."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from clusterctl.runs.planning.plan import Plan
from clusterctl.runs.status.view import RunStatus

Say = Callable[[str], None]


@dataclass(frozen=True)
class LaunchOptions:
    limit: str | None = None
    queue: bool = False
    resumed: RunStatus | None = None


@dataclass(frozen=True)
class RestartOptions:
    sync: bool = False
    force: bool = False
    settings: Mapping[str, str] = field(default_factory=dict)
    min_nodes: int | None = None
    retrain: bool = False
    is_unattended: bool = False  # Then it takes only the run's own nodes, and no fewer than the job allows.


@dataclass(frozen=True)
class StartContext:
    say: Say
    command: Callable[[str], str]  # Makes a command line to suggest.
    check: Callable[[Plan], Awaitable[None]]  # Refuses nodes that are unfit, for a backend that can reach them.
    await_steps: bool  # Otherwise the start returns at the job's first step.


@dataclass(frozen=True)
class PreparedRun:
    """Nothing of it runs until `start` is awaited."""

    plan: Plan | None  # None if the run only goes on waiting in the queue.
    start: Callable[[], Awaitable[RunStatus]]
    restarts: int = 0  # How often a controller that follows the run may replace a lost coordinator.


@dataclass(frozen=True)
class DryRun:
    plan: Plan
    script: str | None = None  # Slurm's batch script.
    obstacles: Mapping[str, str] | None = None  # By node, if it would have to wait in the queue.

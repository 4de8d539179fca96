"""What the shell is offered for an argument. Every command imports this, so what is dear is imported on use."""

import contextlib
import glob
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from clusterctl import shipped
from clusterctl.errors import ClusterctlError
from clusterctl.inventory.loader import find_inventory, load_inventory
from clusterctl.inventory.model import Inventory


def files(ctx: click.Context, parameter: click.Parameter, begun: str) -> list[CompletionItem]:
    return [CompletionItem(begun, type="file")]


def built_in_jobs(ctx: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    return _jobs_in(shipped.JOBS, begun)


def jobs(ctx: click.Context, parameter: click.Parameter, begun: str) -> list[str] | list[CompletionItem]:
    """A shell takes either our words or its own files, and not both."""
    paths = glob.glob(f"{glob.escape(begun)}*") + glob.glob(f"{glob.escape(begun)}*/*")
    names = {*_jobs_in(Path("jobs"), begun), *_jobs_in(shipped.JOBS, begun)}
    return sorted(names | {path for path in paths if path.endswith((".yaml", ".yml"))}) or files(ctx, parameter, begun)


def runs(ctx: click.Context, parameter: click.Parameter, begun: str) -> list[str] | list[CompletionItem]:
    """Only the nodes know all runs. A job's name stands for its newest, and a folder may be an archive."""
    from clusterctl.runs.status.last_launch import names_of_last_launch

    inventory = _inventory(ctx)
    last = [name for name in (names_of_last_launch(inventory) if inventory else ()) if name.startswith(begun)]
    return (
        last or sorted({*_jobs_in(Path("jobs"), begun), *_jobs_in(shipped.JOBS, begun)}) or files(ctx, parameter, begun)
    )


def nodes(ctx: click.Context, parameter: click.Parameter, begun: str) -> list[str]:
    if not (inventory := _inventory(ctx)):
        return []
    before, comma, last = begun.rpartition(",")
    groups = inventory.groups()
    return [before + comma + name for name in (*groups, *groups["all"]) if name.startswith(last)]


def _jobs_in(folder: Path, begun: str) -> list[str]:
    from clusterctl.runs.job.job_file import jobs_in

    return sorted(name for name in jobs_in(folder) if name.startswith(begun))


def _inventory(ctx: click.Context) -> Inventory | None:
    file = ctx.params.get("inventory_file") or ctx.find_root().params.get("inventory_file")
    with contextlib.suppress(ClusterctlError):
        return load_inventory(find_inventory(Path(file) if file else None)[0])
    return None

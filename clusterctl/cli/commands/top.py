import asyncio
import contextlib
import os
import sys
import termios
import tty
from collections.abc import Iterator
from typing import Any

import click
from rich.console import Group

from clusterctl.cli import options
from clusterctl.cli.render import terminal
from clusterctl.cli.render.top_display import frame
from clusterctl.node.run.logs.progress_lines import LOSS
from clusterctl.runs.report.overview import NodeNow
from clusterctl.runs.report.progress import Progress
from clusterctl.service.core import Service
from clusterctl.service.top import LiveOverview

_REDRAW_SECONDS = 0.5
_SCROLLS = {b"j": 1, b"\x1b[B": 1, b"k": -1, b"\x1b[A": -1, b" ": 10, b"\x1b[6~": 10, b"b": -10, b"\x1b[5~": -10}


@click.command()
@options.inventory_option
@options.limit_option
@click.option("--every", default="2s", metavar="TIME", callback=options.duration, help="How often to ask. Default: 2s.")
@click.option("--once", is_flag=True, help="Print one frame, as is done without a terminal.")
@options.json_option
def top(inventory_file: str | None, limit: str | None, every: float, once: bool, as_json: bool) -> None:
    """Watch the nodes' use, who holds their slots, and your runs' progress. q quits.

    \b
      clusterctl top --limit h100
    """

    async def show(service: Service) -> None:
        overview = LiveOverview(service, limit)
        if not (once or as_json) and sys.stdin.isatty() and terminal.out.is_interactive:
            # A password may be asked for, which has to come before the screen and the keys are taken.
            await overview.log_in_to_one()
            await _show_live(overview, max(every, _REDRAW_SECONDS))
            return
        await overview.look()
        if as_json:
            runs = [run.as_json() | _progress_json(overview.progress.get(run.id, Progress())) for run in overview.runs]
            terminal.print_json(
                {"nodes": {name: _node_json(now) for name, now in overview.nodes.items()}, "runs": runs}
            )
        else:
            terminal.out.print(*frame(overview, terminal.out.width, None), sep="\n")

    options.with_service(options.open_inventory(inventory_file), show)


@contextlib.contextmanager
def _keys() -> Iterator[asyncio.Queue[bytes]]:
    pressed: asyncio.Queue[bytes] = asyncio.Queue()
    loop, keyboard = asyncio.get_running_loop(), sys.stdin.fileno()
    before = termios.tcgetattr(keyboard)
    tty.setcbreak(keyboard)
    loop.add_reader(keyboard, lambda: pressed.put_nowait(os.read(keyboard, 64) or b"q"))
    try:
        yield pressed
    finally:
        loop.remove_reader(keyboard)
        termios.tcsetattr(keyboard, termios.TCSADRAIN, before)


async def _show_live(overview: LiveOverview, every: float) -> None:
    scrolled, key = 0, b""
    async with overview.kept_fresh(every):
        with _keys() as pressed, terminal.out.screen() as screen:
            while b"q" not in key:
                moved = sum(key.count(each) * rows for each, rows in _SCROLLS.items())
                scrolled, key = min(max(scrolled + moved, 0), len(overview.nodes) - 1), b""
                screen.update(Group(*frame(overview, *terminal.out.size, scrolled)))
                with contextlib.suppress(TimeoutError):
                    key = await asyncio.wait_for(pressed.get(), _REDRAW_SECONDS)


def _node_json(now: NodeNow) -> dict[str, Any]:
    holders = [{key: entry[key] for key in ("run", "job", "user", "slots")} for entry in now.leases if entry["slots"]]
    problem = now.problem or now.device_problem
    return {"problem": problem, "drained": now.drained, **now.use, "devices": now.devices, "holders": holders}


def _progress_json(progress: Progress) -> dict[str, Any]:
    segment, unit = progress.latest, progress.rate_name
    return {
        "progress": segment
        and {
            "step": segment["last"]["step"],
            "total": segment["total"],
            "loss": segment["latest"].get(LOSS),
            "throughput": progress.recent(unit) if unit else None,
            "unit": unit,
            "seconds_left": progress.seconds_left,
        }
    }

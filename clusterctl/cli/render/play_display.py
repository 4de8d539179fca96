"""A playbook's progress: lines for each finished task and, on a terminal, what each node is doing now."""

import asyncio
import contextlib
import sys
import termios
import time
from collections import defaultdict
from typing import Self

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli.render import terminal
from clusterctl.cli.render.play_lines import shortened, task_lines
from clusterctl.errors import ClusterctlError, Place
from clusterctl.playbook.model import Task
from clusterctl.playbook.observer import Activity, Observer
from clusterctl.playbook.outcome import Outcome
from clusterctl.units import format_duration

_MAX_NODE_ROWS = 12
_FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_TICK_SECONDS = 0.125
# With the free strategy, nodes that finish a task within this time of each other share a line.
_FOLDING_SECONDS = 1.0


class PlayDisplay(Observer):
    def __init__(self, stream: bool, in_full: bool, names_plays: bool) -> None:
        super().__init__(terminal.warn)
        self._is_live = terminal.err.is_terminal and not terminal.err.is_dumb_terminal
        self.watches = "all" if stream else "last" if self._is_live else "nothing"
        self.durations: defaultdict[tuple[str, Place], float] = defaultdict(float)
        self._in_full = in_full
        self._names_plays = names_plays
        self._busy: dict[str, Activity] = {}
        self._latest: dict[str, str] = {}  # What each busy node last printed.
        self._printed: set[object] = set()
        self._unprinted: dict[tuple[str, Task], tuple[Activity, dict[str, Outcome], float]] = {}
        self._is_asking = False

    def __enter__(self) -> Self:
        terminal.foot.stream = sys.stderr
        self._ticking = asyncio.create_task(self._tick())
        return self

    def __exit__(self, *exception: object) -> None:
        self._ticking.cancel()
        terminal.foot.draw(())
        terminal.foot.stream = sys.stdout
        self._print_finished(older_than=0)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._print_finished(older_than=_FOLDING_SECONDS)
            if self._is_live and not self._is_asking:
                terminal.foot.draw(self._rows())

    def _rows(self) -> list[str]:
        now = time.monotonic()
        doing = defaultdict(list)
        for node, activity in self._busy.items():
            doing[
                shortened(activity.title, terminal.err.width // 3),
                int(now - activity.began),
                self._latest.get(node, ""),
            ].append(node)
        rows = [(nodeset.fold(nodes), *what) for what, nodes in doing.items()]
        room = max(min(_MAX_NODE_ROWS, terminal.err.height - 3), 1)
        width = min(max((len(row[0]) for row in rows[:room]), default=0), 24)
        frame = _FRAMES[int(now / _TICK_SECONDS) % len(_FRAMES)] if sys.stderr.encoding == "utf-8" else "*"
        lines = [
            terminal.printable(
                f"{frame} {nodes:{width}}  {title} {format_duration(seconds)}  {latest}".replace("\n", " ")
            )
            for nodes, title, seconds, latest in rows[:room]
        ]
        rest = [node for nodes in list(doing.values())[room:] for node in nodes]
        return lines + ([f"  and {nodeset.fold(rest)}"] if rest else [])

    def play_started(self, name: str, nodes: list[str]) -> None:
        self._print_finished(older_than=0)
        if self._names_plays:
            terminal.tell(Text(terminal.printable(f"{name or 'A play'}, on {nodeset.fold(nodes)}"), "bold"))

    def task_started(self, activity: Activity) -> None:
        self._busy |= dict.fromkeys(activity.nodes, activity)

    def node_reported(self, activity: Activity, node: str, kind: str, text: str) -> None:
        self._latest[node] = text.rstrip().rpartition("\n")[2].rpartition("\r")[2]
        if kind == "prints" and self.watches == "all":
            lines = text.removesuffix("\n").split("\n")
            terminal.say("\n".join(f"{node} | {line.rstrip(chr(13)).rpartition(chr(13))[2]}" for line in lines))
        elif kind == "waits" and (activity, node, text) not in self._printed:
            self._printed.add((activity, node, text))
            terminal.say(f"{activity.title}: {node}: {text}")

    def node_finished(self, activity: Activity, node: str) -> None:
        self._busy.pop(node, None)
        self._latest.pop(node, None)

    def task_finished(self, activity: Activity, outcomes: dict[str, Outcome]) -> None:
        key = (activity.title, activity.task)
        earlier, so_far, _ = self._unprinted.get(key, (activity, {}, 0))
        self._unprinted[key] = (earlier, so_far | outcomes, time.monotonic())
        if not activity.is_free:
            self._print_finished(older_than=0)

    def _print_finished(self, older_than: float) -> None:
        for (title, task), (activity, outcomes, ended) in list(self._unprinted.items()):
            if time.monotonic() - ended < older_than:
                return  # The later ones wait too, to stay in order.
            del self._unprinted[title, task]
            if any(outcome.status != "skipped" for outcome in outcomes.values()):
                self.durations[title, task.place] += ended - activity.began
            if lines := task_lines(title, task, outcomes, ended - activity.began, self._in_full):
                terminal.tell(Text("\n").join(lines))
            super().task_finished(activity, outcomes)

    def error(self, error: ClusterctlError) -> None:
        terminal.error(error)

    def stopping(self) -> None:
        def announce() -> None:
            if self._busy:
                terminal.say(f"Stopping once {self._running()} is done. Ctrl-C again leaves it to finish by itself.")

        terminal.say("")  # Past the ^C.
        asyncio.get_running_loop().call_later(_TICK_SECONDS, announce)

    def left_running(self) -> None:
        if self._busy:
            terminal.say(f"\nLeft running: {self._running()}. Nothing was killed, and its result is not known.")

    def _running(self) -> str:
        nodes = defaultdict(list)
        for node, activity in self._busy.items():
            nodes[activity.title].append(node)
        return ", ".join(f"'{title}' on {nodeset.fold(each)}" for title, each in nodes.items())

    async def ask(self, prompt: str, echo: bool) -> str | None:
        if not terminal.can_ask():
            return None
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        with contextlib.ExitStack() as undo:
            self._is_asking = True
            undo.callback(setattr, self, "_is_asking", False)
            terminal.foot.draw(())
            modes = termios.tcgetattr(sys.stdin)
            undo.callback(termios.tcsetattr, sys.stdin, termios.TCSANOW, list(modes))
            if not echo:
                modes[3] = modes[3] & ~termios.ECHO | termios.ECHONL
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, modes)
            terminal.err.print(Text(terminal.printable(f"{prompt.rstrip(': ')}: ")), end="")
            loop.add_reader(sys.stdin, typed.set)
            undo.callback(loop.remove_reader, sys.stdin)
            await typed.wait()
            return sys.stdin.readline().removesuffix("\n")

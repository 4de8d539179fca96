"""`Cluster` and `Run`. A call imports its operation when it is made, and gives what the command's --json prints."""

import contextlib
import json
import os
import weakref
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from clusterctl.api.arguments import Variables, count, parsed, playbook_options, seconds, settings, text, words
from clusterctl.api.calls import Call
from clusterctl.api.loop_thread import LoopThread, Send
from clusterctl.documents.vault import Vault
from clusterctl.errors import ClusterctlError
from clusterctl.runs.logs.merge import ProgressThinner, Record
from clusterctl.runs.logs.reader import LogQuery, checked_pattern, parse_ranks
from clusterctl.runs.status.describe import failure_lines
from clusterctl.service import runs
from clusterctl.service.core import Service, unless_empty
from clusterctl.service.events import Warn
from clusterctl.service.kept import KeptConnections, Reuse
from clusterctl.service.nodes import node_as_json

if TYPE_CHECKING:
    from clusterctl.service.launch import Launched

T = TypeVar("T")
Json = dict[str, Any]
StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Cluster:
    """With no inventory, the one that the command would use. It keeps its connections until it is closed."""

    inventory: StrPath | None = None
    if TYPE_CHECKING:
        _thread = LoopThread()

    def __post_init__(self) -> None:
        object.__setattr__(self, "_thread", LoopThread())
        weakref.finalize(self, self._thread.close, wait=False).atexit = False

    def __reduce__(self) -> tuple[type[Self], tuple[StrPath | None]]:
        return type(self), (self.inventory,)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Runs go on. A later call logs in again."""
        self._thread.close()

    def nodes(self, limit: str | None = None) -> list[Json]:
        async def work(call: Call) -> list[Json]:
            return [node_as_json(node) for node in call.inventory().select(parsed("limit", limit, str))]

        return _plain(self._run(work))

    def launch(
        self,
        job: StrPath | Mapping[str, Any],
        *arguments: str,
        variables: Variables = None,
        limit: str | None = None,
        queue: bool = False,
    ) -> "Run":
        """Returns once every rank has started, or the run is queued."""
        from clusterctl.runs.job.job_file import find_job
        from clusterctl.runs.job.model import load_job
        from clusterctl.service.launch import StartOptions, launch

        async def work(service: Service) -> str:
            source = job if isinstance(job, Mapping) else find_job(text("job", job))
            loaded = load_job(source, service.inventory, settings(variables), words(arguments))
            return _started(service, await launch(service, StartOptions(), loaded, parsed("limit", limit, str), queue))

        return Run(self, self._ask(work))

    def runs(self) -> list["Run"]:
        """Oldest first."""
        found, _ = self._ask(runs.list_runs, Reuse.AGENTS)
        return [Run(self, each.id) for each in found]

    def run(self, name: str | None = None) -> "Run":
        """By id, prefix or job name. With none, the newest."""
        return Run(
            self,
            self._ask(lambda service: runs.find_run(service, text("name", name) if name else None), Reuse.AGENTS).id,
        )

    def exec(
        self, *command: str, limit: str | None = None, become: bool = False, timeout: float | str | None = None
    ) -> Json:
        """One word is a line for the shell. A command that fails is a result, and raises nothing."""
        from clusterctl.service.execute import ExecRequest, ExecResult, execute

        def work(service: Service) -> Awaitable[ExecResult]:
            request = ExecRequest(words(command), become, timeout=parsed("timeout", timeout, seconds))
            return execute(service, request, ExecResult(service.inventory.select(parsed("limit", limit, str))))

        return self._ask(work).as_json()

    def push(self, source: StrPath, dest: StrPath, *, limit: str | None = None, become: bool = False) -> Json:
        from clusterctl.service.transfer import check_push, push
        from clusterctl.transfer.push import Request

        async def work(service: Service) -> Json:
            check_push(request := Request(text("source", source), text("dest", dest), [], become))
            result = await push(service, service.inventory.select(parsed("limit", limit, str)), request)
            for warning in dict.fromkeys(result.report.warnings):
                service.warn(warning)
            service.warn_of_nodes(result.report.errors)
            return result.as_json()

        return self._ask(work)

    def play(
        self,
        playbook: StrPath,
        *,
        variables: Variables = None,
        limit: str | None = None,
        tags: str | Iterable[str] = (),
        check: bool = False,
    ) -> Json:
        from clusterctl.playbook.loading.ansible_config import read_ansible_config
        from clusterctl.playbook.loading.loader import load_playbook
        from clusterctl.playbook.loading.sources import Sources
        from clusterctl.service.password_files import read_vault_passwords
        from clusterctl.service.play import configured_passwords, inventory_for_play, play, vault_files

        async def work(call: Call) -> Json:
            config = read_ansible_config(os.environ)
            for warning in config.warnings:
                call.emit(Warn(warning))
            vault = Vault(read_vault_passwords(vault_files(config, ())))
            sources = Sources(config.applied_to(replace(playbook_options(variables, limit, tags, check), vault=vault)))
            plays = load_playbook(Path(text("playbook", playbook)), sources)
            call.named = inventory_for_play(call.named, config.inventory, call.emit)
            login, become = configured_passwords(config)
            call.passwords.login, call.passwords.become = call.passwords.login or login, call.passwords.become or become
            async with call.service(Reuse.NOTHING, call.inventory(vault)) as service:
                return (await play(service, plays, sources)).as_json()

        return _plain(self._run(work))

    def bootstrap(
        self,
        *,
        variables: Variables = None,
        limit: str | None = None,
        tags: str | Iterable[str] = (),
        check: bool = False,
        force: bool = False,
    ) -> Json:
        from clusterctl.playbook.loading.sources import Sources
        from clusterctl.service.bootstrap import bootstrap, load

        async def work(service: Service) -> Json:
            sources = Sources(playbook_options(variables, limit, tags, check))
            return (await bootstrap(service, load(service.inventory, sources, service.warn), sources, force)).as_json()

        return _plain(self._ask(work, Reuse.NOTHING))

    def _ask(self, work: Callable[[Service], Awaitable[T]], reuse: Reuse = Reuse.CONNECTIONS) -> T:
        async def served(call: Call) -> T:
            async with call.service(reuse) as service:
                return await work(service)

        return self._run(served)

    def _run(self, work: Callable[[Call], Awaitable[T]]) -> T:
        try:
            next(self._stream(lambda call, send: work(call)))
        except StopIteration as end:
            result: T = end.value
        return result

    def _stream(self, work: Callable[[Call, Send], Awaitable[T]]) -> Generator[Any, None, T]:
        async def guarded(kept: KeptConnections, send: Send) -> T:
            with (call := Call(kept)).public_errors():
                call.named = None if self.inventory is None else unless_empty(text("inventory", self.inventory))
                return await work(call, send)

        return self._thread.call(guarded)


@dataclass(frozen=True)
class Run:
    cluster: Cluster
    id: str

    def status(self) -> Json:
        return self.cluster._ask(lambda service: runs.find_run(service, self.id), Reuse.AGENTS).as_json()

    def wait(self) -> Json:
        """Gives its status once it has ended, whether it has succeeded or not."""
        return self.cluster._ask(lambda service: runs.wait(service, self.id), Reuse.AGENTS).as_json()

    def stop(self, grace: float | str | None = None, force: bool = False) -> Json:
        from clusterctl.service.stop import stop

        return self.cluster._ask(
            lambda service: stop(service, self.id, parsed("grace", grace, seconds), force)
        ).as_json()

    def restart(
        self,
        *,
        variables: Variables = None,
        sync: bool = False,
        force: bool = False,
        min_nodes: int | None = None,
        retrain: bool = False,
    ) -> Self:
        """Returns once every rank has started again."""
        from clusterctl.runs.launch.options import RestartOptions
        from clusterctl.service.launch import StartOptions, restart

        async def work(service: Service) -> str:
            fewest = parsed("min_nodes", min_nodes, lambda given: count(given, least=1))
            options = RestartOptions(sync, force, settings(variables), fewest, retrain)
            return _started(service, await restart(service, StartOptions(), self.id, options))

        self.cluster._ask(work)
        return self

    def outputs(self, to: StrPath | None = None) -> list[str]:
        """Brings them to this machine, and gives their paths."""
        from clusterctl.service.outputs import fetch
        from clusterctl.transfer.ends import TransferListener

        folder = Path(text("to", to)) if to else None
        return self.cluster._ask(lambda service: fetch(service, self.id, folder, TransferListener()))

    def report(self) -> Json:
        from clusterctl.service.archives import inventory_for
        from clusterctl.service.report import report

        async def work(call: Call) -> Json:
            async with call.service(Reuse.CONNECTIONS, inventory_for(self.id, call.inventory)) as service:
                summary, warnings = await report(service, self.id)
                for warning in warnings:
                    service.warn(warning)
                return summary.as_json()

        return _plain(self.cluster._run(work))

    def logs(
        self, follow: bool = False, rank: int | str | None = None, tail: int | None = None, grep: str | None = None
    ) -> Generator[Json, None, None]:
        from clusterctl.service.archives import inventory_for
        from clusterctl.service.logs import logs

        async def work(call: Call, send: Send) -> None:
            ranks, pattern = parsed("rank", rank, parse_ranks), parsed("grep", grep, checked_pattern)
            query = LogQuery(ranks=ranks, tail=parsed("tail", tail, count), pattern=pattern)
            async with call.service(Reuse.AGENTS, inventory_for(self.id, call.inventory)) as service:
                await logs(service, self.id, query, None, follow, lambda run: contextlib.nullcontext(send))

        thinner = ProgressThinner()
        with contextlib.closing(self.cluster._stream(work)) as batches:
            for records in batches:
                yield from map(Record.as_json, thinner.thin(records))
        yield from map(Record.as_json, thinner.rest())


def _plain(value: T) -> T:
    """Without the subclasses that values from the user's files have."""
    plain: T = json.loads(json.dumps(value))
    return plain


def _started(service: Service, launched: "Launched") -> str:
    run = launched.run
    if launched.has_failed:
        headline = f"{run.id} ended before its ranks started ({run.state})"
        raise ClusterctlError(headline, "\n".join(failure_lines(run, service.command)))
    return run.id

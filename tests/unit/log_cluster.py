"""The real log reader over folders that stand for nodes. A test lets its calls through, so that it is repeatable."""

import asyncio
import itertools
from types import SimpleNamespace
from unittest import mock

from clusterctl.errors import NodeError
from clusterctl.node.run.logs import log_reader
from clusterctl.runs.logs import reader


class Session:
    def __init__(self, cluster):
        self.cluster, self.is_closed = cluster, False

    async def call(self, function, *arguments):
        await self.cluster.turn()
        if self.is_closed:
            raise NodeError("the connection was lost")
        if function is log_reader.read:
            record, cursor, selection, _, limit = arguments
            arguments = record, cursor, selection, 0, limit
        return function(*arguments)


class Cluster:
    def __init__(self, root, names):
        self.root, self.notices = root, []
        self._sessions = {name: Session(self) for name in names}
        self._turns = []
        self._runner = asyncio.Runner()
        seconds = itertools.count()
        self._patches = [
            mock.patch.object(log_reader, "BLOCK_BYTES", 1500),
            mock.patch.object(reader, "_sleep_while", lambda _: self.turn()),
            mock.patch("clusterctl.runs.status.log_sources.RETRY_SECONDS", 0),
            mock.patch("clusterctl.node.run.logs.logfile.time", SimpleNamespace(time=lambda: 2e9 + next(seconds))),
        ]
        for name in names:
            (root / name).mkdir()

    def __enter__(self):
        for patch in self._patches:
            patch.start()
        return self

    def __exit__(self, *exception):
        self._runner.close()
        for patch in self._patches:
            patch.stop()

    def turn(self):
        self._turns.append(asyncio.get_running_loop().create_future())
        return self._turns[-1]

    def advance(self, rounds):
        """Answers the calls that are waiting, that many times."""

        async def advance():
            for _ in range(rounds):
                turns, self._turns = self._turns, []
                for turn in turns:
                    turn.done() or turn.set_result(None)
                for _ in range(8):
                    await asyncio.sleep(0)

        self._runner.run(advance())

    async def session(self, node):
        if self._sessions[node.name].is_closed:
            raise NodeError("no answer")
        return self._sessions[node.name]

    def kill(self, name):
        self._sessions[name].is_closed = True

    def restore(self, name):
        self._sessions[name] = Session(self)

    def follow(self, is_live=True, **query):
        """Gives a function that ends the run, and gives the first node's lines."""
        names, texts, live = list(self._sessions), [], [is_live]
        run = SimpleNamespace(
            hosts={name: SimpleNamespace(name=name) for name in names},
            unreachable={},
            node_views={},
            spec={"members": names},
            attempt=2,
            record_on=lambda name: str(self.root / name),
        )

        async def show(records):
            texts.extend(record.text for record in records)

        log = reader.LogReader(self, run, reader.LogQuery(nodes=names[:1], **query), show, self.notices.append)
        task = self._runner.get_loop().create_task(log.read(lambda: live[0]))

        def finish():
            self.advance(8 if is_live else 0)  # A run ends some time after a node has returned to it.
            live[0] = False
            for _ in range(1000):
                self.advance(0 if task.done() else 5)
                if task.done():
                    break
            task.result()
            return texts

        return finish

    def read(self, **query):
        return self.follow(is_live=False, **query)()

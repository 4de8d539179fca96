"""Which nodes can get a batch from which, as learned during one push."""

import asyncio
from collections import Counter, defaultdict

from clusterctl import nodeset
from clusterctl.errors import NodeError
from clusterctl.node.network import PORTS
from clusterctl.node.tls import Credentials
from clusterctl.node.transfer import receive_calls
from clusterctl.node.transfer.model import Piece
from clusterctl.transfer.certificate import new_credentials
from clusterctl.transfer.ends import Target, with_deadline

# Each can cost a time-out.
_MAX_FAILED_PEERS = 3


class Peers:
    def __init__(self) -> None:
        self._credentials: Credentials | None = None
        self._ports: dict[Target, int | None] = {}
        self._joining: defaultdict[Target, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._unreached: defaultdict[Target, dict[Target, str]] = defaultdict(dict)
        self._unable: dict[Target, str] = {}
        self._failure_score: Counter[Target] = Counter()

    def in_order(self, targets: list[Target]) -> list[Target]:
        """A node that cannot dial goes first, where it need not. One that cannot be dialled goes last."""
        return sorted(targets, key=lambda target: (target in self._unable, self._failure_score[target]))

    def may_ask(self, target: Target, peer: Target) -> bool:
        if target.failure or peer.failure or target in self._unable or peer in self._unable:
            return False
        unreached = self._unreached[target]
        return peer not in unreached and sum(not each.failure for each in unreached) < _MAX_FAILED_PEERS

    async def fetch(self, target: Target, peer: Target, pieces: list[Piece]) -> bool:
        if not self.may_ask(target, peer):
            return False
        _, port = await asyncio.gather(self._port(target), self._port(peer))
        async with target.limit:
            if port is None or not self.may_ask(target, peer):
                return False
            answer = await target.ask(receive_calls.fetch, pieces, peer.address, port)
        if isinstance(answer, str) and peer not in self._unreached[target]:
            self._unreached[target][peer] = answer
            self._failure_score.update({target: -1, peer: 1})
        return answer is True

    async def _port(self, target: Target) -> int | None:
        async with self._joining[target]:
            if target not in self._ports:
                self._credentials = self._credentials or new_credentials()
                try:
                    port = await with_deadline(target.call)(
                        receive_calls.join, target.key, self._credentials, target.address
                    )
                except NodeError as error:
                    port, self._unable[target] = None, error.problem
                self._ports[target] = port
        return self._ports[target]

    def warnings(self) -> list[str]:
        warnings = [
            f"{each.name} could not serve its peers: {why}" for each, why in self._unable.items() if not each.failure
        ]
        pairs = [
            (target.name, peer.name, why)
            for target, unreached in self._unreached.items()
            for peer, why in unreached.items()
            if not target.failure and not peer.failure
        ]
        if pairs:
            askers, asked, reasons = zip(*pairs, strict=True)
            warnings.append(
                f"{nodeset.fold(set(askers))} could not reach {nodeset.fold(set(asked))} ({reasons[0]}), "
                "and got the files from another node or from this machine\n"
                f"  For a faster push, open TCP ports {PORTS[0]}-{PORTS[-1]} between the nodes, "
                "or set 'cluster_address' in the inventory."
            )
        return warnings

"""The tests that load the network and the accelerators. Nodes with a live run are spared."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from clusterctl import nodeset
from clusterctl.doctor import node_pairs
from clusterctl.doctor.cluster_checks import ClusterChecks
from clusterctl.doctor.findings import CheckResult, Verdict, fail, fail_if, ok, unchecked
from clusterctl.doctor.job_checks import IMPORT_TIMEOUTS, Sandbox, program_text
from clusterctl.doctor.node_pairs import Pair
from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.node.doctor import job_probes, peers, vendor_tests
from clusterctl.session.remote import Session
from clusterctl.units import format_rate, format_size

_STREAM_SECONDS = 0.4
_BACKENDS = {"cpu": "gloo", "ascend": "hccl"}
_MOST_BYTES = {"gloo": 16 * 1024**2, "nccl": 1024**3, "hccl": 1024**3}
# Two partners each are enough to tell a bad node from its victims.
_COLLECTIVE_ROUNDS = 3
_EFA = unchecked("EFA lacks the reliable connections that ib_write_bw uses", "See the check 'all_reduce'.")

Rates = dict[Pair, float | str]


class DeepTests:
    def __init__(
        self, fleet: Fleet, cluster: ClusterChecks, sandbox: Sandbox, seconds: float, say: Callable[[str], None]
    ):
        self.results: list[CheckResult] = []
        self.matrices: dict[str, Rates] = {}
        self._fleet, self._cluster, self._sandbox, self._seconds, self._say = fleet, cluster, sandbox, seconds, say
        self._nodes = {}
        for node in (each for each in cluster.nodes if each.slots != 0):
            if live := cluster.facts[node.name]["runs"]["value"]:
                self.results.append(("deep", node.name, unchecked(f"{live[0]} is running there", "Wait for its end.")))
            else:
                self._nodes[node.name] = node

    async def run(self) -> None:
        await self._streams()
        await self._perftest()
        await self._all_reduce()
        await self._dcgm()

    def _skip(self, check: str, errors: dict[str, NodeError]) -> None:
        self.results += [(check, name, unchecked(error.problem, error.fix)) for name, error in errors.items()]

    async def _session(self, name: str) -> Session:
        return await self._fleet.session(self._nodes[name])

    async def _in_pairs(self, check: str, names: Sequence[str], test: Callable[[str, str], Awaitable[float]]) -> None:
        """`test` gives the rate from the first node to the second. A bad result is taken again, by itself."""
        rates: Rates = {}

        async def both_ways(*pair: str) -> None:
            for one, other in (pair, pair[::-1]):
                rates[one, other] = await _or_problem(test(one, other))

        for pairs in node_pairs.rounds_of(names):
            await asyncio.gather(*(both_ways(*pair) for pair in pairs))
        usual = node_pairs.usual_rate(rates)
        slow = [pair for pair, rate in rates.items() if node_pairs.is_bad(rate, usual) and not isinstance(rate, str)]
        for pair in slow[: 2 * node_pairs.MAX_ROUNDS]:
            rates[pair] = await _or_problem(test(*pair))
        self._conclude(check, rates)

    def _conclude(self, check: str, rates: Rates) -> None:
        if rates:
            self.matrices[check] = rates
            self.results += node_pairs.blame(check, rates)

    async def _streams(self) -> None:
        token, addresses = secrets.token_hex(8), self._cluster.addresses
        opened = await self._fleet.each(
            self._nodes.values(), lambda session: session.call(peers.serve_stream, addresses[session.node.name], token)
        )
        self.results += [("bandwidth", name, unchecked(error.problem)) for name, error in opened.errors.items()]

        async def stream(sender: str, receiver: str) -> float:
            source = addresses[sender], opened.values[sender]
            return await (await self._session(receiver)).call(
                peers.measure, source, token, _STREAM_SECONDS, self._seconds
            )

        self._say("Timing TCP streams between pairs of nodes ...")
        await self._in_pairs("bandwidth", list(opened.values), stream)

    async def _perftest(self) -> None:
        facts, addresses = self._cluster.facts, self._cluster.addresses
        listed = {name: facts[name]["infiniband"]["value"] or () for name in self._nodes}
        adapters = {name: [port for port in ports if port["state"] == "ACTIVE"] for name, ports in listed.items()}
        for name, ports in adapters.items():
            adapters[name] = [port for port in ports if port["driver"] != "efa"]
            if ports != adapters[name]:
                self.results.append(("perftest", name, _EFA))
        equipped = (node for name, node in self._nodes.items() if adapters[name])
        ready = await self._fleet.each(
            equipped, lambda s: s.call(vendor_tests.perftest_ports, addresses[s.node.name], 1)
        )
        self._skip("perftest", ready.errors)

        async def write(sender: str, receiver: str) -> float:
            """Adapter to adapter, all at once. The slowest counts."""
            client, server = await self._session(sender), await self._session(receiver)
            if not (rails := node_pairs.rails_between(adapters[sender], adapters[receiver])):
                raise NodeError("their active RDMA ports are on different fabrics")
            ports = await server.call(vendor_tests.perftest_ports, addresses[receiver], len(rails))
            tests = []
            for (near, far), port in zip(rails, ports, strict=True):
                tests += [
                    server.call(vendor_tests.perftest, far, port, None),
                    client.call(vendor_tests.perftest, near, port, addresses[receiver]),
                ]
            return float(min(await _all_or_first_error(tests)))

        await self._in_pairs("perftest", list(ready.values), write)

    async def _all_reduce(self) -> None:
        agents = {name: agent for name, agent in self._sandbox.agents.items() if name in self._nodes}
        asked = await self._fleet.each(
            (self._nodes[name] for name in agents), lambda s: agents[s.node.name].call(job_probes.require_torch)
        )
        self._skip("all_reduce", asked.errors)
        absent = unchecked("the job's environment could not be entered", "See the check 'job'.")
        outside = [name for name in self._nodes if name not in agents and name not in self._unallocated()]
        self.results += [("all_reduce", name, absent) for name in outside]
        if not (names := list(asked.values)):
            return
        self._say(f"Running an all-reduce on {nodeset.fold(names)} ...")
        rounds = node_pairs.rounds_of(names, _COLLECTIVE_ROUNDS) if len(names) > 2 else []
        try:
            reports = await self._collective(names, rounds)
        except NodeError as error:
            await self._retry_in_pairs(names, rounds, error)
            return
        first = reports[names[0]]
        ranks = sum(map(self._ranks_on, names))
        message = f"{ranks} ranks sum {format_size(first['size'])} at a bus bandwidth of {format_rate(first['rate'])}"
        message = message if ranks > 1 else "works, and with one rank has no bandwidth to measure"
        self.results += [("all_reduce", name, ok(message)) for name in names]
        self._conclude_pairs(
            {pair: reports[pair[0]]["paired"][at] for at, pairs in enumerate(rounds) for pair in pairs}
        )

    def _unallocated(self) -> set[str]:
        plan = self._sandbox.plan
        return self._nodes.keys() - plan.compute_nodes.keys() if plan else set()

    def _conclude_pairs(self, rates: Rates) -> None:
        self._conclude("paired_all_reduce", rates | {(other, one): rate for (one, other), rate in rates.items()})

    async def _retry_in_pairs(self, names: list[str], rounds: list[list[Pair]], error: NodeError) -> None:
        fix = "See the other checks. NCCL says more with NCCL_DEBUG=INFO in the job's 'env'."
        self.results += [("all_reduce", name, fail(error.problem, fix)) for name in names]

        async def alone(pair: Pair) -> float:
            return float((await self._collective(list(pair), []))[pair[0]]["rate"])

        rates: Rates = {}
        for pairs in rounds:
            rates.update(zip(pairs, await asyncio.gather(*(_or_problem(alone(pair)) for pair in pairs)), strict=True))
        self._conclude_pairs(rates)

    def _ranks_on(self, name: str) -> int:
        return self._sandbox.devices_on(name) or 1

    async def _collective(self, names: list[str], rounds: list[list[Pair]]) -> dict[str, Any]:
        """What each node's first rank reports."""
        agents, master = self._sandbox.agents, self._cluster.addresses[names[0]]
        workers = [(name, local) for name in names for local in range(self._ranks_on(name))]
        kinds = {self._cluster.accelerator_of(name) if self._sandbox.devices_on(name) else "cpu" for name in names}
        backend = _BACKENDS.get(kinds.pop(), "nccl") if len(kinds) == 1 else "gloo"
        timeout = self._seconds * IMPORT_TIMEOUTS
        argument = {
            "backend": backend,
            "most_bytes": _MOST_BYTES[backend],
            "seconds": timeout / 2,
            "rounds": [
                [[at for at, worker in enumerate(workers) if worker[0] in pair] for pair in pairs] for pairs in rounds
            ],
        }
        port = await agents[names[0]].call(job_probes.free_port, master)
        common = {"MASTER_ADDR": master, "MASTER_PORT": str(port), "WORLD_SIZE": str(len(workers))}
        ranks = [
            agents[name].call(
                job_probes.all_reduce,
                program_text("all_reduce"),
                argument,
                {**common, "RANK": str(rank), "LOCAL_RANK": str(local)},
                timeout * (1 + len(rounds)),
            )
            for rank, (name, local) in enumerate(workers)
        ]
        reports = await _all_or_first_error(ranks)
        return {name: each for (name, local), each in zip(workers, reports, strict=True) if not local}

    async def _dcgm(self) -> None:
        nodes = (node for name, node in self._nodes.items() if self._cluster.accelerator_of(name) == "nvidia")
        tested = await self._fleet.call(nodes, vendor_tests.dcgm)
        self._skip("dcgm", tested.errors)
        self.results += [
            ("dcgm", name, _of_test(test)) for name, tests in tested.values.items() for test in tests or ()
        ]


def _of_test(test: vendor_tests.Test) -> Verdict:
    if test["verdict"] in ("Pass", "Skip"):
        return ok("its short diagnostic passes")
    return fail_if(test["verdict"] == "Fail", f"{test['name']}: {test['detail']}", "See more with: dcgmi diag -r 2")


async def _or_problem(test: Awaitable[float]) -> float | str:
    try:
        return await test
    except NodeError as error:
        return error.problem


async def _all_or_first_error(calls: Sequence[Awaitable[Any]]) -> list[Any]:
    """All have ended by then, so none disturbs the next test. The first error is the likeliest cause of the rest."""
    errors: list[NodeError] = []

    async def noting(call: Awaitable[Any]) -> Any:
        try:
            return await call
        except NodeError as error:
            errors.append(error)

    results = await asyncio.gather(*map(noting, calls))
    if errors:
        raise errors[0]
    return results

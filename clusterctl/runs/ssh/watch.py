"""Finding runs by asking the nodes, and following a run's state."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping
from typing import cast

from clusterctl.errors import ClusterctlError, Gone, NodeError
from clusterctl.fleet import RETRY_SECONDS, Fleet, NodesFailed
from clusterctl.inventory.model import Node
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record import inspection, succession
from clusterctl.node.run.record.inspection import NodeView
from clusterctl.runs.status.fencing import launch_of, nodes_concerned, precedence
from clusterctl.runs.status.view import RunState, RunStatus, summarise
from clusterctl.session.remote import Session

_LONG_POLL_SECONDS = 3.0


async def list_runs(
    fleet: Fleet, silent: Mapping[str, NodeError] | None = None
) -> tuple[list[RunStatus], dict[str, NodeError]]:
    """The runs, oldest first, and the nodes that did not answer. Those known to be `silent` are not waited for."""
    nodes = {node.name: node for node in fleet.inventory.nodes}
    answers = await fleet.call(fleet.nodes_except(silent or {}), inspection.list_runs)
    answers.errors.update(silent or {})
    if not answers.values:
        raise NodesFailed(answers.errors)
    found: dict[str, dict[str, tuple[Node, NodeView]]] = {}
    for name, node_views in answers.values.items():
        for node_view in node_views:
            found.setdefault(node_view["id"], {})[node_view["node"]] = nodes[name], node_view
    first_seen_on: dict[str, list[str]] = {}
    for run_id, members in found.items():
        newest, _ = max(members.values(), key=lambda member: precedence(member[1]))
        first_seen_on.setdefault(newest.name, []).append(run_id)
    specs = await fleet.each(
        (nodes[name] for name in first_seen_on), lambda session: _specs(session, first_seen_on[session.node.name])
    )
    runs, absent = [], NodeError("took part in the run, and is not in this inventory", "Add it to see all of the run.")
    for run_id, spec in (item for each in specs.require_all().values() for item in each.items()):
        members = found[run_id]
        seen = {name: node_view for name, (_, node_view) in members.items()}
        unseen = [name for name in nodes_concerned(spec, seen) if name not in members and name not in answers.values]
        hosts = {name: node for name, (node, _) in members.items()} | {
            name: nodes[name] for name in unseen if name in nodes
        }
        unreachable = {name: answers.errors.get(name, absent) for name in unseen}
        runs.append(summarise(spec, seen, hosts, unreachable, time.time()))
        await _update_stale_records(fleet, runs[-1])
        await _dismiss_late_supervisors(fleet, runs[-1])
    return sorted(runs, key=lambda run: run.spec["launched"]), answers.errors


async def _specs(session: Session, run_ids: list[str]) -> dict[str, Spec]:
    return cast(dict[str, Spec], await session.call(inspection.common_specs, run_ids))


async def _update_stale_records(fleet: Fleet, run: RunStatus) -> None:
    """A node that missed a restart would otherwise pass its old status off as the run's, if the others fell silent."""
    first = run.spec["first_attempt"]
    stale = {
        run.hosts[name]: [each["first_attempt"], launch_of(each)]
        for name, each in run.node_views.items()
        if launch_of(each) < first
    }
    successor: succession.Successor = {"first_attempt": first, "members": run.spec["members"]}
    await fleet.each(stale, lambda session: session.call(succession.claim, run.id, [stale[session.node]], successor))


async def _dismiss_late_supervisors(fleet: Fleet, run: RunStatus) -> None:
    """A node that returns after the run's end, or after a restart, would wait for the others and keep its slots."""
    late = {
        run.hosts[name]: each["first_attempt"]
        for name, each in run.node_views.items()
        if each["supervisor_alive"] and each["votes"] and (status := each["status"])
        if status["fenced_at"] or status["has_rebooted"]
        if run.has_verdict or each["first_attempt"] < run.spec["first_attempt"]
    }
    await fleet.each(late, lambda session: session.call(succession.dismiss, run.id, late[session.node]))


async def watch(
    fleet: Fleet, spec: Spec, hosts: Mapping[str, Node], silent: Mapping[str, NodeError] | None = None
) -> AsyncGenerator[RunStatus, None]:
    """The run after each change, and every few seconds anyway. Lost connections are dialled again.

    `silent` has the nodes that did not answer just now. The verdict may come before they have been tried again.
    """
    node_views: dict[str, NodeView | None] = {}
    unreachable = {name: error for name, error in (silent or {}).items() if name in hosts}
    changed = asyncio.Event()

    async def adopt(session: Session) -> None:
        """Someone has restarted the run, perhaps with another coordinator and other nodes."""
        nonlocal spec, hosts
        later = (await _specs(session, [spec["id"]])).get(spec["id"], spec)
        if later["first_attempt"] > spec["first_attempt"]:
            new = {
                node.name: node
                for node in fleet.inventory.nodes
                if node.name in later["members"] and node.name not in hosts
            }
            spec, hosts = later, {**hosts, **new}
            polls.extend(asyncio.create_task(poll(name, node)) for name, node in new.items())

    async def poll(name: str, node: Node) -> None:
        while True:
            try:
                session = await fleet.session(node)
                wait = _LONG_POLL_SECONDS if name in node_views else 0
                seen = await session.call(inspection.await_change, spec["id"], node_views.get(name), wait)
                if seen and seen["first_attempt"] > spec["first_attempt"]:
                    await adopt(session)
                node_views[name] = seen
                unreachable.pop(name, None)
                changed.set()
            except NodeError as error:
                node_views.pop(name, None)
                unreachable[name] = error
                changed.set()
                await asyncio.sleep(RETRY_SECONDS)

    polls = [asyncio.create_task(poll(name, node)) for name, node in hosts.items()]
    try:
        while True:
            await changed.wait()
            changed.clear()
            if all(isinstance(unreachable.get(name), Gone) for name in hosts):
                raise NodesFailed(unreachable)
            seen = {name: node_view for name, node_view in node_views.items() if node_view}
            if not seen and len(node_views) == len(hosts):
                raise ClusterctlError(f"the records of {spec['id']} have been removed")
            run = summarise(spec, seen, hosts, dict(unreachable), time.time())
            # Until every node has been tried once, only the coordinator's verdict can be believed. Success waits for
            # them all even so, since each reports its own outputs.
            # A stop waits for those that the coordinator missed.
            is_conclusive = run.has_verdict and (
                run.state == RunState.FAILED
                or (run.state == RunState.STOPPED and not (run.coordinator_status and run.coordinator_status["silent"]))
            )
            if is_conclusive or len(node_views) + len(unreachable) == len(hosts):
                yield run
    finally:
        for task in polls:
            task.cancel()


async def refresh(fleet: Fleet, run: RunStatus) -> RunStatus:
    """Asks only the nodes that answered before."""
    hosts = run.reachable
    answers = await fleet.call(hosts.values(), inspection.view_of, run.id)
    seen = {name: node_view for name, node in hosts.items() if (node_view := answers.values.get(node.name))}
    gone = {name: answers.errors[node.name] for name, node in hosts.items() if node.name in answers.errors}
    return summarise(run.spec, seen, run.hosts, {**run.unreachable, **gone}, time.time())

"""The coordinator passes its decisions on without waiting for a timer, its own or TCP's."""

import asyncio
import json
import socket
from types import SimpleNamespace

import pytest

from clusterctl.node import tls
from clusterctl.node.run.coordinator.main import Coordinator
from clusterctl.node.run.model.spec import FORMAT
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.coordinator_client import CoordinatorClient
from clusterctl.node.run.rpc.heartbeat_server import listen
from clusterctl.transfer.certificate import new_credentials
from harness import eventually
from simulated_nodes import IDLE

SPEC = {
    "members": ["a"], "workers": ["a"], "compute_nodes": {"a": {"procs": 1}}, "sizes": [1],
    "first_attempt": 1, "restarts": 0,
    "history": [], "failure_timeout": 15, "stop_grace": 10, "stall_timeout": None, "notify": None, "after_done": None,
    "progress": None, "format": FORMAT, "coordinator": "a", "has_failover": False, "wait_for_nodes": 0,
    "checkpoints": None,
}  # fmt: skip


def test_a_run_whose_nodes_have_all_ended_is_over_with_the_last_report(tmp_path):
    folder, sent = RunFolder(tmp_path), []
    folder.spec_file.write_text(json.dumps(SPEC))
    coordinator, link = Coordinator(folder, {}), SimpleNamespace(send=lambda desired, ttl: sent.append(desired), echo=0)
    for report in (IDLE, IDLE | {"phase": "ended", "all_started": True, "all_succeeded": True}):
        coordinator._on_heartbeat("a", report, link, is_leaving=False)
    assert (sent[-1]["action"], sent[-1]["run"]["state"]) == ("exit", "succeeded")


def test_replies_do_not_wait_for_the_last_ones_to_be_acknowledged(tmp_path):
    credentials = new_credentials()
    server_side, client_side = (tls.context_for(credentials, tmp_path, server) for server in (True, False))

    async def sends_at_once():
        answer, listener = asyncio.Future(), socket.create_server(("127.0.0.1", 0))

        def on_heartbeat(node, report, link, is_leaving):
            answer.set_result(link.writer.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))

        async with await listen(listener, server_side, on_heartbeat):
            _, writer = await asyncio.open_connection(*listener.getsockname(), ssl=client_side)
            writer.write(
                json.dumps({"node": "a", "number": 1, "echo": None, "report": IDLE, "leaving": False}).encode() + b"\n"
            )
            await answer
            writer.close()
            await writer.wait_closed()
        return answer.result()

    assert asyncio.run(sends_at_once())


def test_a_heartbeat_that_arrives_after_a_later_one_is_dropped_and_a_new_supervisors_is_not(tmp_path):
    credentials, heard = new_credentials(), []
    server_side, client_side = (tls.context_for(credentials, tmp_path, server) for server in (True, False))

    def on_heartbeat(node, report, link, is_leaving):
        heard.append((link.echo, link.number))
        link.send(None)

    async def send_each_on_a_connection_of_its_own(*heartbeats):
        listener = socket.create_server(("127.0.0.1", 0))
        async with await listen(listener, server_side, on_heartbeat):
            for echo, number in heartbeats:
                reader, writer = await asyncio.open_connection(*listener.getsockname(), ssl=client_side)
                message = {"node": "a", "number": number, "echo": echo, "report": IDLE, "leaving": False}
                writer.write(json.dumps(message).encode() + b"\n")
                await reader.readline()
                writer.close()
                await writer.wait_closed()

    before_a_reboot = 1e12, 6
    heartbeats = before_a_reboot, (1, 9), (1, 8), (2, 10), (1, 7), (None, 1), (3, 2)
    asyncio.run(send_each_on_a_connection_of_its_own(*heartbeats))
    assert heard == [before_a_reboot, (1, 9), (2, 10), (None, 1), (3, 2)]


@pytest.mark.parametrize(("phase", "is_kept"), [("working", True), ("ended", False)])
def test_a_time_to_live_that_was_given_for_ranks_is_never_taken_back(tmp_path, phase, is_kept):
    credentials, deadlines, times_to_live = new_credentials(), [], iter([5, 1000, -5])
    server_side, client_side = (tls.context_for(credentials, tmp_path, server) for server in (True, False))

    async def exchange():
        listener = socket.create_server(("127.0.0.1", 0))
        async with await listen(
            listener, server_side, lambda _, __, link, ___: link.send(None, next(times_to_live, 0))
        ):
            report = IDLE | {"phase": phase}
            client = CoordinatorClient("a", listener.getsockname(), client_side, report, list, deadlines.append)
            await asyncio.to_thread(eventually, lambda: len(deadlines) >= 3)
            await asyncio.to_thread(client.leave)

    asyncio.run(exchange())
    assert (deadlines[2] == deadlines[1]) == is_kept

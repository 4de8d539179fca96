"""wait_for, on things that change while it waits."""

import socket
import sys
import threading

import pytest

from clusterctl.node.modules.system.wait_for import wait_for
from clusterctl.node.modules.task import Failed, Task

TASK = Task(check=False, diff=False, environment={})


def test_it_sees_a_port_open_and_close():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        threading.Timer(0.2, server.listen).start()
        assert wait_for(TASK, port=port, sleep=0, timeout=20)["port"] == port
        with pytest.raises(Failed, match="to close"):
            wait_for(TASK, port=port, state="stopped", timeout=0)
        with pytest.raises(Failed, match="'hello' from"):
            wait_for(TASK, port=port, search_regex="hello", timeout=0)


def test_it_sees_text_arrive_in_a_file_that_is_not_there_yet(tmp_path):
    threading.Timer(0.2, (tmp_path / "log").write_bytes, [b"\xff\nready 7\n"]).start()
    result = wait_for(TASK, path=str(tmp_path / "log"), search_regex=r"^ready (\d)( x)?$", sleep=0, timeout=20)
    assert result["match_groups"] == ["7", None]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_port_is_drained_only_of_the_connections_that_count():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        asked = {"port": server.getsockname()[1], "state": "drained", "timeout": 0}
        with pytest.raises(Failed, match="to end"):
            wait_for(TASK, **asked)
        for more in ({"exclude_hosts": ["127.0.0.1"]}, {"active_connection_states": ["TIME_WAIT"]}):
            assert wait_for(TASK, **asked, **more)["state"] == "drained"

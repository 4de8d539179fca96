"""`exec` and `ssh`."""

import http.server
import signal
import socket
import subprocess
import threading
import urllib.request

import psutil
import pytest

from harness import eventually


def test_lines_stream_after_their_nodes_name_and_a_failure_is_named(ctl):
    done = ctl("exec", "--", "echo one; printf two; echo oh >&2; test $CLUSTERCTL_LAB_NODE = node1", status=1)
    assert sorted(done.stdout.splitlines()) == ["node1: one", "node1: two", "node2: one", "node2: two"]
    assert "node1: oh\n" in done.stderr and done.stderr.endswith("error: node2: exited with status 1\n")


def test_several_words_arrive_as_they_are_and_bytes_come_back(ctl):
    words = ["a b", "$HOME", "'", "*", "-l", ""]
    assert ctl("exec", "-l", "node1", "--", "printf", "%s|", *words).stdout == f"node1: {'|'.join(words)}|\n"
    assert ctl.json("exec", "no-such", "program", status=1)["nodes"]["node1"]["status"] == 127
    with ctl.start("exec", "-l", "node1", r"printf '\377\n'") as process:
        assert process.stdout.buffer.read() == b"node1: \xff\n"


def test_equal_output_folds_and_the_odd_node_stands_apart(ctl):
    assert ctl("exec", "--fold", "echo same").stdout == "--- node[1-2] (2 nodes)\nsame\n"
    output = ctl("exec", "--fold", "test $CLUSTERCTL_LAB_NODE = node1 || echo odd").stdout
    assert output == "--- node1: no output\n--- node2\nodd\n"


def test_the_fanout_limit(ctl, tmp_path):
    turn = f"mkdir {tmp_path}/turn && sleep 1 && rmdir {tmp_path}/turn"
    ctl("exec", "--fanout", 1, turn)
    ctl("exec", turn, status=1)


@pytest.mark.parametrize("ending", ["timeout", "interrupt", "closed pipe"])
def test_a_command_that_is_given_up_on_is_ended_with_its_children(ctl, ending):
    stubborn = "trap '' TERM PIPE; sleep 600 & echo $!; while sleep .1; do echo more; done"
    with ctl.start("exec", "-l", "node1", *(["--timeout", "1s"] if ending == "timeout" else []), stubborn) as process:
        child = psutil.Process(int(process.stdout.readline().split()[1]))
        if ending == "interrupt":
            process.send_signal(signal.SIGINT)
        elif ending == "closed pipe":
            process.stdout.close()
        output = process.stderr.read()
    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert process.returncode == {"timeout": 1, "interrupt": 130, "closed pipe": 141}[ending]
    assert ("after the timeout of 1 s" in output) == (ending == "timeout") and "Traceback" not in output


def test_a_shell_at_a_terminal(ctl):
    with ctl.at_a_terminal("ssh", "node2") as terminal:
        terminal.answer("", "echo on-$CLUSTERCTL_LAB_NODE $(stty size)")
        terminal.answer("on-node2 30 120", "exit 7")
        assert terminal.status() == 7


def test_a_command_takes_stdin_and_one_node(ctl):
    with ctl.start("ssh", "node1", "--", "wc", "-c", stdin=subprocess.PIPE) as process:
        assert process.communicate("x" * 300_000)[0].strip() == "300000"
    assert "is 2 nodes" in ctl("ssh", "all", status=2).stderr


def test_a_forwarded_port(ctl):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as board:
        threading.Thread(target=board.handle_request, daemon=True).start()
        assert "cannot listen on port" in ctl("ssh", "node1", "-N", "-L", board.server_port, status=1).stderr
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        with ctl.start("ssh", "node1", "-N", "-L", f"{port}:127.0.0.1:{board.server_port}") as process:
            try:
                assert f"localhost:{port} leads to" in process.stderr.readline()
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                assert direct.open(f"http://127.0.0.1:{port}/").status == 200
            finally:
                process.send_signal(signal.SIGINT)
    assert process.returncode == 130

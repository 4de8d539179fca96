import fcntl
import json
import os
import pty
import select
import signal
import struct
import termios

import psutil
import pyte

from harness import eventually


def flood_line(number):
    return f"{number} \\xff\\xc3(" if number % 7 == 0 else f"{number} é☃"


def test_a_flood_with_invalid_utf8_arrives_whole_and_in_order(ctl):
    followed = ctl("launch", ctl.job("flood.py", 100_000, procs_per_node=2), "--follow").stdout.split("\n")[:-1]
    assert len(followed) == 400_000
    for rank, node in enumerate(["node1", "node1", "node2", "node2"]):
        label = f"[{node} rank {rank}] "
        assert [line.removeprefix(label) for line in followed if line.startswith(label)] == [
            flood_line(number) for number in range(100_000)
        ]
    times = [record["time"] for record in ctl.records("job", "--grep", "00 ")]
    assert times == sorted(times)


def test_filters(ctl):
    run = ctl.launch("flood.py", 50, procs_per_node=2)
    ctl("wait", run)
    assert set(ctl.records(run)[0]) == {"node", "rank", "attempt", "time", "text"}
    assert {record["rank"] for record in ctl.records(run, "--rank", "0,2-3")} == {0, 2, 3}
    assert {record["rank"] for record in ctl.records(run, "--limit", "!node1")} == {2, 3}
    assert ctl.records(run, "--tail", 60) == ctl.records(run)[-60:]
    assert ctl.records(run, "--tail", 0) == []
    assert ctl.lines(run, "--rank", 3, "--grep", "^4[0-9] é", "--tail", 2) == [flood_line(47), flood_line(48)]
    assert len(ctl.records(run, "--since", "1h")) == len(ctl.records(run, "--since", "2020-01-01 10:00")) == 200
    assert ctl.records(run, "--since", "0s") == []
    assert "has no rank 9" in ctl("logs", run, "--rank", 9, status=2).stderr
    assert "not a regular expression" in ctl("logs", run, "--grep", "(", status=2).stderr


def test_logs_rotate_and_say_so(ctl, lab):
    run = ctl.launch("flood.py", 50_000, log_size="64KiB", nodes=1)
    ctl("wait", run)
    assert sum(path.stat().st_size for path in (lab.run_folder("node1", run) / "logs").iterdir()) < 66 * 1024
    lines = ctl.lines(run)
    assert (lines[0], lines[-1]) == (flood_line(0), flood_line(49_999))
    assert "rotated away" in ctl("logs", run).stderr


def test_following_survives_dropped_connections_with_no_line_lost_or_doubled(ctl, lab):
    run = ctl.launch("linger.py")
    follower = ctl.start("logs", run, "--follow", "--json")
    seen = []
    for _ in range(3):
        seen += [follower.stdout.readline() for _ in range(60)]
        for node in ("node1", "node2"):
            sshd = psutil.Process(json.loads((lab.folder / "nodes" / node / "sshd.json").read_text())["pid"])
            port = sshd.net_connections()[0].laddr.port
            for child in sshd.children(recursive=True):
                if any(connection.laddr.port == port for connection in child.net_connections()):
                    child.kill()
    for node in ("node1", "node2"):
        (lab.home(node) / "clusterctl" / run / "finish").touch()
    seen += follower.stdout.readlines()
    assert "out of reach" in follower.communicate()[1]
    assert follower.returncode == 0
    for rank in (0, 1):
        followed = [record["text"] for record in map(json.loads, seen) if record["rank"] == rank]
        assert followed == ["ready", *(f"count {number}" for number in range(len(followed) - 2)), "finished"]


def test_ctrl_c_leaves_the_run_going_and_says_so(ctl):
    run = ctl.launch("linger.py")
    follower = ctl.start("logs", "--follow")
    follower.stdout.readline()
    follower.send_signal(signal.SIGINT)
    assert f"{run} goes on without you" in follower.communicate()[1]
    assert follower.returncode == 130
    assert ctl.json("status")["state"] == "running"
    ctl("stop")


def test_a_closed_pipe_ends_the_command_quietly(ctl):
    run = ctl.launch("flood.py", 100_000)
    reader = ctl.start("logs", run, "--follow")
    reader.stdout.readline()
    reader.stdout.close()
    assert (reader.stderr.read(), reader.wait()) == ("", 141)


def follow_on_terminal(ctl):
    """The follower, its screen, and a function that gives the rows there now."""
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    follower = ctl.start("logs", "--follow", stdout=slave, stderr=slave, env={"TERM": "xterm"})
    screen = pyte.Screen(80, 24)
    feed = pyte.ByteStream(screen).feed

    def rows():
        while select.select([master], [], [], 0.05)[0]:
            feed(os.read(master, 65536))
        return [row.rstrip() for row in screen.display if row.strip()]

    return follower, screen, rows


def test_on_a_terminal_each_line_shows_once_while_the_run_is_live_and_a_warning_has_its_own(ctl, lab):
    run = ctl.launch("sh", "-c", "for step in 0 1 2 3 4; do echo step $step; sleep 0.5; done; sleep 600", nodes=1)
    follower, _, rows = follow_on_terminal(ctl)
    steps = [f"[node1 rank 0] step {step}" for step in range(5)]
    while (shown := rows()) != steps:
        assert shown == steps[: len(shown)]
    (lab.run_folder("node1", run) / "stop").touch()
    eventually(lambda: rows() and follower.poll() is not None)
    assert [row for row in rows() if not row.startswith(("warning: ", run))] == steps


def test_on_a_terminal_repeats_fold_and_bars_redraw_in_place(ctl, lab):
    run = ctl.launch("bars.py", procs_per_node=2)
    follower, screen, rows = follow_on_terminal(ctl)
    eventually(lambda: "[node1 rank 0] bar 50%" in rows())
    (lab.home("node1") / "clusterctl" / run / "finish").touch()
    eventually(lambda: rows() and follower.poll() is not None)
    assert sorted(rows()[:-1]) == [
        "[node1 rank 0] [bold]only[/bold] on 0",
        "[node1 rank 0] bar 100%",
        "[node1 rank 1] [bold]only[/bold] on 1",
        "[node2 rank 2] [bold]only[/bold] on 2",
        "[node2 rank 3] [bold]only[/bold] on 3",
        "[node[1-2] ranks 0-3] the same everywhere",
    ]
    assert screen.title == ""
    assert ctl.lines(run, "--grep", "bar") == ["bar 100%"]

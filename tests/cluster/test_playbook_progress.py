"""What a playbook shows while it runs and when it ends, and what Ctrl-C does to it."""

import os
import signal

import pytest

from harness import eventually


def write_play(ctl, tasks):
    return ctl.write("play.yml", [{"hosts": "all", "gather_facts": False, "tasks": tasks}])


def until(gate):
    return f"until [ -e {gate} ]; do sleep .05; done"


def test_equal_errors_fold_and_the_end_says_how_to_retry(ctl):
    tasks = [
        {"name": "Same", "shell": "echo no space >&2; exit 1", "ignore_errors": True},
        {"name": "Slow", "command": "sleep 1"},
        {"name": "Odd", "command": "test {{ inventory_hostname }} = node1", "changed_when": False},
    ]
    write_play(ctl, tasks)
    output = ctl("play", "play.yml", "-e", "a=1", status=1).stderr
    assert output.count("no space") == 1
    assert "Odd: node1 ok, node2 failed\n    node2 failed: play.yml:9: the command exited with status 1" in output
    assert output.partition("Slowest tasks:\n")[2].split()[1:3] == ["Slow", "play.yml:7"]
    assert output.endswith("To retry: clusterctl play play.yml -e a=1 --limit node2\n")


@pytest.mark.parametrize("detached", [{}, {"async": 60}])
def test_output_streams_while_the_task_runs(ctl, tmp_path, detached):
    tasks = [{"shell": "echo hunter2", "no_log": True}, {"shell": f"echo early; {until(tmp_path / 'go')}", **detached}]
    with ctl.start("play", write_play(ctl, tasks), "--stream", "--limit", "node1") as process:
        try:
            assert [process.stderr.readline() for _ in range(2)] == ["shell: node1 changed\n", "node1 | early\n"]
        finally:
            (tmp_path / "go").touch()
        process.communicate()
    assert process.returncode == 0


def test_a_terminal_shows_the_last_line_and_asks_for_a_pause(ctl, tmp_path):
    tasks = [
        {"name": "Build", "shell": f"printf 'one\\nstep 1\\rstep 2'; {until(tmp_path / 'go')}"},
        {"pause": {"prompt": "Token", "echo": False}, "register": "typed"},
        {"debug": {"msg": "{{ typed.user_input | length }} letters"}},
    ]
    with ctl.at_a_terminal("play", write_play(ctl, tasks)) as terminal:
        terminal.expect("node[1-2]  Build")
        terminal.expect("step 2")
        (tmp_path / "go").touch()
        terminal.answer("Token:", "hunter2")
        assert terminal.status() == 0
        shown = terminal.shown()
    assert "7 letters" in shown and "hunter2" not in shown and "step" not in shown


@pytest.mark.parametrize("where", [{}, {"delegate_to": "localhost"}], ids=["node", "controller"])
@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_kills_nothing_and_starts_nothing(ctl, tmp_path, where, presses):
    work = f"cd {tmp_path}; touch began; {until('go')}; echo more output; touch whole"
    tasks = [{"name": "Install", "shell": work, **where}, {"command": f"touch {tmp_path}/next"}]
    with ctl.start("play", write_play(ctl, tasks), "--limit", "node1", process_group=0) as process:
        try:
            eventually((tmp_path / "began").exists)
            os.killpg(process.pid, signal.SIGINT)
            assert "Stopping once 'Install' on node1 is done" in process.stderr.readline() + process.stderr.readline()
            if presses == 2:
                os.killpg(process.pid, signal.SIGINT)
                process.wait()
        finally:
            (tmp_path / "go").touch()
        output = process.stderr.read()
    eventually((tmp_path / "whole").exists)
    assert (process.returncode, (tmp_path / "next").exists()) == (130, False)
    assert ("Install: node1 changed" if presses == 1 else "Left running: 'Install' on node1") in output
    assert "To retry:" in output and "Traceback" not in output


def test_ctrl_c_does_not_sit_out_a_wait(ctl, tmp_path):
    task = {"command": f"touch {tmp_path}/tried", "until": False, "delay": 3000}
    with ctl.start("play", write_play(ctl, [task])) as process:
        eventually((tmp_path / "tried").exists)
        process.send_signal(signal.SIGINT)
        process.communicate()
    assert process.returncode == 130

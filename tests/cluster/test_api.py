"""The Python API, as docs/python.md shows it."""

import re
import subprocess
import sys
import textwrap

import pytest

from harness import REPOSITORY

MISHAPS = """
failed = cluster.launch("train.yaml", "--", "-x $y", variables={"program": "crash.py"})
assert failed.wait()["state"] == "failed"
endless = cluster.launch("train.yaml", variables={"program": "linger.py"})
assert next(endless.logs(follow=True, rank=0))["rank"] == 0
assert cluster.run("job") == endless == cluster.runs()[-1]
assert endless.stop(grace=0)["state"] == "stopped"
try:
    cluster.launch("nowhere.yaml")
except BadInput as error:
    print(error)
"""


def test_the_documented_example_runs_and_errors_are_raised(ctl):
    ctl.job("{{ program }}", "{{ steps }}", vars={"program": "learner.py", "steps": 1}).rename(ctl.cwd / "train.yaml")
    example = re.search(r"(?s)```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text())[1]
    script = f"from clusterctl.api import BadInput\n{example}{MISHAPS}"
    done = subprocess.run([sys.executable, "-c", script], cwd=ctl.cwd, env=ctl.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("['node1', 'node2']\nstep 1/20 ")
    assert "step 20/20" in done.stdout and "\nsucceeded\n" in done.stdout and "no job 'nowhere.yaml'" in done.stdout


PRELUDE = """
import asyncio, logging, os, pickle, signal, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from clusterctl.api import BadInput, Cluster, ClusterctlError

def job(line, **keys):
    return {"launcher": "node", "command": ["sh", "-c", line], **keys}

def logins():
    return [Path(log).read_text().count("Accepted publickey") for log in sys.argv[1:]]

def logins_since(before):
    return [now - then for now, then in zip(logins(), before)]

def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except ClusterctlError as error:
        return pickle.loads(pickle.dumps(error))
    raise AssertionError("nothing was raised")

def statuses(result):
    return [each["status"] for each in result["nodes"].values()]

cluster = Cluster()
"""


@pytest.fixture
def python(ctl, lab):
    """Runs a script, which has to print nothing, not even of an unclosed resource."""
    logs = sorted(lab.folder.rglob("console.log"))
    assert len(logs) == 2

    def run(script, **env):
        argv = [sys.executable, "-Wdefault::ResourceWarning", "-c", PRELUDE + textwrap.dedent(script), *logs]
        done = subprocess.run(argv, cwd=ctl.cwd, env=ctl.env | env, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stdout + done.stderr) == (0, ""), done.stderr

    return run


def test_twelve_runs_cost_one_login_a_node_and_no_process_and_nothing_is_left_behind(python):
    python("""
        with cluster, ThreadPoolExecutor(3) as pool:
            runs = list(pool.map(lambda n: cluster.launch(job(f"echo run {n}"), queue=True), range(12)))
            assert {run.wait()["state"] for run in runs} == {"succeeded"}

        def held():
            return threading.enumerate(), os.listdir("/dev/fd"), list(map(signal.getsignal, signal.valid_signals()))

        before, held_before, started = logins(), held(), []
        assert held_before[0] == [threading.main_thread()] and signal.getsignal(signal.SIGPROF) == signal.SIG_DFL
        sys.addaudithook(lambda event, _: event in ("subprocess.Popen", "os.fork") and started.append(event))
        with cluster:
            for n, run in enumerate(runs):
                assert run.status()["state"] == "succeeded"
                assert [line["text"] for line in run.logs()] == [f"run {n}"] * 2
            with ThreadPoolExecutor(4) as pool:
                assert [each["id"] for each in pool.map(lambda run: run.status(), runs)] == [run.id for run in runs]
        assert (logins_since(before), started) == ([1, 1], [])
        assert held() == held_before

        async def inside_a_loop():
            return Cluster().run(runs[0].id).status()["id"]

        assert asyncio.run(inside_a_loop()) == runs[0].id
        while threading.active_count() > 1:  # Nothing refers to that cluster any more.
            time.sleep(0.01)
        assert pickle.loads(pickle.dumps(runs[0])) == runs[0]
    """)


def test_a_connection_that_has_dropped_or_gone_silent_is_replaced(python):
    python("""
        run = cluster.launch(job("true"))
        assert run.wait()["state"] == "succeeded"
        from clusterctl.service import kept
        from clusterctl.ssh import pool

        for how in (signal.SIGKILL, signal.SIGSTOP):
            sshd = int(cluster.exec("echo $PPID", limit="node2")["nodes"]["node2"]["stdout"])
            before = logins()
            os.kill(sshd, how)
            if how == signal.SIGSTOP:
                kept.ANSWER_SECONDS = pool.ANSWER_SECONDS = 2
            try:
                assert run.status()["unreachable"] == [] and statuses(cluster.exec("true")) == [0, 0]
            finally:
                if how == signal.SIGSTOP:
                    os.kill(sshd, signal.SIGKILL)
            assert logins_since(before)[1] == 1

        # More at once than sshd allows on one connection.
        with ThreadPoolExecutor(12) as threads:
            meet = "touch here.%d; while [ $(ls here.* | wc -l) -lt 12 ]; do sleep 0.2; done"
            results = threads.map(lambda n: cluster.exec(meet % n, limit="node1"), range(12))
            assert list(map(statuses, results)) == [[0]] * 12
        assert statuses(cluster.exec("rm here.*", limit="node1")) == [0]

        if not (child := os.fork()):
            os._exit(run.status()["unreachable"] != [])
        assert os.waitpid(child, 0)[1] == 0 and run.status()["unreachable"] == []
    """)


def test_ctrl_c_and_close_end_a_call_and_leave_the_cluster_usable(ctl, lab, python):
    lab.admit(ctl, {"node1": {"slots": 1}, "node2": {"slots": 1}})
    python("""
        def interrupted(call, when):
            def press():
                while not when():
                    time.sleep(0.05)
                os.kill(os.getpid(), signal.SIGINT)

            threading.Thread(target=press, daemon=True).start()
            try:
                call()
            except KeyboardInterrupt:
                return True

        step = Path("step").absolute()
        slow = job("true", name="slow", procs_per_node=1, before=[{"run": ["sh", "-c", f"touch {step}; sleep 600"]}])
        assert interrupted(lambda: cluster.launch(slow), step.exists)
        assert cluster.run("slow").status()["state"] == "stopped"

        # Its agents had reserved every slot. They end with the call, though the connections stay.
        assert "missing" in str(refusal(cluster.launch, {"launcher": "direct", "command": ["./absent"]}))
        run = cluster.launch(job("echo up; sleep 600"))
        lines = run.logs(follow=True)
        assert next(lines)["text"] == "up"
        cluster.close()
        assert "was closed" in str(refusal(list, lines))
        assert run.status()["state"] == "running" and run.stop(grace="0s")["state"] == "stopped"
        unfinished = run.restart().logs(follow=True)  # Python has to exit in spite of it.
        next(unfinished), run.stop(grace=0)
    """)


def test_calls_work_after_the_main_thread_has_ended(ctl, python):
    python("""
        import atexit

        def sweep():
            threading.main_thread().join()
            run = cluster.launch(job("echo up; sleep 600"))
            threading.Thread(target=lambda: list(run.logs(follow=True)), daemon=True).start()
            threading.Thread(target=run.wait, daemon=True).start()

        atexit.register(lambda: Path("state").write_text(cluster.run().status()["state"]))
        threading.Thread(target=sweep).start()
    """)
    assert (ctl.cwd / "state").read_text() == "running"
    ctl("stop", "--grace", "0")


def test_a_job_from_a_dict_is_restarted_reported_and_fetched(python):
    python("""
        picky = job("echo {{ word }} >made; test {{ word }} = yes", outputs=["made"])
        run = cluster.launch(picky, variables={"word": "no"})
        assert run.wait()["state"] == "failed"
        assert run.restart(variables={"word": "yes"}).wait()["state"] == "succeeded"
        assert {Path(path).read_text().strip() for path in run.outputs("fetched")} == {"yes"}
        report = run.report()
        assert report["run"]["attempt"] == 2 and [each["attempt"] for each in report["failures"]] == [1]

        error = refusal(cluster.launch, job("true", before=[{"run": ["sh", "-c", "echo no disk; exit 3"]}]))
        assert type(error) is ClusterctlError and "no disk" in str(error)
        for call in (
            lambda: list(run.logs(rank="x")), lambda: list(run.logs(tail=-1)), lambda: list(run.logs(grep="(")),
            lambda: run.stop(grace=-1), lambda: run.restart(min_nodes=0), lambda: cluster.launch({"comand": "x"}),
            lambda: cluster.launch(job("true"), variables={"a b": 1}), lambda: cluster.exec(["ls", "-l"]), cluster.exec,
            lambda: cluster.nodes("node9"), Cluster("").nodes, lambda: cluster.play("none.yml"),
            lambda: cluster.push("none", "there"), lambda: cluster.bootstrap(variables={"clusterctl_nonsense": 1}),
        ):
            assert type(refusal(call)) is BadInput
    """)


def test_a_playbook_gets_new_logins_and_no_program_inherits_a_password(ctl, python):
    ctl.write("play.yml", "- hosts: all\n  hosts: all\n  gather_facts: false\n  tasks: [ping: {}]")
    hidden = "'hunter2' not in lookup('pipe', 'env') ~ lookup('env', 'CLUSTERCTL_BECOME_PASSWORD')"
    ctl.write("lookups.yml", [{"hosts": "all", "gather_facts": False, "tasks": [{"assert": {"that": hidden}}]}])
    ctl.write("here.yaml", {"nodes": [{"name": "here", "address": "localhost", "local": True}]})
    script = """
        before = logins()
        assert statuses(cluster.exec("true")) == [0, 0] and cluster.play("play.yml")["errors"] == {}
        assert statuses(cluster.exec("true")) == [0, 0] and logins_since(before) == [3, 3]

        inherited = Cluster("here.yaml").exec("env")["nodes"]["here"]["stdout"]
        assert "PATH=" in inherited and "hunter2" not in inherited
        assert Cluster("here.yaml").play("lookups.yml")["errors"] == {}
        assert os.environ["CLUSTERCTL_BECOME_PASSWORD"] == "hunter2"
    """
    python(script, CLUSTERCTL_BECOME_PASSWORD="hunter2")

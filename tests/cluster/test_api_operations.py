"""exec, push, play and bootstrap from Python. Each script runs as in a notebook: on a thread with an event loop."""

import json
import subprocess
import sys
import textwrap

NOTEBOOK = """
import asyncio, concurrent.futures, json, pathlib
from clusterctl.api import BadInput, Cluster

def refusal(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except BadInput as error:
        return str(error)

async def cell(cluster):
{body}

with Cluster() as cluster, concurrent.futures.ThreadPoolExecutor() as thread:
    pathlib.Path("result.json").write_text(json.dumps(thread.submit(asyncio.run, cell(cluster)).result()))
"""


def in_a_notebook(user, body):
    script = NOTEBOOK.format(body=textwrap.indent(textwrap.dedent(body), "    "))
    done = subprocess.run([sys.executable, "-c", script], cwd=user.cwd, env=user.env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    return json.loads((user.cwd / "result.json").read_text())


def playbook(user, *tasks):
    user.write("site.yml", [{"hosts": "all", "gather_facts": False, "tasks": list(tasks)}])


def test_exec_gives_what_the_command_prints(ctl):
    line = 'echo out; echo err >&2; [ "${HOME%node2*}" = "$HOME" ]'
    result, words, late, empty = in_a_notebook(
        ctl,
        f"""
        words, late = cluster.exec("echo", "$HOME a", limit="node1"), cluster.exec("sleep 60", timeout=0.2)
        return cluster.exec({line!r}), words, late, refusal(cluster.exec)
        """,
    )
    assert result == ctl.json("exec", "--", line, status=1)
    assert [each["status"] for each in result["nodes"].values()] == [0, 1]
    assert words == {"nodes": {"node1": {"status": 0, "stdout": "$HOME a\n", "stderr": "", "error": None}}}
    assert [each["status"] for each in late["nodes"].values()] == [124, 124]
    assert "no command" in empty


def test_push_goes_on_beside_a_node_that_fails(ctl, lab):
    ctl.write("data/a.txt", "content")
    (lab.home("node2") / "blocked").write_text("a file where a folder should be")
    result, scp_habit = in_a_notebook(
        ctl, 'return cluster.push(pathlib.Path("data"), "blocked/data"), refusal(cluster.push, "data", "node1:/x")'
    )
    assert (lab.home("node1") / "blocked/data/a.txt").read_text() == "content"
    assert result["nodes"]["node1"]["error"] is None and "blocked" in result["nodes"]["node2"]["error"]
    assert result.keys() == ctl.json("push", "data", "blocked/data", status=1).keys()
    assert "give only the path" in scp_habit


def test_play_says_why_a_node_failed_and_keeps_secrets(ctl):
    playbook(
        ctl,
        {"fail": None, "ignore_errors": True},
        {"name": "Open", "shell": "echo {{ reason }} >&2; exit 3", "when": "inventory_hostname == 'node1'"},
        {"name": "Secret", "shell": "echo sesame >&2; exit 3", "no_log": True},
    )
    result = in_a_notebook(ctl, 'return cluster.play("site.yml", variables={"reason": "full"})')
    assert result == ctl.json("play", "site.yml", "-e", "reason=full", status=1)
    assert result["errors"] == {
        "node1": "Open: the command exited with status 3\nfull",
        "node2": "Secret: the output is hidden by no_log",
    }


def test_warnings_of_a_task_and_of_a_launch_are_logged_as_warnings(ctl):
    playbook(ctl, {"pause": None})
    ctl.write("code/.env", "TOKEN=sesame")
    logged = in_a_notebook(
        ctl,
        """
        import logging.handlers
        logging.getLogger("clusterctl").addHandler(kept := logging.handlers.BufferingHandler(100))
        cluster.play("site.yml")
        cluster.launch({"launcher": "node", "sync": "code", "command": ["true"]}).wait()
        return [each.getMessage() for each in kept.buffer]
        """,
    )
    assert sum("pause did not wait" in each for each in logged) == 1 and any(".env" in each for each in logged)


def test_calls_share_a_login_until_a_playbook_may_have_changed_it(ctl):
    playbook(ctl, {"ping": None})
    first, second, after_play, after_bootstrap = in_a_notebook(
        ctl,
        """
        def login():
            return cluster.exec("echo $SSH_CONNECTION $PPID", limit="node1")["nodes"]["node1"]["stdout"]

        logins = [login(), login()]
        cluster.play("site.yml")
        logins.append(login())
        cluster.bootstrap(tags="hostfiles")
        return *logins, login()
        """,
    )
    assert first == second and len({first, after_play, after_bootstrap}) == 3


def test_bootstrap_becomes_the_default_for_all_but_play(ctl):
    playbook(ctl, {"ping": None})
    (ctl.cwd / "inventory.yaml").rename(ctl.cwd / "nodes.yaml")
    result, misspelt, nodes, unplayed = in_a_notebook(
        ctl,
        """
        with Cluster("nodes.yaml") as named:
            result = named.bootstrap(tags=["hostfiles"])
            misspelt = refusal(named.bootstrap, variables={"clusterctl_proxi": ""})
        return result, misspelt, len(cluster.nodes()), refusal(cluster.play, "site.yml")
        """,
    )
    assert not result["errors"] and list(result["nodes"]) == list(result["has"]) == ["node1", "node2"]
    assert "Did you mean 'clusterctl_proxy'?" in misspelt
    assert nodes == 2 and "a playbook runs only where it is told to" in unplayed

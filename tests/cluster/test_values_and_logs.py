"""What a real rank is given, and what of its output the nodes keep."""

import json
import sys

SPILL = """
import base64, json, os, sys, urllib.parse
token = os.environ["TOKEN"]
print(json.dumps(token), urllib.parse.quote(token), base64.b64encode(b"me:" + token.encode()), os.environ["SHORT"])
raise ValueError(repr(token))
"""

QUIET_AND_LOUD = """
import os, pathlib, time
def after(name):
    while not os.path.exists(name): time.sleep(0.01)
def flood():
    for number in range(20000): print("flood", number)
if os.environ["RANK"] == "1":
    after("begun"); print("my only line"); pathlib.Path("said").touch()
else:
    flood(); pathlib.Path("begun").touch(); after("said"); flood()
"""


def test_a_tilde_reaches_the_rank_as_its_nodes_home(ctl, lab):
    show = ["sh", "-c", 'echo "$1 $2 $CACHE"', "sh", "~/models/x", "--out=~/y"]
    run = ctl.launch(*show, env={"CACHE": "~/z"})
    ctl("wait", run)
    homes = map(lab.home, ("node1", "node2"))
    assert sorted(ctl.lines(run)) == [f"{home}/models/x --out={home}/y {home}/z" for home in homes]


def test_an_escaped_secret_is_in_no_record_archive_or_report(ctl, lab):
    job = ctl.job(sys.executable, "-c", SPILL, secrets=["TOKEN", "SHORT"], nodes=1)
    followed = ctl("launch", job, "--follow", env={"TOKEN": 'Zq7X"é\\/Zq7X', "SHORT": "k9z!"}, status=1)
    run = json.loads(ctl("status", "--json").stdout)["id"]
    assert ctl.lines(run)[0] == "\"***\" *** b'bWU6***' ***"
    ctl("logs", run, "--save", "--to", "archive")
    ctl("report", run, "--html", "report.html")
    files = [*lab.run_folder("node1", run).rglob("*"), *(ctl.cwd / "archive").rglob("*"), ctl.cwd / "report.html"]
    assert "ValueError: '***'" in followed.stderr
    assert not [path for path in files if path.is_file() and b"Zq7X" in path.read_bytes()]


def test_a_quiet_ranks_line_is_there_after_a_flood_and_in_the_archive(ctl):
    run = ctl.launch(sys.executable, "-c", QUIET_AND_LOUD, nodes=1, procs_per_node=2, log_size="64KiB")
    ctl("wait", run)
    ctl("logs", run, "--save", "--to", "archive")
    assert "rotated away" in ctl("logs", run).stderr
    assert ctl.lines(run, "--rank", 1) == ctl.lines("./archive", "--rank", 1, "--tail", 3) == ["my only line"]

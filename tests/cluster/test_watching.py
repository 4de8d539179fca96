"""`top`, `report`, and archives."""

import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from clusterctl.lab import tools
from harness import FIXTURES, User, eventually, with_gpus

MARKUP = "</pre><script>document.title='run'</script>"


@pytest.fixture(scope="module")
def mended(lab, tmp_path_factory):
    """A run that failed once and then succeeded."""
    ctl = lab.admit(User(tmp_path_factory.mktemp("mended")))
    run = ctl.launch("learner.py", 60, restarts=1, name="learn")
    ctl("wait", run)
    return ctl, run


def test_a_report_accounts_for_the_failure_and_the_steps_that_were_done_again(mended):
    ctl, run = mended
    report = ctl.json("report", run)
    assert [each["event"] for each in report["timeline"]] == [
        "launched", "synced", "started", "first step", "failure", "restarted", "first step", "succeeded",
    ]  # fmt: skip
    seconds = report["seconds"]
    assert sum(seconds.values()) == pytest.approx(report["run"]["ended"] - report["run"]["created"])
    assert 18 * 0.04 < seconds["redone"] < seconds["training"]
    assert report["goodput"] == pytest.approx(seconds["training"] / sum(seconds.values()))
    assert [(each["attempt"], each["step"]) for each in report["curve"]] == [
        *((1, step) for step in range(1, 40)),
        *((2, step) for step in range(21, 61)),
    ]
    assert [(each["attempt"], each["node"], each["rank"]) for each in report["failures"]] == [(1, "node1", 0)]
    assert all(0 < each["memory"]["peak"] <= 100 for each in report["resources"].values())
    shown = ctl("report", run).stdout
    assert MARKUP in shown and "[bold]" in shown and "\x1b" not in shown
    assert all(title in shown for title in ("goodput", "\nloss\n", "\ntokens/s\n", "redone", "node2"))


@pytest.mark.slow
def test_the_page_opens_in_a_browser_and_log_text_stays_text(mended, tmp_path):
    ctl, run = mended
    ctl("report", run, "--html", tmp_path / "report.html")
    browser = shutil.which("chromium") or tools.unpack("chromium", print) / "usr/lib/chromium/chromium"
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [
            "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
            "--disable-component-update", "--disable-sync", "--no-proxy-server", f"--user-data-dir={tmp_path}/profile",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", *["--no-sandbox"] * (os.geteuid() == 0),
        ]  # fmt: skip
        url = f"http://127.0.0.1:{server.server_port}/report.html"
        env = tools.tool_environment() | {"HOME": str(tmp_path)}
        # libpulse looks for a part of itself by an absolute path, which is wrong where it is only unpacked.
        parts = [str(folder) for root in tools.unpacked_roots() for folder in root.glob("usr/lib/*/pulseaudio")]
        env["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [env.get("LD_LIBRARY_PATH"), *parts]))
        done = subprocess.run([browser, *flags, "--dump-dom", url], capture_output=True, text=True, env=env)
        server.shutdown()
    assert f"<title>{run}</title>" in done.stdout, done.stderr
    assert "<script" not in done.stdout and "<img" not in done.stdout and "&lt;script&gt;" in done.stdout
    assert len(re.findall(r"<polyline[^>]*><title>attempt 2", done.stdout)) == 2
    assert set(asked) - {"/favicon.ico"} == {"/report.html"}


def test_an_archive_is_read_when_the_nodes_are_gone(mended, lab):
    ctl, run = mended
    logs, report = ctl("logs", run).stdout, ctl.json("report", run)
    ctl.write("mine/notes.txt", "")
    assert "something other" in ctl("logs", run, "--save", "--to", "mine", status=2).stderr
    ctl("logs", run, "--save")
    ctl("logs", run, "--save", "--to", "kept")
    lab("kill", "node1")
    try:
        assert ctl("logs", "learn").stdout == logs
        ctl("logs", run, "--save", status=1)  # It must not lose what it had of that node.
        ctl.launch("report.py", nodes="node2")
        lab("kill", "node2")
        assert ctl.json("report", "learn") == report
        assert ctl("logs", status=1).stdout == ctl("logs", run, "-i", "none.yaml", status=2).stdout == ""
    finally:
        lab("restore")
    (ctl.cwd / "kept").rename(moved := ctl.home / "moved")
    stranger = {"CLUSTERCTL_INVENTORY": "none.yaml", "XDG_DATA_HOME": str(ctl.home / "empty")}
    assert ctl("logs", moved, "--follow", env=stranger).stdout == logs
    assert ctl("logs", moved, "-l", "node1", "-n", "1", "--grep", "step 5", env=stranger).stdout.startswith(
        "[node1 rank 0] step 59/60"
    )
    (moved / "archive.json").write_text('{"format": 1, "spec": {"id": "x"}, "node_views": {"../a": 3}}')
    ctl("report", moved, status=2)


def test_an_archive_of_the_first_format_opens(user):
    archive = FIXTURES / "format-1/archive"
    assert user.json("report", archive)["failures"][0]["rank"] == 0
    assert "step 60/60" in user("logs", archive).stdout


def test_top_in_a_terminal_shows_devices_slots_and_progress_and_outlasts_a_hung_driver(ctl, lab):
    with with_gpus(lab, node1={}, node2={}):
        run = ctl.launch("learner.py", 100_000, nodes=1, procs_per_node=1, restarts=1)
        (lab.home("node2") / "gpus.json").write_text('{"hang": 60}')
        with ctl.at_a_terminal("top", "--every", "0.5s", size=(24, 80)) as terminal:
            node = rf"node1 +87% ▇▇ +50% +61C .* 0 \w+:{run}"
            progress = rf"{run} +running +\d+/100000 +1\.\d+k tok/s +\d+h\d+m +0\.\d+ +█"
            eventually(lambda: re.search(node, shown := terminal.shown()) and re.search(progress, shown))
            terminal.expect("nvidia-smi does not answer")
            terminal.answer("", "q")
            assert terminal.status() == 0
        seen = ctl.json("top", "--limit", "node1")
        assert seen["nodes"]["node1"]["holders"][0]["slots"] == [0]
        assert seen["runs"][0]["progress"]["unit"] == "tokens/s"
        ctl("stop", run)
    assert ctl.json("report", run)["resources"]["node1"]["accelerator"]["mean"] == 87

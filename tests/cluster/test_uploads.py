"""Checkpoints that are uploaded by s5cmd to rclone's S3 server, which keeps its objects as files."""

import hashlib
import json
import shutil
import socket
import subprocess
import sys

import pytest

import conda_forge
from harness import Lab, daemon_of, eventually, processes_of

KEYS = {"AWS_ACCESS_KEY_ID": "dummy-id", "AWS_SECRET_ACCESS_KEY": "dummy/hush+hush+hush"}
CLIENT_ENV = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}
QUICK = {"failure_timeout": "3s", "stop_grace": "1s", "nodes": 2, "secrets": list(KEYS), "env": CLIENT_ENV}
SIZE = 1_100_000


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("three"), "loopback", 3) as lab:
        yield lab


class S3:
    def __init__(self, folder):
        self.bucket = folder / "bucket"
        self.bucket.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.client = [str(conda_forge.program("s5cmd")), "--endpoint-url", f"http://127.0.0.1:{self.port}"]
        options = ["--config=", f"--addr=127.0.0.1:{self.port}", f"--auth-key={','.join(KEYS.values())}"]
        self.server = subprocess.Popen([conda_forge.program("rclone"), "serve", "s3", "-q", *options, folder])
        eventually(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def download(self, run, folder):
        subprocess.run([*self.client, "cp", f"s3://bucket/{run}/*", f"{folder}/"], env=KEYS | CLIENT_ENV, check=True)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    s3 = S3(tmp_path_factory.mktemp("s3"))
    yield s3
    s3.server.kill()
    s3.server.wait()


@pytest.fixture
def ctl(user, lab, tmp_path):
    user.orders = tmp_path / "orders"
    user.orders.mkdir()
    user.env |= KEYS
    yield lab.admit(user)
    for drained in lab.folder.glob("nodes/*/home/.local/state/clusterctl/drained.json"):
        drained.unlink()


class Uploading:
    """A run of shards.py, followed on a node's disk so that no controller is attached."""

    def __init__(self, ctl, lab, s3, hold, folder="ckpt", command=None, checkpoints=None, **keys):
        self.ctl, self.lab, self.s3 = ctl, lab, s3
        self.hold(hold)
        command = command or [*s3.client, "sync", "{{ checkpoint }}/", "s3://bucket/{{ run_id }}/"]
        upload = ["gated_upload.py", str(ctl.orders), "{{ node }}", *command]
        keys["checkpoints"] = {"path": str(folder), "upload": upload, **(checkpoints or {})}
        self.id = ctl.launch("shards.py", ctl.orders, "--size", SIZE, "--folder", folder, **QUICK | keys)

    def hold(self, step):
        (self.ctl.orders / "hold").write_text(str(step))

    def gate(self, node):
        return self.ctl.orders / f"gate-{node}"

    def calls(self):
        path = self.ctl.orders / "calls"
        return path.read_text().splitlines() if path.exists() else []

    def await_status(self, key, **wanted):
        def is_so():
            found = json.loads((self.lab.run_folder("node1", self.id) / "status.json").read_text())[key] or {}
            return wanted.items() <= found.items()

        eventually(is_so)

    def objects(self):
        top = self.s3.bucket / self.id
        return {str(path.relative_to(top)): path.read_bytes() for path in top.rglob("*") if path.is_file()}

    def stores(self):
        return list(self.lab.folder.glob(f"nodes/*/home/clusterctl/{self.id}/.clusterctl-vault-*"))

    def finish(self):
        (self.ctl.orders / "finish").touch()


def save_of(step, ranks=2):
    folder = f"global_step{step}"
    shards = {f"{folder}/rank{n}.pt": hashlib.shake_128(f"{step} {n}".encode()).digest(SIZE) for n in range(ranks)}
    return {**shards, f"{folder}/writers": str(ranks).encode(), "latest": folder.encode()}


def test_slow_uploads_skip_to_the_newest_and_the_run_ends_only_with_its_last_one_there(ctl, lab, s3, tmp_path):
    run = Uploading(ctl, lab, s3, hold=1)
    run.await_status("upload", uploaded="global_step1")
    assert run.objects() == save_of(1)

    run.gate("node2").touch()
    run.hold(2)
    eventually(lambda: (s3.bucket / run.id / "global_step2/rank0.pt").exists())
    run.hold(6)
    run.await_status("upload", pending="global_step6")
    assert run.objects()["latest"] == b"global_step1"
    assert "global_step1 (global_step6 is next)" in ctl("status", run.id).stdout
    held = lambda: {path.name for store in run.stores() for path in store.glob("*/*/*/global_step*")}  # noqa: E731
    eventually(lambda: held() == {"global_step2", "global_step5", "global_step6"})

    run.finish()
    run.await_status("upload", is_last_awaited=True)
    status = ctl.json("status", run.id)
    assert (status["state"], status["pending_upload"]) == ("running", "global_step6")
    run.gate("node2").unlink()
    status = ctl.json("wait", run.id)
    assert (status["uploaded_checkpoint"], status["pending_upload"], status["warnings"]) == ("global_step6", None, [])
    assert run.objects() == save_of(1) | save_of(2) | save_of(6)
    eventually(lambda: not run.stores() and not processes_of(run.id))

    s3.download(run.id, tmp_path / "downloaded")
    again = ctl.launch("shards.py", ctl.orders, "--size", SIZE, "--folder", tmp_path / "downloaded", nodes=2)
    ctl("wait", again)
    assert "attempt 1 starts at step 6" in ctl("logs", again).stdout


@pytest.mark.parametrize("whole", [0, 2])
def test_a_save_that_one_rank_is_still_writing_is_not_uploaded_even_by_stop(ctl, lab, s3, whole):
    run = Uploading(ctl, lab, s3, hold=whole)
    if whole:
        run.await_status("upload", uploaded=f"global_step{whole}")
    (ctl.orders / "stall-1").touch()
    run.hold(whole + 1)
    ctl.await_lines(run.id, "stalled", 1)
    # The other node has finished its part, and has already moved `latest` on.
    eventually(lambda: any(list(store.glob(f"parts/1_0_*/files/global_step{whole + 1}")) for store in run.stores()))
    status = ctl.json("stop", run.id)
    assert status["uploaded_checkpoint"] == (f"global_step{whole}" if whole else None)
    assert not [name for name in run.objects() if name.startswith(f"global_step{whole + 1}")]
    assert run.objects().get("latest") == (save_of(whole)["latest"] if whole else None)


def test_an_upload_that_a_lost_node_cut_short_is_made_by_the_next_attempt(ctl, lab, s3):
    run = Uploading(ctl, lab, s3, hold=1, restarts=1, spares=1)
    run.await_status("upload", uploaded="global_step1")
    for node in ("node2", "node3"):
        run.gate(node).touch()
    run.hold(2)
    eventually(lambda: "node2 global_step2" in run.calls())
    lab("kill", "node2")
    try:
        shutil.rmtree(lab.home("node2") / "clusterctl" / run.id)
        eventually(lambda: "node3 global_step2" in run.calls())
        status = ctl.json("status", run.id)
        assert (status["attempt"], status["uploaded_checkpoint"]) == (2, "global_step1")
        run.gate("node3").unlink()
        run.finish()
        assert ctl.json("wait", run.id)["uploaded_checkpoint"] == "global_step2"
        assert run.objects() == save_of(1) | save_of(2)
    finally:
        lab.restore_afresh()


def test_shared_storage_is_uploaded_once_and_stop_waits_for_it(ctl, lab, s3, tmp_path):
    (ctl.orders / "gate-node1").touch()
    run = Uploading(ctl, lab, s3, hold=3, folder=tmp_path / "it's {shared} $HOME")
    run.await_status("upload", pending="global_step3")
    with ctl.start("stop", run.id, "--json") as stop:
        run.await_status("upload", is_last_awaited=True)
        assert stop.poll() is None
        run.gate("node1").unlink()
        status = json.loads(stop.communicate()[0])
    assert (status["state"], status["uploaded_checkpoint"]) == ("stopped", "global_step3")
    assert save_of(3).items() <= run.objects().items()
    assert {call.split()[0] for call in run.calls()} == {"node1"}
    assert not processes_of(run.id)


def test_a_failing_upload_warns_hides_secrets_and_keeps_the_store(ctl, lab, s3):
    script = 'echo "key $AWS_SECRET_ACCESS_KEY"; AWS_SECRET_ACCESS_KEY=wrong exec "$@"'
    copying = ["--retry-count=0", "cp", "{{ checkpoint }}/", "s3://bucket/{{ run_id }}/"]
    command = ["/bin/sh", "-c", script, "sh", *s3.client, *copying]
    run = Uploading(ctl, lab, s3, hold=2, command=command, nodes=1)
    run.await_status("upload", pending="global_step2")
    [warning] = eventually(lambda: [w for w in ctl.json("status", run.id)["warnings"] if "global_step2" in w])
    assert "could not be uploaded: the command exited with 1" in warning and "403" in warning
    run.finish()
    ended = ctl("wait", run.id)
    assert "its last checkpoint, global_step2, was not uploaded" in " ".join(ended.stderr.split())
    eventually(lambda: not processes_of(run.id))
    assert run.stores() and not run.objects()
    assert "key ***" in (lab.run_folder("node1", run.id) / "upload.json").read_text()
    assert not [path for path in lab.home("node1").rglob("*") if path.is_file() and b"hush+hush" in path.read_bytes()]
    ctl("clean", "--yes")
    assert run.stores()
    ctl("clean", run.id, "--yes")
    assert not run.stores()


def test_a_hung_command_is_ended_with_all_that_it_started(ctl, lab, s3):
    command = ["/bin/sh", "-c", "trap '' TERM; setsid sleep 600 & sleep 600", "{{ checkpoint }}"]
    run = Uploading(ctl, lab, s3, hold=1, command=command, checkpoints={"upload_timeout": "2s"}, nodes=1, restarts=1)
    sleepers = lambda: {each for each in processes_of(run.id) if each.info["cmdline"][:1] == ["sleep"]}  # noqa: E731
    first = eventually(lambda: len(found := sleepers()) == 2 and found)
    eventually(lambda: "ended after 2 s" in str(ctl.json("status", run.id)["warnings"]))
    assert not first & sleepers()
    second = eventually(sleepers)
    daemon_of(lab, "node1", run.id, "supervisor").kill()
    run.await_status("run", attempt=2, state="running")
    eventually(lambda: sleepers() - second)
    assert not second & sleepers()
    status = ctl.json("stop", run.id, "--grace", "0")
    assert "its last checkpoint, global_step1, was not uploaded" in status["warnings"][0]
    assert not processes_of(run.id)


def test_a_command_that_keeps_reading_may_take_longer_than_the_timeout(ctl, lab, s3):
    reader = "import time\nfor _ in range(40): open('/dev/zero', 'rb').read(100_000); time.sleep(0.1)"
    command = [sys.executable, "-c", reader, "{{ checkpoint }}"]
    run = Uploading(ctl, lab, s3, hold=1, command=command, checkpoints={"upload_timeout": "2s"}, nodes=1, spares=1)
    run.await_status("upload", uploaded="global_step1")
    ctl("stop", run.id, "--grace", "0")


def test_a_command_that_cannot_work_is_refused_at_the_launch(ctl):
    def refusal(upload):
        job = ctl.job("shards.py", ctl.orders, checkpoints={"path": "ckpt", "upload": upload})
        return " ".join(ctl("launch", job, status=None).stderr.split())

    assert "no-such-client, which is to upload the checkpoints" in refusal(["no-such-client", "{{ checkpoint }}"])
    assert "does not use {{ checkpoint }}" in refusal(["cp", "-r", "ckpt", "elsewhere"])

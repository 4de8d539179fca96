"""push and pull through real sshds. Loopback nodes have homes of their own, and share every absolute path."""

import hashlib
import json
import os
import signal
import stat

import psutil
import pytest

from clusterctl.node.network import PORTS
from harness import Lab, eventually, living

MIB = 1024 * 1024
NODES = ("node1", "node2", "node3")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("loopback"), "loopback", len(NODES)) as lab:
        yield lab


def picture(root):
    def look(path):
        status = path.lstat()
        content = os.readlink(path) if path.is_symlink() else path.is_file() and hash(path.read_bytes())
        return stat.filemode(status.st_mode), status.st_mtime_ns, content

    return {str(path.relative_to(root)): look(path) for path in (root, *root.rglob("*"))}


def random_file(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.urandom(size))
    return path


def make_tree(root):
    random_file(root / "deep/er/large", 5 * MIB + 1)
    for number in range(1100):
        random_file(root / f"many/{number}", number % 7)
    random_file(root / os.fsdecode(b"-odd $(name)\n\xff"), 3).chmod(0o751)
    random_file(root / "sealed/note", 3).chmod(0o400)
    (root / "sealed").chmod(0o555)
    (root / "empty").mkdir(0o700)
    (root / "link").symlink_to("deep")
    (root / "dangling").symlink_to("/nowhere")
    return root


def received(report):
    return [node["bytes"] for node in report["nodes"].values()]


def listeners(lab):
    agents = [each for each in living() if (each.info["cwd"] or "").startswith(str(lab.folder))]
    pids = {each.pid for each in agents}
    sockets = psutil.net_connections("tcp")
    return [each for each in sockets if each.pid in pids and each.status == "LISTEN" and each.laddr.port in PORTS]


def stopped_half_way(ctl, folder, *arguments):
    """Frozen once more than the first blocks of a large file have arrived in `folder`."""
    process = ctl.start(*arguments)
    while not any(path.stat().st_blocks * 512 > 12 * MIB for path in folder.glob(".clusterctl-*.partial")):
        assert process.poll() is None, process.communicate()
    process.send_signal(signal.SIGSTOP)
    return process


def test_a_tree_arrives_as_it_is_and_then_only_what_differs_travels(ctl, lab):
    source = make_tree(ctl.cwd / "tree")
    preview = ctl("push", "tree", "~/sets/tree", "--dry-run").stdout
    assert "node[1-3]: deep/er/large" in preview
    assert not (lab.home("node1") / "sets").exists()
    ctl("push", "tree", "~/sets/tree")
    assert [picture(lab.home(node) / "sets/tree") for node in NODES] == [picture(source)] * 3
    assert "nothing to change" in ctl("push", "tree", "sets/tree").stdout

    theirs = random_file(lab.home("node1") / "sets/tree/theirs", 1)
    os.utime(source / "many/6", (1, 1))
    (source / "many/5").chmod(0o600)
    with (source / "deep/er/large").open("ab") as large:
        large.write(b"more")
    assert received(ctl.json("push", "tree", "~/sets/tree", "--dry-run")) == [MIB + 5] * 3
    assert received(ctl.json("push", "tree", "~/sets/tree")) == [MIB + 5] * 3
    assert picture(lab.home("node3") / "sets/tree") == picture(source)
    assert theirs.exists()

    damaged = lab.home("node2") / "sets/tree/many/4"
    damaged.write_bytes(b"rot!")
    os.utime(damaged, ns=(0, (source / "many/4").stat().st_mtime_ns))
    assert received(ctl.json("push", "tree", "~/sets/tree", "--checksum")) == [0, 4, 0]

    ctl("pull", "~/sets/tree", "back", "--limit", "node[2-3]")
    assert [picture(ctl.cwd / "back" / node / "tree") for node in NODES[1:]] == [picture(source)] * 2
    assert received(ctl.json("pull", "~/sets/tree", "back", "--limit", "node2")) == [0]


def test_excluded_and_special_files_stay(ctl, lab):
    for name in ("a.py", "a.tmp", "keep.tmp", "logs/x", "sub/logs"):
        ctl.write(f"code/{name}", name)
    os.mkfifo(ctl.cwd / "code/pipe")
    output = ctl("push", "code", "~/", "--exclude", "*.tmp", "--exclude", "!keep.tmp", "--exclude", "logs/").stderr
    assert "left out pipe" in output
    assert sorted(picture(lab.home("node1") / "code")) == [".", "a.py", "keep.tmp", "sub", "sub/logs"]
    ctl("pull", "code/", "back", "--exclude", "sub")
    assert sorted(os.listdir(ctl.cwd / "back/node2")) == ["a.py", "keep.tmp"]


def test_a_large_push_leaves_once_resumes_and_stops_listening(ctl, lab):
    source = random_file(ctl.cwd / "model", 128 * MIB)
    old = random_file(lab.home("node1") / "resumed/model", 10).read_bytes()
    process = stopped_half_way(ctl, lab.home("node1") / "resumed", "push", "model", "resumed/")
    eventually(lambda: listeners(lab))
    process.kill()
    process.communicate()
    eventually(lambda: not listeners(lab), seconds=10)
    assert (lab.home("node1") / "resumed/model").read_bytes() == old
    report = ctl.json("push", "model", "resumed/")
    assert report["nodes"]["node1"]["bytes"] <= 116 * MIB
    assert report["bytes_sent"] <= 124 * MIB < sum(received(report))
    for node in NODES:
        assert list(picture(lab.home(node) / "resumed").values())[1:] == [picture(source)["."]]

    process = stopped_half_way(ctl, ctl.cwd / "back/node1", "pull", "resumed/model", "back", "-l", "node1")
    process.kill()
    process.communicate()
    assert 0 < received(ctl.json("pull", "resumed/model", "back", "-l", "node1"))[0] <= 116 * MIB
    assert picture(ctl.cwd / "back/node1/model") == picture(source)


def test_a_source_that_changes_is_noticed_and_the_rest_arrives(ctl, lab):
    growing = random_file(ctl.cwd / "live/growing", 128 * MIB)
    ctl.write("live/still", "still")
    process = stopped_half_way(ctl, lab.home("node1") / "live", "push", "live", "live", "-l", "node1")
    with growing.open("r+b") as file:
        file.write(b"other")
    process.send_signal(signal.SIGCONT)
    assert "growing changed while it was being sent" in process.communicate()[1]
    assert process.returncode == 1
    assert os.listdir(lab.home("node1") / "live") == ["still"]


def test_a_node_that_dies_stops_nobody(ctl, lab):
    source = random_file(ctl.cwd / "data", 64 * MIB)
    process = stopped_half_way(ctl, lab.home("node1") / "dying", "push", "data", "dying/", "--json")
    lab("kill", "node1")
    try:
        process.send_signal(signal.SIGCONT)
        nodes = json.loads(process.communicate()[0])["nodes"]
    finally:
        lab("restore")
    assert (process.returncode, [bool(node["error"]) for node in nodes.values()]) == (1, [True, False, False])
    assert [picture(lab.home(node) / "dying/data") for node in NODES[1:]] == [picture(source)] * 2


def test_shared_storage_is_written_once_even_inside_the_source(ctl):
    random_file(ctl.cwd / "shared/data", 3 * MIB)
    report = ctl.json("push", "shared", ctl.cwd / "shared/copy")
    assert sorted(received(report)) == [0, 0, 3 * MIB]
    assert sum(node["written_by"] in NODES for node in report["nodes"].values()) == 2
    assert sorted(picture(ctl.cwd / "shared")) == [".", "copy", "copy/data", "data"]
    assert "shared storage" in ctl("push", "shared/data", ctl.cwd / "single").stdout
    output = ctl("pull", ctl.cwd / "shared", "shared/back", "-l", "node1").stderr
    assert f"left out {ctl.cwd}/shared/back," in output
    assert sorted(os.listdir(ctl.cwd / "shared/back/node1/shared")) == ["copy", "data"]


def test_another_node_takes_over_when_the_writer_on_shared_storage_dies(ctl, lab):
    source, shared = random_file(ctl.cwd / "data", 64 * MIB), ctl.cwd / "shared"
    process = stopped_half_way(ctl, shared, "push", "data", f"{shared}/", "--json")
    try:
        agents = [(node, each) for node in NODES for each in living() if each.info["cwd"] == str(lab.home(node))]
        [writer] = {node for node, each in agents if any(file.path.endswith(".partial") for file in each.open_files())}
        lab("kill", writer)
    finally:
        process.send_signal(signal.SIGCONT)
        printed = process.communicate()[0]
        lab("restore")
    nodes = json.loads(printed)["nodes"]
    assert (process.returncode, [name for name, node in nodes.items() if node["error"]]) == (1, [writer])
    assert 0 < sum(node["bytes"] for name, node in nodes.items() if name != writer) < 64 * MIB
    assert list(picture(shared).values())[1:] == [picture(source)["."]]


def test_what_is_in_the_way_stays_and_a_pulled_link_is_never_followed(ctl, lab, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    theirs = lab.home("node1") / "turn"
    theirs.mkdir()
    (theirs / "coat").symlink_to(outside)
    (theirs / "file").symlink_to(outside / "file")
    ctl("pull", "turn", "back", "-l", "node1", "--keep-links")
    for link in theirs.iterdir():
        link.unlink()
    random_file(theirs / "coat/payload", 1)
    random_file(theirs / "file", 1)
    output = ctl("pull", "turn", "back", "-l", "node1", status=1).stderr
    assert "coat is a link, where the source has a folder" in output
    assert not os.listdir(outside)
    assert not (ctl.cwd / "back/node1/turn/file").is_symlink()

    ctl.write("turn/coat", "a file")
    assert "node1: " in ctl("push", "turn", "turn", status=1).stderr
    assert (theirs / "coat/payload").exists()
    assert (lab.home("node2") / "turn/coat").read_text() == "a file"


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (("push", "absent", "x"), 2, "absent does not exist"),
        (("push", "/dev/null", "x"), 2, "neither a file nor a folder"),
        (("push", "inventory.yaml", ""), 2, "it is empty"),
        (("push", ".", "x", "--exclude", "!"), 2, "is not a pattern"),
        (("pull", "x", "inventory.yaml"), 2, "is not a folder"),
        (("pull", "absent", "back", "-l", "node1"), 1, "absent does not exist"),
    ],
)
def test_bad_input(ctl, arguments, status, expected):
    assert expected in ctl(*arguments, status=status).stderr
    assert os.listdir(ctl.cwd) == ["inventory.yaml"]


def test_habits_from_scp_and_the_shell_and_a_file_of_no_stated_size(ctl):
    assert "--limit" in ctl("push", "inventory.yaml", "node2:/tmp/a", status=2).stderr
    assert "not expanded" in ctl("push", "inventory.yaml", "$HOME/a", status=2).stderr
    assert "not expanded" in ctl("pull", "sets/*", "out", status=1).stderr
    assert "made up as it is read" in ctl("pull", "/proc/cpuinfo", "out", status=1).stderr


def test_large_code_spreads_at_a_launch(ctl, lab):
    weights = random_file(ctl.cwd / "code/weights", 12 * MIB)
    launched = ctl("launch", ctl.job("true"), "--json")
    assert "The nodes passed" in launched.stderr
    run = json.loads(launched.stdout)["id"]
    for node in NODES:
        assert (lab.home(node) / "clusterctl" / run / "weights").read_bytes() == weights.read_bytes()
    ctl("wait", run)


@pytest.mark.root
@pytest.mark.slow
def test_root_a_full_disk_and_a_firewall(user, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("light"), "light", 2) as lab:
        ctl = lab.admit(user)
        lab.ssh("node1", "sudo mount -t tmpfs -o size=6m,mode=755 small /srv && echo old | sudo tee /srv/data")
        source = random_file(ctl.cwd / "data", 20 * MIB)
        source.chmod(0o600)
        assert "--become" in ctl("push", "data", "/srv", status=1).stderr
        output = ctl("push", "data", "/srv", "--become", status=1).stderr
        assert "node1: /srv/data: No space left on device" in output
        assert lab.ssh("node1", "ls -A /srv; cat /srv/data") == "data\nold\n"
        ctl("pull", "/srv/data", "back", "-l", "node2", status=1)
        ctl("pull", "/srv/data", "back", "-l", "node2", "--become")
        assert picture(ctl.cwd / "back/node2/data") == picture(source)
        assert "quote it" in ctl("push", "data", ctl.home / "data", status=1).stderr

        lab.ssh("node2", "sudo ip route add prohibit 10.77.0.1/32")
        assert "warning: node2 could not reach node1" in ctl("push", "data", "walled").stderr
        assert lab.ssh("node2", "sha256sum walled").split()[0] == hashlib.sha256(source.read_bytes()).hexdigest()

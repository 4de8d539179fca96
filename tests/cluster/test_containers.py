"""Jobs in real Docker and podman, on machines that start with nothing but sshd. No image comes from outside the lab."""

import hashlib
import json
import lzma
import re
import shutil
import subprocess
import sysconfig
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness import REPOSITORY, Lab, User, eventually, processes_of

pytestmark = [pytest.mark.root, pytest.mark.slow]

NODES = ("node1", "node2")
# It has only the links into /usr, and borrows the node's. So it is copied, saved and loaded in no time.
TINY = "localhost/tiny:1"
BORROWED = ["/usr:/usr:ro"]
# Enough of a node's root for Python and sshd.
BASE = "localhost/base:1"
BASE_FILES = "bin sbin lib* usr etc/passwd etc/group etc/shadow etc/ssh/ssh_config --no-recursion tmp root"
UNNEEDED = "usr/share usr/lib/systemd usr/lib/udev usr/lib/apt */gconv */perl* */systemd */libapt* */libgnutls*"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("containers"), "machine", 2) as lab:
        owner = lab.admit(User(tmp_path_factory.mktemp("owner")))
        lab.without_engine = owner("launch", owner.job("report.py", container=TINY), status=1).stderr
        asked = f"clusterctl_ssh_container_image={BASE}"
        lab.checked = owner("bootstrap", "--check", "--tags=ssh_container", "-e", asked).stderr
        excluded = " ".join(f"'--exclude={each}'" for each in UNNEEDED.split())
        lab.ssh("node1", f"cd / && sudo tar -cf /tmp/base.tar {excluded} {BASE_FILES}")
        owner("bootstrap", "--tags", "docker", "-e", "clusterctl_docker=true")
        lab.ssh("node1", f"docker import /tmp/base.tar {BASE}")
        for node in NODES:
            files = "--mtime=@0 bin sbin lib* --no-recursion tmp"
            lab.ssh(node, f"cd / && tar -c {files} | docker import - {TINY}")
        yield lab


def tiny(**keys):
    return {"image": TINY, "pull": "never", "mounts": BORROWED} | keys


def containers_on(lab, engine="docker"):
    return [line for node in NODES for line in lab.ssh(node, f"{engine} ps -aq --filter label=clusterctl.run").split()]


def leftovers(lab):
    return "".join(lab.ssh(node, "find ~ -name 'clusterctl-image-*'") for node in NODES)


def run_to_end(ctl, *command, status=0, **keys):
    return ctl("launch", ctl.job(*command, **keys), "--follow", status=status)


def derive(lab, node, name, mark):
    """TINY with a variable, by which a job can tell which image it got."""
    lab.ssh(node, ["docker", "build", "-q", "-t", name, "-"], stdin=f"FROM {TINY}\nENV MARK={mark}\n")


def marks(done):
    return re.findall(r"mark=(\S+)", done.stdout)


SHOW_MARK = ("sh", "-c", "echo mark=$MARK")


def test_a_node_without_an_engine_says_how_to_get_one(lab):
    assert "node[1-2]: has no docker or podman" in lab.without_engine
    assert "clusterctl_docker=true" in lab.without_engine
    assert "The SSH container needs an engine" in lab.checked


def test_an_all_reduce_in_containers_from_an_image_that_is_built_once(ctl, lab):
    # torch is this machine's, and mounted: to build it in would take minutes.
    packages = Path(sysconfig.get_path("purelib"))
    unused = [
        f"--exclude={name}" for name in ("__pycache__", "/include", "/test", "*.a", "/bin/test_*", "/bin/protoc*")
    ]
    ctl("push", packages / "torch", "packages/", *unused)
    for name in ("torchgen", "typing_extensions.py"):
        ctl("push", packages / name, "packages/")
    shutil.copytree(REPOSITORY / "jobs/hello", ctl.cwd / "hello")
    ctl.write("image/Dockerfile", "ARG BASE\nFROM $BASE\nCOPY greeting /greeting\nENV PYTHONPATH=/packages\n")
    ctl.write("image/greeting", "first")
    container = {"dockerfile": "image", "build_args": {"BASE": BASE}, "mounts": ["~/packages:/packages:ro"]}
    job = ctl.write("job.yaml", {"name": "job", "sync": "hello", "command": ["hello.py"], "container": container})

    first = ctl("launch", job, "--follow")
    assert "Building" in first.stderr and "COPY greeting" in first.stderr and "to each other" in first.stderr
    output = {(record["rank"], record["node"], record["text"]) for record in ctl.records("job")}
    for rank, node in enumerate(NODES):
        assert {
            (rank, node, f"Hello from rank {rank} of 2, on {node} (cpu)"),
            (rank, node, "The sum of 1 to 2 is 3"),
        } <= output
    assert not containers_on(lab) and not leftovers(lab)

    again = run_to_end(ctl, "true", container=container)
    assert "Building" not in again.stderr and "Sending" not in again.stderr
    ctl.write("image/greeting", "second")
    assert run_to_end(ctl, "cat", "/greeting", container=container, nodes=1).stdout.count("second") == 1


def test_a_failing_build_shows_its_output(ctl, lab):
    ctl.write("image/Dockerfile", f"FROM {BASE}\nRUN echo the compiler is $((6 * 7)) years old; exit 3\n")
    output = run_to_end(ctl, "true", container={"dockerfile": "image"}, status=1).stderr
    assert "node1: the build failed" in output and "the compiler is 42 years old" in output
    assert not leftovers(lab)


def test_a_failing_rank_is_named_and_no_container_stays(ctl, lab):
    run = ctl.launch("crash.py", 1, "exception", "/dev/shm/crashed", container=tiny(), procs_per_node=2)
    ctl("wait", run, status=1)
    cause = ctl.json("status", run)["cause"]
    assert (cause["node"], cause["rank"]) == ("node1", 1) and "the data is upside down" in cause["message"]
    assert not containers_on(lab)


def test_steps_secrets_mounts_and_files(ctl, lab):
    odd = 'a,b "c":d=$e'
    for node in NODES:
        lab.ssh(node, ["sh", "-c", 'mkdir -p "$1" && echo mounted > "$1/file"', "sh", odd])
    mounts = [*BORROWED, {"source": f"~/{odd}", "target": f"/{odd}", "read_only": True}]
    step = 'ls /.dockerenv; cat "$1/file"; touch "$1/new" || echo read-only; pwd; mkdir made; touch made/file ~/cached'
    job = ctl.job(
        "secret.py",
        container=tiny(mounts=mounts, workdir="/code"),
        secrets=["TOKEN"],
        before=[["sh", "-c", step, "sh", f"/{odd}"]],
    )
    run = ctl.json("launch", job, env={"TOKEN": "hunter2-token"})["id"]
    ctl.await_lines(run, hashlib.sha256(b"hunter2-token").hexdigest(), 2)
    logged = [record["text"] for record in ctl.records(run)]
    assert [logged.count(line) for line in ("/.dockerenv", "mounted", "read-only", "/code")] == [2] * 4
    inspected = lab.ssh("node2", "docker inspect $(docker ps -q --filter label=clusterctl.run); ps -efww")
    assert run in inspected and "hunter2" not in inspected + str(logged)
    assert lab.ssh("node2", f"stat -c %U clusterctl/{run}/made/file clusterctl/container-home/cached") == "lab\nlab\n"

    ctl("stop", run)
    assert not containers_on(lab) and not processes_of(run)
    ctl("clean", run, "--yes")
    assert run not in lab.ssh("node2", "ls clusterctl")


def test_what_root_wrote_in_a_container_can_be_cleaned(ctl, lab):
    run = ctl.launch("sh", "-c", "id -u; mkdir -m 700 made; touch made/file", container=tiny(user="root"))
    ctl("wait", run)
    assert ctl.lines(run) == ["0", "0"]
    ctl("clean", run, "--yes")
    assert run not in lab.ssh("node1", "ls clusterctl")


def test_root_in_a_container_uploads_every_nodes_part_from_a_private_folder(ctl, lab):
    outputs = {"paths": ["model"], "upload": ["ls", "{{ output }}"]}
    container = tiny(user="root", workdir="/code")
    done = run_to_end(ctl, "sh", "-c", "mkdir model; touch model/shard-$RANK", container=container, outputs=outputs)
    assert "[node1 after] shard-0\n[node1 after] shard-1\n" in done.stdout
    assert lab.ssh("node2", f"stat -c %a clusterctl/{ctl.json('status')['id']}") == "700\n"


def test_no_container_outlives_a_killed_supervisor(ctl, lab):
    run = ctl.launch("linger.py", "stubborn", "daemon", container=tiny(), stop_grace="1s")
    ctl.await_lines(run, "ready", 2)
    assert len(containers_on(lab)) == 2
    lab.ssh("node2", f"kill -9 $(cat .local/state/clusterctl/runs/{run}/supervisor.lock)")
    eventually(lambda: not lab.ssh("node2", "docker ps -aq --filter label=clusterctl.run"), 20)
    ctl("stop", run, status=None)
    assert not containers_on(lab) and not processes_of(run)


def test_mistakes_are_refused_before_a_rank_starts(ctl, lab):
    def refusal(**keys):
        return run_to_end(ctl, "true", container=tiny(**keys), status=1).stderr

    assert "node[1-2]: cannot mount /nowhere, which does not exist" in refusal(mounts=[*BORROWED, "/nowhere"])
    assert "node[1-2]: has no image localhost/absent" in refusal(image="localhost/absent")
    assert re.search("the container does not start: .*/bin/sh", refusal(mounts=[]))
    lab.ssh("node2", "sudo gpasswd -d lab docker")
    try:
        assert re.search("node2: lab is not allowed to use docker\n.*usermod -aG docker lab", refusal())
    finally:
        lab.ssh("node2", "sudo gpasswd -a lab docker")
    lab.ssh("node1", "docker build -q -t localhost/large -", stdin=f"FROM {BASE}\nENV A=1\n")
    lab.ssh("node1", "mkdir -p small && sudo mount -t tmpfs -o size=1m,mode=777 tmpfs small")
    assert re.search(
        "node1: the image needs .* which has 1 MiB free", refusal(image="localhost/large", scratch="small")
    )


def test_the_odd_node_is_named_where_one_name_is_two_images(ctl, lab):
    for node in NODES:
        derive(lab, node, "localhost/split", node)
    ids = [lab.ssh(node, "docker images -q localhost/split").strip() for node in NODES]
    output = run_to_end(ctl, "true", container=tiny(image="localhost/split"), status=1).stderr
    assert f"node2: localhost/split is {ids[1]} here, and {ids[0]} on node1" in output

    lab.ssh("node2", "docker rmi localhost/split")
    assert marks(run_to_end(ctl, *SHOW_MARK, container=tiny(image="localhost/split"))) == ["node1"] * 2


def saved(lab, mark):
    """An image that no node holds any more."""
    derive(lab, "node1", "localhost/saved", mark)
    argv = [
        "ssh",
        "-F",
        lab.folder / "ssh_config",
        "node1",
        "docker save localhost/saved && docker rmi localhost/saved >&2",
    ]
    return subprocess.run(argv, capture_output=True, check=True).stdout


def from_tarball(location, content, algorithm="sha256"):
    checksum = f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"
    return {"tarball": location, "checksum": checksum, "mounts": BORROWED}


def test_a_zipped_tarball_on_this_machine_loads_only_with_its_checksum(ctl, lab):
    with zipfile.ZipFile(ctl.cwd / "image.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("README", "A small file beside it.")
        archive.writestr("image-with-no-suffix", saved(lab, "zipped"))
    content = (ctl.cwd / "image.zip").read_bytes()
    output = run_to_end(ctl, "true", container=from_tarball("image.zip", b"other", "md5"), status=1).stderr
    assert f"checksum is md5:{hashlib.md5(content).hexdigest()}" in output
    assert not lab.ssh("node1", "docker images -q localhost/saved")

    container = from_tarball("image.zip", content, "md5")
    assert marks(run_to_end(ctl, *SHOW_MARK, container=container)) == ["zipped"] * 2
    (ctl.cwd / "image.zip").unlink()
    assert "Loading" not in run_to_end(ctl, "true", container=container).stderr


def test_a_tarball_on_one_node_or_at_a_url(ctl, lab):
    on_node, served = lzma.compress(saved(lab, "xz")), saved(lab, "served")
    for name, content in (("image.tar.xz", on_node), ("image.tar", served)):
        ctl.write(f"files/{name}", "").write_bytes(content)
    ctl("push", "files", "files", "--limit", "node2")
    output = run_to_end(ctl, "true", container=from_tarball("~/files/image.tar.xz", b"other"), status=1).stderr
    assert "node2: the tarball's checksum is" in output
    assert marks(run_to_end(ctl, *SHOW_MARK, container=from_tarball("~/files/image.tar.xz", on_node))) == ["xz"] * 2

    lab.ssh("node2", "sudo systemd-run python3 -m http.server --directory ~/files 8000")
    eventually(lambda: ":8000" in lab.ssh("node2", "ss -ltn"))
    container = from_tarball("http://10.77.0.2:8000/image.tar", served)
    assert marks(run_to_end(ctl, *SHOW_MARK, container=container)) == ["served"] * 2

    # No node reaches this machine's loopback, so this machine downloads it.
    here = saved(lab, "here")
    ctl.write("files/here.tar", "").write_bytes(here)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=ctl.cwd)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ctl.env["no_proxy"] = "127.0.0.1"
        container = from_tarball(f"http://127.0.0.1:{server.server_port}/files/here.tar", here)
        assert marks(run_to_end(ctl, *SHOW_MARK, container=container)) == ["here"] * 2
        server.shutdown()
    assert lab.ssh("node2", "ls -A files").split() == ["image.tar", "image.tar.xz"] and not leftovers(lab)


def test_a_registry_is_pulled_from_once_or_by_every_node(ctl, lab):
    lab.ssh("node1", "sudo apt-get install -y docker-registry")
    name = "localhost:5000/pulled:1"

    def publish(mark):
        derive(lab, "node1", name, mark)
        return re.search(r"sha256:\w+", lab.ssh("node1", f"docker push {name} && docker rmi {name} >&2"))[0]

    lab.ssh(
        "node1", "sudo sed -i '/^auth:/,+3d' /etc/docker/registry/config.yml; sudo systemctl restart docker-registry"
    )
    eventually(lambda: ":5000" in lab.ssh("node1", "ss -ltn"))
    first = publish("first")
    # node2 has no registry at that address, and so gets a copy.
    done = run_to_end(ctl, *SHOW_MARK, container=tiny(image=name, pull="missing", pull_on="every"))
    assert marks(done) == ["first"] * 2 and "node2 could not pull it" in done.stderr

    second = publish("second")
    lab.ssh(
        "node2",
        "sudo systemd-run --socket-property=ListenStream=5000 /lib/systemd/systemd-socket-proxyd 10.77.0.1:5000",
    )
    done = run_to_end(ctl, *SHOW_MARK, container=tiny(image=name, pull="always", pull_on="every"))
    assert marks(done) == ["second"] * 2 and f"@{second} on node2" in done.stderr and "Sending" not in done.stderr

    pinned = tiny(image=f"localhost:5000/pulled@{first}", pull="missing")
    assert marks(run_to_end(ctl, *SHOW_MARK, container=pinned)) == ["first"] * 2


def test_a_long_lived_container_with_sshd(ctl, lab):
    run_to_end(ctl, "true", container=BASE)
    ctl("bootstrap", "--tags=keys")
    before = lab.ssh("node1", "ls -lR .ssh")
    newer = ("-e", json.dumps({"clusterctl_ssh_container_args": ["--env=MARK=a b"]}))

    def bootstrap(*more):
        return ctl("bootstrap", "--tags=ssh_container", "-e", f"clusterctl_ssh_container_image={BASE}", "--json", *more)

    def changes(done):
        return [counts["changed"] for counts in json.loads(done.stdout)["nodes"].values()]

    def inside(command, **options):
        nodes = ctl.json("exec", "-i", "lab-containers.yaml", "--", command, **options)["nodes"]
        return [each["stdout"].split() for each in nodes.values()]

    assert changes(bootstrap("--check", "--diff")) == [1, 1]
    assert not lab.ssh("node1", "docker ps -aq") and not list(ctl.cwd.glob("lab-containers*"))
    bootstrap()
    visiting = "echo mine > /mine; id -u; for node in node1 node2; do ssh $node 'hostname; ls /.dockerenv'; done"
    assert inside(visiting) == [["0", "node1", "/.dockerenv", "node2", "/.dockerenv"]] * 2
    launched = ctl("launch", "-i", "lab-containers.yaml", ctl.job("cat", "/mine"), "--follow")
    assert launched.stdout.count("mine") == 2
    assert changes(bootstrap()) == [0, 0]
    assert not any("clusterctl-lab" in words for words in inside("cat /etc/clusterctl/authorized_keys"))
    assert lab.ssh("node1", "ls -lR .ssh") == before

    lab("reboot", "node2")
    eventually(lambda: ":2223" in lab.ssh("node2", "ss -ltn", check=False))
    keys = (ctl.cwd / "lab-containers.yaml.known_hosts").read_text()
    assert "clusterctl_ssh_container_replace=true" in bootstrap(*newer).stderr
    assert inside("cat /mine") == [["mine"]] * 2
    bootstrap("-e", "clusterctl_ssh_container_replace=true", "--limit", "node1", *newer)
    assert inside("echo $MARK; cat /mine; true") == [["a", "b"], ["mine"]]
    assert (ctl.cwd / "lab-containers.yaml.known_hosts").read_text() == keys

    first, second = (line.split() for line in keys.splitlines())
    ctl.write("lab-containers.yaml.known_hosts", f"{first[0]} {second[1]} {second[2]}\n")
    refused = ctl("exec", "-i", "lab-containers.yaml", "--", "true", status=1).stderr
    assert "node1" in refused and "node2" in refused and "host key" in refused
    for node in NODES:
        lab.ssh(node, "docker rm --force clusterctl-lab")


def test_podman_beside_docker(ctl, lab):
    """A lab node lets no rootless container mount a /proc, so podman runs as root here."""
    lab.ssh(
        "node2",
        "sudo apt-get install -y podman && sudo install -D -m 600 .ssh/authorized_keys /root/.ssh/authorized_keys",
    )
    lab.ssh("node2", "sudo mv /usr/bin/docker /usr/bin/docker.away")
    try:
        lab.admit(ctl, nodes={"node2": {"ssh": {"user": "root"}}})
        run = ctl.launch("sh", "-c", "ls /.dockerenv /run/.containerenv; sleep 600", container=tiny())
        ctl.await_lines(run, "env", 4)
        assert {(each["node"], each["text"]) for each in ctl.records(run) if each["text"].startswith("/")} == {
            ("node1", "/.dockerenv"),
            ("node2", "/run/.containerenv"),
        }
        assert lab.ssh("node2", "sudo podman ps -q")
        ctl("stop", run)
        assert not lab.ssh("node2", "sudo podman ps -aq") and not processes_of(run)
    finally:
        lab.ssh("node2", "sudo mv /usr/bin/docker.away /usr/bin/docker")


def test_doctor_looks_inside_the_jobs_container(ctl, lab):
    lab.ssh("node1", "mkdir -p clusterctl && touch clusterctl/corpus")
    job = ctl.job("report.py", "--data=/home/lab/clusterctl/corpus", "--model=/etc/hostname", container=tiny())
    found = {(each["check"], each["level"]): each for each in ctl.json("doctor", job, status=1)["findings"]}
    assert found["paths", "fail"]["nodes"] == ["node2"]
    assert found["container_shm", "ok"]["nodes"] == found["imports", "ok"]["nodes"] == list(NODES)
    assert not any(lab.ssh(node, "docker ps -aq --filter label=clusterctl.run") for node in NODES)

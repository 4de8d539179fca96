"""Bootstrap's work as root, on machines that start with nothing but sshd. The tests follow each other."""

import contextlib
import json

import pytest

from harness import Lab, eventually

pytestmark = [pytest.mark.root, pytest.mark.slow]

NODES = ("node1", "node2")
# test_machines.py installs the compiler and the environment.
QUICK = ("--skip-tags", "environment", "-e", "clusterctl_build_tools=false", "-e", "clusterctl_nofile=4096")
NOWHERE = "http://127.0.0.1:9"
NO_NETWORK = f"""echo 'Acquire::http::Proxy "{NOWHERE}"; Acquire::Retries "0";' > /etc/apt/apt.conf.d/99cut"""
EVERYTHING = {
    **{f"has_{hardware}": True for hardware in ("nvidia", "nvswitch", "ascend", "infiniband")},
    **{f"clusterctl_{url}": NOWHERE for url in ("mirror", "pip_index", "conda_mirror")},
    **{f"clusterctl_{name}_url": NOWHERE for name in ("docker", "cuda", "nvidia_toolkit", "mount_s3", "micromamba")},
    "clusterctl_before": ["own.sh"],
    "clusterctl_sshd_port": 2222,
    "clusterctl_nvidia_driver": True,
    "clusterctl_ssh_container_image": "localhost/none",
    "clusterctl_s3_keys": {"mine": {"access_key": "a", "secret_key": "s"}},
    "clusterctl_mounts": [
        {"path": "/nfs", "type": "nfs", "source": "127.0.0.1:/export"},
        {"path": "/lustre", "type": "lustre", "source": "127.0.0.1@tcp:/fs"},
        {"path": "/one", "type": "s3fs", "source": "s3://one", "endpoint": NOWHERE, "credentials": "mine"},
        {"path": "/two", "type": "mount-s3", "source": "s3://two", "endpoint": NOWHERE, "credentials": "mine"},
    ],
    "clusterctl_environments": {
        "mine": {"kind": "conda", "checkouts": [{"name": "code", "repo": f"{NOWHERE}/code", "commit": "a" * 40}]}
    },
}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("bare"), "machine", 2) as lab:
        yield lab


def as_root(lab, script, nodes=NODES):
    return [lab.ssh(node, ["sudo", "sh", "-ec", script]) for node in nodes]


@contextlib.contextmanager
def meanwhile(lab, do, undo):
    as_root(lab, do)
    try:
        yield
    finally:
        as_root(lab, undo)


def offline(lab):
    return meanwhile(lab, NO_NETWORK, "rm /etc/apt/apt.conf.d/99cut")


def written(lab):
    """All that the nodes have written to their disks, but for logs and the private folders of services."""
    paths = (path for node in NODES for path in (lab.folder / "nodes" / node / "disk").rglob("*"))
    return {
        path: path.is_file() and (path.stat().st_mtime_ns, path.stat().st_size)
        for path in paths
        if "/disk/var/log" not in str(path) and "systemd-private" not in str(path)
    }


def test_a_check_with_no_network_fails_nowhere_and_writes_nothing(ctl, lab):
    ctl.write("own.sh", "touch /tmp/ran")
    with offline(lab):
        before = written(lab)
        output = ctl("bootstrap", "--check", "--diff", "-e", json.dumps(EVERYTHING)).stderr
        assert written(lab) == before
    assert (
        "failed" not in output and "would be made from localhost/none" in output and "No container engine" not in output
    )
    for change in ("Run own.sh", "Install gcc, g++", "perftest", "+10.77.0.2 node2", "+Port 2222"):
        assert change in output
    for part in ("Docker", "driver", "Toolkit", "/lustre", "mine"):
        assert part.lower() in output.lower()
    assert "+deb http://127.0.0.1:9/debian-security bookworm-security main" in output


def test_an_unsupported_system_gets_one_message_and_its_keys(ctl, lab):
    pretend = "mv /etc/os-release /etc/debian_version /root; echo ID=alpine > /etc/os-release"
    with meanwhile(lab, pretend, "mv /root/os-release /root/debian_version /etc"):
        output = ctl("bootstrap", "--tags", "packages,keys").stderr
    assert output.count("is not supported, so these are still missing: pdsh, python3-venv, openmpi-bin") == 1
    assert "Install their like with this system's own tools" in output
    assert lab.ssh("node1", "ssh -o BatchMode=yes node2 hostname") == "node2\n"


def test_no_route_to_a_mirror_is_one_message(ctl, lab):
    with offline(lab):
        output = ctl("bootstrap", "--tags", "packages", status=1).stderr
    assert output.count("there is no route to a mirror") == 1
    assert "node[1-2] failed" in output and "set clusterctl_proxy or clusterctl_mirror" in output


def test_a_full_disk_is_one_message(ctl, lab):
    with meanwhile(lab, "mount -t tmpfs -o size=64k full /var/cache/apt/archives", "umount /var/cache/apt/archives"):
        output = ctl("bootstrap", "--tags", "packages", status=1).stderr
    assert output.count("the disk is full") == 1
    assert "node[1-2] failed" in output and "Free some space" in output


def test_a_power_cut_in_the_middle_of_an_install_is_made_good(ctl, lab):
    as_root(lab, "echo KillUserProcesses=yes >> /etc/systemd/logind.conf; systemctl restart systemd-logind")
    # However slow the cut is to come, dpkg waits for it between unpacking and configuring.
    hold = "pre-invoke=test ! -e /run/hold -o ! -e /var/lib/dpkg/info/pdsh.list || sleep 600"
    as_root(lab, f"touch /run/hold; echo '{hold}' > /etc/dpkg/dpkg.cfg.d/hold", ["node2"])
    with ctl.start("bootstrap", *QUICK) as first:
        eventually((lab.folder / "nodes/node2/disk/var/lib/dpkg/info/pdsh.list").exists, seconds=240)
        lab("kill", "node2")
        eventually(lambda: "ok installed" in lab.ssh("node1", "dpkg -s python3-venv", check=False), seconds=240)
        first.kill()
    lab("restore")
    assert "not yet configured" in as_root(lab, "dpkg --audit", ["node2"])[0]

    assert "Finish an install that was cut short: " in ctl("bootstrap", *QUICK).stderr
    outcome = "dpkg -l; cat /etc/pdsh/* /etc/security/limits.d/* /etc/systemd/logind.conf.d/*; tail -4 /etc/hosts"
    unbroken, mended = as_root(
        lab, f"{outcome}; cd /home/lab; cat .ssh/config .ssh/clusterctl_lab clusterctl/hostfiles/*"
    )
    assert mended == unbroken
    assert sorted(lab.ssh("node2", "mpirun --hostfile clusterctl/hostfiles/openmpi hostname").split()) == list(NODES)
    with offline(lab):
        again = ctl.json("bootstrap", *QUICK)
    assert [(counts["changed"], counts["failed"]) for counts in again["nodes"].values()] == [(0, 0)] * 2
    assert again["has"]["node2"]["mpi"].startswith("Open MPI 4.")


def test_a_cut_between_a_dependency_and_the_package_that_was_wanted_is_made_good(ctl, lab):
    as_root(lab, "dpkg --purge python3-venv; python3 -c 'import ensurepip'; : > /var/lib/dpkg/updates/0000", ["node2"])
    ctl("bootstrap", "--tags", "packages", "--limit", "node2")
    assert as_root(lab, "apt-mark showmanual python3-venv", ["node2"]) == ["python3-venv\n"]


def test_a_package_that_was_being_unpacked_at_the_cut_is_unpacked_again(ctl, lab):
    states = {"python3-pip-whl": "reinstreq unpacked", "python3-setuptools-whl": "ok half-installed"}
    edits = [f"-e '/^Package: {name}$/,/^Status/s/ok installed/{state}/'" for name, state in states.items()]
    as_root(lab, f"sed -i {' '.join(edits)} /var/lib/dpkg/status; rm /usr/share/python-wheels/*", ["node2"])
    ctl("bootstrap", "--tags", "packages", "--limit", "node2")
    names = " ".join(states)
    left = f"dpkg --audit; dpkg --verify {names} | sed -n /wheels/p; apt-mark showmanual {names}"
    assert as_root(lab, left, ["node2"]) == [""]


def test_a_login_gets_its_limits_and_its_peers_and_what_it_leaves_behind_lives(lab):
    assert lab.ssh("node1", "ulimit -n; getent hosts node2").split() == ["4096", "10.77.0.2", "node2"]
    assert lab.ssh("node1", "command -v /usr/sbin/chronyd", check=False) == ""  # A container's clock is its host's.
    # Without lingering too, so that it is logind's own settings which are tried.
    as_root(lab, "test -e /var/lib/systemd/linger/lab; loginctl disable-linger lab", ["node1"])
    pid, session = lab.ssh("node1", "touch /dev/shm/x; setsid sleep 60 &>/dev/null & echo $! $XDG_SESSION_ID").split()
    eventually(lambda: lab.ssh("node1", f"loginctl show-session {session} -p State", check=False) != "State=active\n")
    assert lab.ssh("node1", f"cat /proc/{pid}/comm; ls /dev/shm") == "sleep\nx\n"
    logind = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"
    assert lab.ssh("node1", f"busctl get-property {logind} RemoveIPC") == "b false\n"

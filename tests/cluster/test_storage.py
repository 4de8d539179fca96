"""Mounts on node1. The S3 server is rclone's, on node2, and checks signatures. The tests build on each other."""

import json
import subprocess

import pytest

import conda_forge
from harness import Lab, eventually

pytestmark = [pytest.mark.root, pytest.mark.slow]

ENDPOINT = "http://10.77.0.2:9000"
KEYS = {"AWS_ACCESS_KEY_ID": "first-id", "AWS_SECRET_ACCESS_KEY": "first/hush+hush"}
BUCKET = {"path": "/mnt/my bucket", "type": "s3fs", "source": "s3://data", "endpoint": ENDPOINT}
SERVE = """
mkdir -p /srv/s3/data/corpus /srv/s3/data/empty; echo words >/srv/s3/data/corpus/a.txt
systemd-run -q --unit s3 /srv/rclone serve s3 --config= --addr :9000 /srv/s3 \
  --auth-key first-id,first/hush+hush --auth-key second-id,second-hush
"""
# This kernel has neither NFS nor Lustre, and the real mount-s3 calls EC2's metadata service. So these mount a tmpfs.
CLIENT = """#!/bin/sh
echo "$@" >>/root/calls
case $1 in silent*) exec sleep 600;; esac
exec mount -i -t tmpfs "$1" "$2"
"""
STAND_INS = f"""
mkdir -p /srv/deb/DEBIAN /srv/deb/usr/sbin /srv/www/$(uname -m | sed s/aarch64/arm64/); cd /srv/deb
printf 'Package: mount-s3\\nVersion: 1\\nArchitecture: all\\nMaintainer: m\\nDescription: d\\n' >DEBIAN/control
cat >usr/sbin/mount.mount-s3 <<'END'
{CLIENT}END
chmod 755 usr/sbin/*; cp usr/sbin/* /usr/sbin/mount.nfs; cp usr/sbin/* /usr/sbin/mount.lustre
dpkg-deb -b . $(echo /srv/www/*)/mount-s3.deb
systemd-run -q python3 -m http.server -b 127.0.0.1 -d /srv/www 8000
"""


@pytest.fixture(scope="module")
def rclone():
    return conda_forge.program("rclone")


@pytest.fixture(scope="module")
def lab(tmp_path_factory, rclone):
    with Lab(tmp_path_factory.mktemp("storage"), "machine", 2) as lab, rclone.open("rb") as program:
        receive = ["ssh", "-F", lab.folder / "ssh_config", "node2", "sudo install /dev/stdin /srv/rclone"]
        subprocess.run(receive, stdin=program, check=True)
        lab.ssh("node2", "sudo sh -e", stdin=SERVE)
        yield lab


@pytest.fixture
def sh(lab):
    return lambda script, node="node1": lab.ssh(node, "sudo sh -e", stdin=script).strip()


@pytest.fixture
def mount(ctl):
    def run(*mounts, status=0, env=KEYS, flags=(), **variables):
        """What it said, and how many tasks changed something."""
        variables |= {"mounts": mounts, "mount_s3_url": "http://127.0.0.1:8000"}
        settings = ctl.write(
            "mounts.json", json.dumps({f"clusterctl_{name}": each for name, each in variables.items()})
        )
        arguments = ("--json", "--diff", "--limit", "node1", "--tags", "storage", "-e", f"@{settings}", *flags)
        done = ctl("bootstrap", *arguments, status=status, env=dict.fromkeys(KEYS, "") | env)
        assert "hush" not in done.stdout + done.stderr
        return " ".join(done.stderr.split()), json.loads(done.stdout)["nodes"]["node1"]["changed"]

    return run


def test_every_mistake_is_named_and_nothing_is_done(mount, sh):
    sh("mkdir -p /mnt/full/deep; touch /mnt/full/deep/mine; echo 'other:/x /mnt/theirs nfs noauto' >>/etc/fstab")
    nfs = {"type": "nfs", "source": "10.77.0.2:/export"}
    mistakes = {
        "such as /mnt/full/deep/mine": {**nfs, "path": "/mnt/full"},
        "/etc/fstab has a line for it, from other:/x": {**nfs, "path": "/mnt/theirs"},
        "an earlier entry has the same path": {**nfs, "path": "/mnt/full/"},
        "something is mounted there already": {**nfs, "path": "/run"},
        "(/mnt/../etc): 'path' must be an absolute path": {**nfs, "path": "/mnt/../etc"},
        "Did you mean 'source'?": {"path": "/a", "type": "nfs", "sorce": "a:/b"},
        "'type' must be one of": {**nfs, "path": "/b", "type": ["nfs"]},
        "'source' must be s3://BUCKET": {**BUCKET, "source": "data"},
        "'options' must be a list of mount options": {**BUCKET, "options": ["--debug"]},
        "S3 keys go in clusterctl_s3_keys": {**BUCKET, "secret_key": "hush"},
        "with no password in it": {**BUCKET, "endpoint": "http://me:hush@10.77.0.2"},
        "set AWS_ACCESS_KEY_ID": BUCKET,
        "clusterctl_s3_keys has no 'lost'": {**BUCKET, "path": "/c", "credentials": "lost"},
        "are temporary": {**BUCKET, "path": "/d", "credentials": "brief"},
        "it must be a mapping": "/data",
    }
    keys = {"brief": {"access_key": "ASIA1", "secret_key": "hush"}}
    output, changes = mount(*mistakes.values(), s3_keys=keys, env={}, status=1)
    assert [each for each in mistakes if each not in output] == [] and changes == 0


def test_a_bucket_is_the_logins_to_read_and_write(lab, mount, sh):
    mount(BUCKET)
    assert lab.ssh("node1", "cd '/mnt/my bucket'; cat corpus/a.txt; echo trained >model") == "words\n"
    assert sh("cat /srv/s3/data/model", "node2") == "trained"
    assert sh("setpriv --reuid nobody ls '/mnt/my bucket' 2>&1 || true").endswith("Permission denied")
    assert mount(BUCKET)[1] == 0
    assert mount(BUCKET, env={})[1] == 0


def test_the_secret_is_in_one_file_that_only_root_reads(sh):
    holders = "grep -rlsD skip 'hush+hus[h]' /etc /root /home /tmp /run /var/log /var/tmp /proc/[0-9]*/cmdline || true"
    (holder,) = sh(holders).splitlines()
    assert sh(f"stat -c '%U %a' {holder}") == "root 600"


def test_wrong_keys_leave_the_mount_as_it_was(mount, sh):
    before = sh("cat /etc/fstab /etc/clusterctl/s3/*")
    output, _ = mount({**BUCKET, "read_only": True}, env=KEYS | {"AWS_SECRET_ACCESS_KEY": "wrong-hush"}, status=1)
    assert "cannot be mounted on /mnt/my bucket" in output
    assert sh("cat /etc/fstab /etc/clusterctl/s3/*") == before
    assert sh("cat '/mnt/my bucket/model'") == "trained"


def test_a_mount_changes_its_keys_and_prefix_and_survives_a_reboot(lab, mount, sh):
    keys = {"other": {"access_key": "second-id", "secret_key": "second-hush"}}
    mount({**BUCKET, "source": "s3://data/corpus", "credentials": "other", "read_only": True}, s3_keys=keys)
    assert "first-id" not in sh("cat /etc/clusterctl/s3/*")
    lab("reboot", "node1")
    eventually(lambda: sh("ls '/mnt/my bucket'") == "a.txt")
    assert "Read-only" in sh("touch '/mnt/my bucket/new' 2>&1 || true")


def test_a_mount_that_is_in_use_is_not_changed(mount, sh):
    before = sh("systemd-run -q --unit reader --working-directory '/mnt/my bucket' sleep 600; cat /etc/fstab")
    assert "busy" in mount(BUCKET, status=1)[0]
    assert sh("systemctl stop reader; cat /etc/fstab") == before


def test_a_mount_that_is_absent_leaves_with_its_keys(mount, sh):
    mount({"path": BUCKET["path"], "state": "absent"})
    assert "s3" not in sh("cat /etc/fstab /proc/mounts; ls /etc/clusterctl/s3")
    assert sh("cat /srv/s3/data/corpus/a.txt", "node2") == "words"


def test_what_the_other_clients_are_told(mount, sh):
    sh(f"{STAND_INS}\nmkdir /root/.aws; printf '[default]\\nregion = mine\\n' >/root/.aws/credentials")
    mounts = (
        {"path": "/data/inner", "type": "lustre", "source": "10.77.0.2@tcp:/scratch"},
        {"path": "/data", "type": "nfs", "source": "10.77.0.2:/export", "options": "nconnect=8"},
        {**BUCKET, "type": "mount-s3", "source": "s3://data/corpus", "options": ["file-mode=640"]},
    )
    mount(*mounts)
    nfs, lustre, s3 = sh("cat /root/calls").splitlines()
    assert nfs.startswith("10.77.0.2:/export /data ") and "nconnect=8" in nfs
    assert lustre.startswith("10.77.0.2@tcp:/scratch /data/inner ") and "flock" in lustre
    options = set(s3.partition(" -o ")[2].split(","))
    assert {"nosuid", "nodev", "_netdev", "file-mode=640", f"endpoint-url={ENDPOINT}"} <= options
    assert s3.startswith("s3://data/corpus/ ") and "file-mode=600" not in options
    (profile,) = (each.removeprefix("profile=") for each in options if each.startswith("profile="))
    stored = sh("cat /root/.aws/credentials")
    assert stored.startswith("[default]\nregion = mine") and f"[{profile}]\naws_access_key_id = first-id" in stored
    assert mount(*mounts)[1] == 0


@pytest.mark.parametrize("login", ["lab", "root"])
def test_the_login_cannot_write_where_a_mount_is_missing(mount, sh, login):
    sh(f"apt-get -qq install e2fsprogs; install -d -o {login} /{login}-data; cp -r ~lab/.ssh /root")
    share, flags = {"path": f"/{login}-data", "type": "nfs", "source": "a:/b"}, ("-e", f"ansible_user={login}")
    mount(share, flags=flags)
    assert sh(f"umount /{login}-data; runuser -u {login} touch /{login}-data/model || true; ls /{login}-data") == ""
    mount(share | {"state": "absent"}, flags=flags)
    sh(f"rmdir /{login}-data")


def test_a_silent_server_hangs_neither_bootstrap_nor_a_boot(lab, mount, sh):
    output, _ = mount({"path": "/quiet", "type": "nfs", "source": "silent:/x"}, mount_timeout=1, status=1)
    assert "no answer within 1 s" in output and "silent" not in sh("cat /etc/fstab")
    mount({**BUCKET, "path": "/bucket"})
    sh("sed -i 's|^10.77.0.2:/export|silent:/export|' /etc/fstab")
    lab("cut", "node2")
    lab("reboot", "node1")
    eventually(lambda: sh("systemctl is-active multi-user.target || true") == "active", seconds=30)
    assert sh("systemctl is-active data.mount || true") == "activating"

"""What keeps bootstrap from replacing packages. tests/rigs/test_vendor_hosts.py has the real apt and dnf."""

import re
import runpy

import pytest

from harness import REPOSITORY

PLAYBOOKS = REPOSITORY / "playbooks"
SIMULATION = runpy.run_path(str(PLAYBOOKS / "simulate_install.py"))


def test_roles_install_only_through_the_transaction_that_spares_packages():
    texts = {str(path.relative_to(PLAYBOOKS)): path.read_text() for path in PLAYBOOKS.rglob("*.yml")}
    installing = r"(?m)^[ -]*(apt|dnf|yum|package):( \{|\n +)(name|deb):"
    # The other two install one package each: a repository's file, and mount-s3, which needs only FUSE.
    assert {name for name, text in texts.items() if re.search(installing, text)} == {
        "transaction.yml",
        "roles/packages/tasks/pdsh_from_epel.yml",
        "roles/storage/tasks/clients.yml",
    }


def test_apts_simulation_is_read():
    output = """Remv ucx [1.15.0-1.2310055]
Inst libucx0 (1.13.1-1 Debian:12.5/stable [amd64])
Inst libcuda1:i386 [535.183.01-1] (535.216.01-1 Debian:12.5/stable [i386]) []
Conf libucx0 (1.13.1-1 Debian:12.5/stable [amd64])
"""
    assert SIMULATION["apt_changes"](output) == {"ucx": None, "libcuda1": "535.216.01-1"}


def test_dnfs_simulation_is_read():
    output = """Installing:
 openmpi            x86_64    1:4.1.1-7.el9    appstream    2.8 M
     replacing  openmpi-mlnx.x86_64 4.1.7-1
Upgrading:
 nvidia-driver-cuda-libs
                    x86_64    3:580.95.05-1    cuda          60 M

Transaction Summary
"""
    assert SIMULATION["dnf_changes"](output) == {"openmpi-mlnx": None, "nvidia-driver-cuda-libs": "3:580.95.05-1"}


@pytest.mark.parametrize(
    ("uid", "gid", "expected"), [(0, 0, []), (1000, 0, ["uid=1000"]), (1000, 100, ["uid=1000", "gid=100"])]
)
def test_mount_s3_is_not_told_of_an_owner_0_which_it_refuses(uid, gid, expected):
    s3_entry = runpy.run_path(str(PLAYBOOKS / "roles/storage/files/plan.py"))["s3_entry"]
    _, _, options = s3_entry({"type": "mount-s3", "source": "s3://b"}, "", "name", {"uid": uid, "gid": gid})
    assert [each for each in options if each.startswith(("uid", "gid"))] == expected

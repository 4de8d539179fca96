"""authorized_key and known_hosts, where Ansible's recordings cannot be the judge."""

import getpass
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node.modules.accounts.authorized_key import Key, authorized_key, parse_key
from clusterctl.node.modules.accounts.known_hosts import known_hosts
from clusterctl.node.modules.task import Failed, Task, perform_with

TASK = Task(check=False, diff=False, environment={})
KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"
OTHER_KEY = KEY[:-1] + "C"
OPTIONS = st.sampled_from(["no-pty", 'from="a,b"', 'command="ssh-rsa AAAA \\"x\\", y"'])


def authorize(path, **arguments):
    return authorized_key(TASK, **{"user": getpass.getuser(), "key": KEY, "path": str(path)} | arguments)


@given(st.lists(OPTIONS, max_size=3).map(tuple), st.sampled_from(["", "ann@home", 'ssh-rsa BBBB "', "# a"]))
def test_a_key_is_read_as_it_was_written(options, comment):
    key = Key(options, *KEY.split(), comment)
    assert parse_key(str(key)) == key
    assert parse_key(f"#{key}") is parse_key(f" # {key}") is None


@pytest.mark.parametrize(
    "arguments",
    [
        {"comment": f"a\n{OTHER_KEY}"},
        {"key_options": OTHER_KEY},
        {"key_options": 'from="a'},
        {"key": "-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA"},
    ],
)
def test_what_would_make_a_wrong_line_is_refused_and_not_quoted(tmp_path, arguments):
    with pytest.raises(Failed) as failure:
        authorize(tmp_path / "keys", **arguments)
    assert ("AAAA" in failure.value.problem, os.listdir(tmp_path)) == (False, [])


def test_a_link_is_replaced_unless_it_is_to_be_followed(tmp_path):
    (tmp_path / "target").write_text(f"{OTHER_KEY}\n")
    (tmp_path / "keys").symlink_to("target")
    authorize(tmp_path / "keys")
    assert [(tmp_path / name).read_text().count("\n") for name in ("keys", "target")] == [2, 1]


@pytest.mark.root
def test_a_users_link_does_not_hand_them_roots_folder(tmp_path):
    (tmp_path / "roots").mkdir()
    (tmp_path / ".ssh").symlink_to("roots")
    os.lchown(tmp_path / ".ssh", 65534, 65534)
    with pytest.raises(Failed, match="does not own"):
        authorize(tmp_path / ".ssh/keys", user="nobody")
    assert (tmp_path / "roots").stat().st_uid == 0


def test_edits_at_the_same_time_are_all_kept(tmp_path):
    def add(number):
        keys = {"user": getpass.getuser(), "key": f"{KEY}{number}", "path": str(tmp_path / "keys"), "manage_dir": False}
        perform_with(TASK, authorized_key.__module__, "authorized_key", keys)
        hosts = {"name": f"gpu{number}", "key": f"gpu{number} {KEY}", "path": str(tmp_path / "hosts")}
        perform_with(TASK, known_hosts.__module__, "known_hosts", hosts)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(16)))
    assert [(tmp_path / name).read_text().count("\n") for name in ("keys", "hosts")] == [16, 16]


def test_openssh_finds_a_hashed_host(tmp_path):
    known_hosts(TASK, name="[a]:22", key=f"[a]:22 {KEY}", hash_host=True, path=str(tmp_path / "hosts"))
    found = subprocess.check_output(["ssh-keygen", "-F", "[a]:22", "-f", tmp_path / "hosts"], text=True)
    assert KEY in found and "[a]" not in (tmp_path / "hosts").read_text()


def test_what_is_known_of_other_hosts_and_keys_is_kept(tmp_path):
    before = f"a,b {KEY}\n* {OTHER_KEY}\n@revoked a {OTHER_KEY}\n"
    (tmp_path / "hosts").write_text(before)
    for key in (f"a {KEY}", f"@revoked a {KEY}"):
        known_hosts(TASK, name="a", key=key, path=str(tmp_path / "hosts"))
    assert (tmp_path / "hosts").read_text() == f"{before}@revoked a {KEY}\n"

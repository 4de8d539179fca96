"""The text of a boot hook, and what is stored of a login."""

import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.record import boot_hook, crontab, login_state
from harness import FIXTURES

users_lines = st.lists(
    st.binary(max_size=30) | st.sampled_from([b"@reboot mine", b"# clusterctl run a", b"SHELL=/bin/csh\r", b""])
).map(b"\n".join)


@given(users_lines, st.permutations("abc"))
def test_the_users_crontab_is_as_it_was_in_whatever_order_runs_end(table, ending):
    edited = table
    for run in "abc":
        edited = crontab.edited(edited, lambda _: True, {run: f"start {run}"})
    for run in ending:
        assert edited.endswith(table) and edited.count(f"@reboot start {run} ".encode()) == 1
        edited = crontab.edited(edited, run.__ne__, {})
    assert edited == table


@settings(max_examples=60)
@given(st.text("%\\\n'\"$`;# é\udcff-07a/", max_size=12))
def test_a_path_reaches_the_shell_as_it_is_and_has_nothing_that_cron_reads(name):
    word = boot_hook.shell_word(path := f"/{name}/python3")
    assert subprocess.check_output(["sh", "-c", f"printf %s {word}"]) == os.fsencode(path)
    assert word.isascii() and word.isprintable() and "%" not in word and "\\\\" not in word


def test_a_login_with_another_home_never_uses_the_accounts_crontab_or_systemd(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(Refusal, match="HOME is not the account's own"):
        boot_hook.usable_kind()
    monkeypatch.setenv("CLUSTERCTL_LAB_NODE", "node1")
    assert boot_hook.usable_kind() == "loopback"


def test_a_launch_that_is_killed_before_it_starts_the_supervisor_leaves_no_hook(tmp_path):
    record = tmp_path / ".local/state/clusterctl/runs/a-run"
    shutil.copytree(FIXTURES / "format-2/archive/nodes/node1", record)
    hooks = [record / "boot_hook", tmp_path / ".boot.d/a-run"]
    agent = f"""
import os
from clusterctl.node.run.control import lifecycle
lifecycle.prepare_rejoining("a-run", {{"key": "k"}}, None, {{}})
assert all(map(os.path.exists, {list(map(str, hooks))}))
"""
    env = os.environ | {"HOME": str(tmp_path), "CLUSTERCTL_LAB_NODE": "node1"}
    subprocess.run([sys.executable, "-c", agent], env=env, check=True)
    assert not [hook for hook in hooks if hook.exists()]


def test_only_paths_and_known_settings_of_a_login_are_stored():
    kept = {"PATH": "bin:/opt/bin", "HF_HOME": "/usr/cache", "NCCL_DEBUG": "INFO"}
    private = {"API_KEY": "abc", "AWS_SECRET_ACCESS_KEY": "/K7MDENG/bPxRfi", "NCCL_NOTE": "is hunter2"}
    assert login_state.storable(kept | private, ["hunter2"]) == kept

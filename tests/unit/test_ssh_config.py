"""Asking ssh about one host of each kind must give what asking about each would."""

import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from clusterctl.inventory.login import Login
from clusterctl.ssh.config import SshConfig
from clusterctl.ssh.settings import settings_from

HOSTS = ["gpu1", "gpu2", "gpu10", "Gpu3", "bastion"]
LINES = st.sampled_from(
    [
        *(f"Host {patterns}" for patterns in ("*", "gpu1", "gpu?", "gpu* !gpu2", '"gpu2" # gpu1', "*.lab", "G*")),
        *(f"Match {criteria}" for criteria in ("all", "final all", "host gpu2", "originalhost gpu1*")),
        *(f"HostName {name}" for name in ("%h.lab", "192.0.2.1", "Other.Lab # why")),
        *("User ann", "user=bob", "Port 2222", "IdentityFile ~/%h", "UserKnownHostsFile /k/%h", "HostKeyAlias a"),
        *("ProxyCommand nc %h %p", "ProxyJump via.example", "StrictHostKeyChecking yes", "Include inner", "# Port 1"),
    ]
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".ssh").mkdir()
    return tmp_path / ".ssh"


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(LINES, min_size=3, max_size=9), st.lists(LINES.filter(lambda line: "Include" not in line), max_size=4))
def test_the_same_as_asking_about_each_host(folder, lines, inner):
    (folder / "config").write_text("\n".join(lines))
    (folder / "inner").write_text("\n".join(inner))
    config = SshConfig()
    for login in map(Login, HOSTS):
        printed = subprocess.check_output(["ssh", "-GTF", folder / "config", login.address], text=True)
        assert config.settings(login) == settings_from(login, printed, None, states_strictness=False)


def test_hosts_that_differ_only_in_their_address_cost_one_question(folder, monkeypatch):
    blocks = "".join(f"Host gpu{n}\n  HostName 192.0.2.{n}\n  User ann\n" for n in range(64))
    (folder / "config").write_text(f"{blocks}Host *\n  ProxyCommand nc %h %p\n")
    asked, real = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda argv, **options: asked.append(argv) or real(argv, **options))
    config = SshConfig()
    assert [config.settings(Login(f"gpu{n}")).proxy_command for n in range(64)][-1] == "nc 192.0.2.63 22"
    assert len(asked) == 1

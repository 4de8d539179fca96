"""git through a real sshd, and what unarchive leaves behind on a node."""

import shlex
import tarfile

import pytest

from clusterctl.node.modules.task import Failed, Task
from clusterctl.node.modules.transfers.git import git

ANOTHER_HOST_KEY = "AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"


def test_git_accepts_a_new_host_key_when_asked_and_never_a_changed_one(lab, tmp_path):
    lab.ssh("node1", "git init -q repo && git -C repo -c user.name=a -c user.email=a@b commit -q --allow-empty -m x")
    lines = (lab.folder / "ssh_config").read_text().splitlines()
    config, known_hosts = tmp_path / "its config", tmp_path / "known_hosts"
    config.write_text("\n".join(line for line in lines if not line.strip().startswith(("Identit", "Strict"))))

    def clone(name, **arguments):
        options = shlex.join(["-F", str(config), "-o", f"UserKnownHostsFile={known_hosts}"])
        arguments |= {"dest": str(tmp_path / name), "key_file": str(lab.folder / "id_ed25519"), "ssh_opts": options}
        return git(Task(check=False, diff=False, environment={}), repo=f"node1:{lab.home('node1')}/repo", **arguments)

    with pytest.raises(Failed, match="Host key verification failed"):
        clone("unknown")
    assert clone("new", accept_hostkey=True)["changed"]
    known_hosts.write_text(f"{known_hosts.read_text().split()[0]} ssh-ed25519 {ANOTHER_HOST_KEY}\n")
    with pytest.raises(Failed, match="Host key verification failed"):
        clone("changed", accept_hostkey=True)


def test_an_archive_that_was_sent_is_removed_whether_or_not_it_unpacks(ctl, lab):
    with tarfile.open(ctl.cwd / "good.tar", "w") as archive:
        archive.add(ctl.write("bad.tar", "not an archive"), "member")
    tasks = [{"unarchive": {"src": name, "dest": "~"}} for name in ("good.tar", "bad.tar")]
    done = ctl("play", ctl.write("play.yml", [{"hosts": "node1", "gather_facts": False, "tasks": tasks}]), status=None)
    assert "tar cannot read it" in done.stdout + done.stderr
    assert (lab.home("node1") / "member").exists()
    assert not list((lab.home("node1") / ".local/state/clusterctl/incoming").iterdir())

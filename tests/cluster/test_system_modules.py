"""What the comparison with Ansible cannot show about the modules that administer a node."""

import pytest

from harness import Lab

pytestmark = pytest.mark.root


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("light"), "light", 1) as lab:
        yield lab


def play(ctl, *tasks, status=0):
    path = ctl.write("play.yml", [{"hosts": "all", "gather_facts": False, "become": True, "tasks": list(tasks)}])
    done = ctl("play", path, status=status)
    return done.stdout + done.stderr


def test_a_password_and_a_passphrase_are_in_no_programs_arguments(ctl, lab):
    wrappers = """
        for name in useradd usermod chpasswd ssh-keygen; do
            printf '#!/bin/sh\\necho %s "$@" >>/tmp/calls\\nexec %s "$@"\\n' $name $(command -v $name) >/tmp/wrapper
            install /tmp/wrapper /usr/local/sbin/$name
        done
    """
    lab.ssh("node1", "sudo sh -e", stdin=wrappers)
    key = {"generate_ssh_key": True, "ssh_key_type": "ed25519", "ssh_key_passphrase": "SECRET words"}
    output = play(
        ctl,
        {"user": {"name": "ann", "password": "$6$SECRET1", **key}},
        {"user": {"name": "ann", "password": "$6$SECRET2", "comment": "Ann"}},
    )
    calls = lab.ssh("node1", "cat /tmp/calls")
    assert {line.split()[0] for line in calls.splitlines()} == {"useradd", "usermod", "chpasswd", "ssh-keygen"}
    assert "SECRET" not in calls + output
    assert lab.ssh("node1", "sudo getent shadow ann").startswith("ann:$6$SECRET2:")
    unlock = "sudo /usr/bin/ssh-keygen -y -f ~ann/.ssh/id_ed25519 -P "
    assert lab.ssh("node1", unlock + "'SECRET words'").startswith("ssh-ed25519 ")
    assert not lab.ssh("node1", unlock + "''", check=False)


def test_a_password_cannot_reach_another_account(ctl, lab):
    before = lab.ssh("node1", "sudo cat /etc/shadow")
    assert "line break" in play(ctl, {"user": {"name": "bob", "password": "x\nroot:y"}}, status=None)
    assert lab.ssh("node1", "sudo cat /etc/shadow") == before


def test_the_days_until_an_account_is_disabled_are_set_once(ctl, lab):
    task = {"user": {"name": "cat", "password_expire_account_disable": 9}}
    play(ctl, task, task | {"register": "again"}, {"assert": {"that": "again is not changed"}})
    assert lab.ssh("node1", "sudo getent shadow cat").split(":")[6] == "9"


def test_removing_a_mount_spares_the_files_beneath_it(ctl, lab):
    lab.ssh("node1", "sudo sh -c 'mkdir /mnt/a; echo mine >/mnt/a/file'")
    mounted = {"path": "/mnt/a", "src": "tmpfs", "fstype": "tmpfs", "state": "mounted", "backup": True}
    output = play(ctl, {"mount": mounted}, {"mount": {"path": "/mnt/a", "state": "absent"}}, status=None)
    assert "not empty" in output
    assert lab.ssh("node1", "cat /mnt/a/file") == "mine\n"
    assert "/mnt/a" not in lab.ssh("node1", "cat /etc/fstab /etc/fstab.*~")


def test_keeping_a_kernel_module_spares_the_other_lines_of_its_file(ctl, lab):
    prepare = (
        "ln -s /bin/true /usr/local/sbin/modprobe; mkdir /etc/modprobe.d; echo blacklist b >/etc/modprobe.d/a.conf"
    )
    lab.ssh("node1", "sudo sh -e", stdin=prepare)
    play(ctl, {"modprobe": {"name": "a", "params": "x=1", "persistent": "present"}})
    assert lab.ssh("node1", "cat /etc/modprobe.d/a.conf") == "blacklist b\noptions a x=1\n"


def test_a_service_is_its_script_where_systemd_is_not_running(ctl, lab):
    script = "#!/bin/sh\necho $1 >>/tmp/actions; [ $1 != status ]\n"
    lab.ssh("node1", "sudo sh -c 'cat >/etc/init.d/a; chmod +x /etc/init.d/a'", stdin=script)
    play(ctl, {"service": {"name": "a", "state": "started"}})
    assert lab.ssh("node1", "cat /tmp/actions").split() == ["status", "start"]


def test_a_node_is_named_where_systemd_is_not_running(ctl, lab):
    task = {"hostname": {"name": "gpu1"}}
    play(ctl, task, task | {"register": "again"}, {"assert": {"that": "again is not changed"}})
    assert lab.ssh("node1", "uname -n; cat /etc/hostname").split() == ["gpu1", "gpu1"]

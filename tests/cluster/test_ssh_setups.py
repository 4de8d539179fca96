"""The ways in which people reach their nodes, against OpenSSH's sshd, from inside the lab's network."""

import contextlib
import os
import shutil
import subprocess
import sys

import pytest

from harness import Lab, User, eventually

pytestmark = [pytest.mark.root, pytest.mark.slow]

PASSWORD = "it's a $ecret"
# Port 2201 takes only keyboard-interactive logins, 2202 shows a host certificate, and 2203 refuses forwarding.
PREPARE = r"""
for name in ann notty cert; do useradd -m -s /bin/bash $name; echo "$name:it's a \$ecret" | chpasswd; done
printf 'ann ALL=(ALL) ALL\nnotty ALL=(ALL) NOPASSWD: ALL\nDefaults:notty requiretty\n' > /etc/sudoers.d/more
cp -r ~lab/.ssh ~notty/ && chown -R notty ~notty
sed -i 's/pam_unix.so nullok/& nodelay/' /etc/pam.d/common-auth
printf '#!/bin/sh\ncat >> /var/tmp/tried\n' > /srv/note; chmod +x /srv/note
sed -i '1i auth optional pam_exec.so quiet seteuid expose_authtok /srv/note' /etc/pam.d/sudo
/usr/sbin/sshd -p 2201 -o PidFile=none -o KbdInteractiveAuthentication=yes -o AuthenticationMethods=keyboard-interactive
/usr/sbin/sshd -p 2203 -o PidFile=none -o AllowTcpForwarding=no
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("setups"), "light", 3) as lab:
        for node in ("node1", "node2", "node3"):
            lab.ssh(node, "sudo sh -e", stdin=PREPARE)
        yield lab


@pytest.fixture
def me(tmp_path, lab):
    """A user with an empty ~/.ssh."""
    user = User(tmp_path, [*lab.inside(), sys.executable, "-m", "clusterctl"])
    (user.home / ".ssh").mkdir(mode=0o700)
    return user


def configure(me, lab, text, hosts):
    """The lab's key comes last, so that the text can outrank it."""
    (me.home / ".ssh/config").write_text(f"{text}\nHost *\n  User lab\n  IdentityFile {lab.folder}/id_ed25519\n")
    me.write("inventory.yaml", hosts.replace(" ", "\n"))


def outputs(me, *command, **options):
    return [node["stdout"].strip() for node in me.json("exec", *command, **options)["nodes"].values()]


def keygen(*arguments):
    subprocess.run(["ssh-keygen", "-q", *map(str, arguments)], check=True)


def test_a_configuration_that_asyncssh_would_misread(me, lab):
    (me.home / ".ssh/conf.d").mkdir()
    (me.home / ".ssh/conf.d/b.conf").write_text("Host gpu*\n  Port 1\n")
    (me.home / ".ssh/conf.d/a.conf").write_text("Host gpu*\n  Port=22 # it's the usual one\n  ConnectTimeout 10s\n")
    text = """Include conf.d/*.conf
        Host gpu1
          HostName 10.77.0.1
          IdentityFile ~/.ssh/missing
          RequestTTY force
          RemoteCommand tmux
        Match exec "test %h = gpu2"
          HostName 10.77.0.2
          User root
          UserKnownHostsFile ~/.ssh/hosts_of_%h
    """
    configure(me, lab, text, "gpu1 gpu2")
    assert outputs(me, "echo $USER@$(hostname)") == ["lab@node1", "root@node2"]
    assert (me.home / ".ssh/hosts_of_10.77.0.2").read_text().startswith("10.77.0.2 ssh-ed25519")
    assert [(node["address"], node["user"]) for node in me.json("inventory")["nodes"]][1] == ("10.77.0.2", "root")
    me("bootstrap", "--tags", "keys")
    assert outputs(me, "-l", "gpu1", "ssh -oBatchMode=yes gpu2 hostname") == ["node2"]
    (me.home / ".ssh/config").write_text("Prot 22\n")
    assert "line 1: Bad configuration option" in me("exec", "true", status=2).stderr


def test_a_chain_of_jump_hosts_is_logged_in_to_once(me, lab):
    text = "Host outer\n HostName 10.77.0.1\nHost 10.77.0.3 far\n HostName 10.77.0.3\n ProxyJump outer,root@10.77.0.2"
    configure(me, lab, text, "10.77.0.3 far")
    first, second = (each.split() for each in outputs(me, "echo $SSH_CLIENT"))
    assert (first[0], second[0]) == ("10.77.0.2", "10.77.0.2")
    configure(me, lab, "Host 10.77.0.3\n ProxyJump 10.77.0.2:2203", "10.77.0.3")
    assert "the jump host would not connect to it" in me("exec", "true", status=1).stderr


def test_a_proxy_command_that_chatters_or_fails(me, lab):
    hop = f"ssh -F {lab.folder}/ssh_config -oProxyCommand=none -W 10.77.0.2:%p node1"
    text = f"""Host i-0abc
          ProxyCommand sh -c "echo 'a newer version is available' >&2; echo Starting session with %h; exec {hop}"
        Host expired
          ProxyCommand sh -c "echo 'the token has expired' >&2"
    """
    configure(me, lab, text, "i-0abc expired")
    done = me("exec", "hostname", status=1)
    assert done.stdout == "i-0abc: node2\n"
    assert "expired: the ProxyCommand ended: the token has expired" in done.stderr and "newer" not in done.stderr


def test_a_proxy_command_that_passes_its_socket(user, lab):
    (user.home / ".ssh").mkdir()
    shutil.copy(lab.folder / "ssh_config", user.home / ".ssh/config")
    user.write("inventory.yaml", "node3")
    assert outputs(user, "hostname") == ["node3"]


def test_an_encrypted_key_is_asked_for_once_or_taken_from_the_agent(me, lab, tmp_path_factory):
    key = me.home / ".ssh/id_ed25519"
    shutil.copy(lab.folder / "id_ed25519", key)
    keygen("-p", "-P", "", "-N", PASSWORD, "-a", 1, "-f", key)
    me.write("inventory.yaml", "lab@10.77.0.[1-3]")
    assert f"ssh-add {key}" in me("exec", "true", status=1).stderr
    with me.at_a_terminal("exec", "--fold", "whoami") as terminal:
        terminal.answer("Passphrase for", PASSWORD)
        assert terminal.status() == 0
        assert terminal.shown().count("Passphrase") == 1 and "(3 nodes)\nlab" in terminal.shown()
    socket = tmp_path_factory.mktemp("a") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually(socket.exists)
            strangers = [me.home / f"other{number}" for number in range(7)]  # More than MaxAuthTries.
            for each in strangers:
                keygen("-t", "ed25519", "-N", "", "-f", each)
            adding = ["ssh-add", "-q", *strangers, lab.folder / "id_ed25519"]
            subprocess.run(adding, env=os.environ | {"SSH_AUTH_SOCK": str(socket)}, check=True)
            (me.home / ".ssh/config").write_text(f"IdentityAgent {socket}\n")
            assert outputs(me, "whoami") == ["lab"] * 3
            key.unlink()
            assert "too many keys" in me("exec", "true", status=1).stderr
        finally:
            agent.terminate()


def test_certificates_of_users_and_hosts(me, lab):
    authority, key, host = me.home / "ca", me.home / ".ssh/id_rsa", me.home / "host"
    for path, kind in ((authority, "ed25519"), (key, "rsa"), (host, "ed25519")):
        keygen("-t", kind, "-N", "", "-f", path)
    keygen("-s", authority, "-I", "user", "-n", "cert", f"{key}.pub")
    keygen("-s", authority, "-I", "host", "-h", "-n", "10.77.0.1", f"{host}.pub")
    for path in (f"{authority}.pub", host, f"{host}-cert.pub"):
        lab.ssh("node1", f"umask 077; sudo tee /srv/{os.path.basename(path)} >/dev/null", stdin=open(path).read())  # noqa: SIM115
    settings = "-o PidFile=none -o TrustedUserCAKeys=/srv/ca.pub -h /srv/host -c /srv/host-cert.pub"
    lab.ssh("node1", f"sudo chmod 600 /srv/host; sudo chmod 644 /srv/ca.pub; sudo /usr/sbin/sshd -p 2202 {settings}")
    trusted = (me.home / "ca.pub").read_text()
    (me.home / ".ssh/known_hosts").write_text(f"@cert-authority * {trusted}")
    (me.home / ".ssh/config").write_text("StrictHostKeyChecking yes\n")
    me.write("inventory.yaml", "cert@10.77.0.1:2202")
    assert outputs(me, "whoami") == ["cert"]
    (me.home / ".ssh/known_hosts").write_text(f"@cert-authority * {trusted}@revoked * {trusted}")
    assert "revoked" in me("exec", "true", status=1).stderr
    stranger, own = (me.home / ".ssh/id_rsa.pub").read_text(), (me.home / "host.pub").read_text()
    (me.home / ".ssh/known_hosts").write_text(f"@cert-authority * {stranger}[10.77.0.1]:2202 {own}")
    assert outputs(me, "whoami") == ["cert"]
    (me.home / ".ssh/known_hosts").write_text(f"@cert-authority * {stranger}")
    assert "is not trusted" in me("exec", "true", status=1).stderr


def test_a_bare_key_where_an_authority_should_vouch(me, lab):
    keygen("-t", "ed25519", "-N", "", "-f", me.home / "ca")
    (me.home / ".ssh/known_hosts").write_text(f"@cert-authority * {(me.home / 'ca.pub').read_text()}")
    configure(me, lab, "", "10.77.0.1")
    assert "is unknown" in me("exec", "true", status=1).stderr
    configure(me, lab, "StrictHostKeyChecking accept-new", "10.77.0.1")
    assert "recorded" in me("exec", "true").stderr


@pytest.mark.parametrize("port", [22, 2201], ids=["password", "keyboard-interactive"])
def test_login_by_password(me, port):
    me.write("inventory.yaml", f"ann@10.77.0.[1-3]:{port}")
    assert "--ask-pass" in me("exec", "true", status=1).stderr
    assert outputs(me, "whoami", env={"CLUSTERCTL_SSH_PASSWORD": PASSWORD}) == ["ann"] * 3
    refusals = me.json("exec", "true", env={"CLUSTERCTL_SSH_PASSWORD": "wrong"}, status=1)["nodes"].values()
    assert sorted("was not tried" in each["error"] for each in refusals) == [False, False, True]
    with me.at_a_terminal("exec", "whoami") as terminal:
        terminal.answer("SSH password for ann:", "a typo")
        terminal.expect("was refused")
        eventually(lambda: terminal.shown().count("SSH password for ann:") == 2)
        terminal.answer("", PASSWORD)
        assert terminal.status() == 0 and terminal.shown().count(": ann\n") == 3


def test_a_jump_hosts_password_is_asked_for_by_itself_and_ctrl_c_ends_a_prompt(me):
    (me.home / ".ssh/config").write_text("Host 10.77.0.2 10.77.0.3\n ProxyJump ann@10.77.0.1\n")
    me.write("inventory.yaml", "ann@10.77.0.[2-3]")
    with me.at_a_terminal("exec", "true") as terminal:
        terminal.answer("SSH password for ann@10.77.0.1:", PASSWORD)
        terminal.answer("SSH password for ann:", "\x03")
        assert terminal.status() == 130
        assert "Traceback" not in terminal.shown() and "Task" not in terminal.shown()


def test_no_program_inherits_a_password(me, lab):
    configure(me, lab, f'Match exec "env > {me.home}/seen"\n  ServerAliveCountMax 0', "10.77.0.1")
    me("exec", "true", env={"CLUSTERCTL_SSH_PASSWORD": "hunter2"})
    assert "hunter2" not in (me.home / "seen").read_text()


def test_an_entry_counts_whatever_its_comment_or_case(me, lab):
    own, other = (line.split(" ", 1)[1] for line in (lab.folder / "known_hosts").read_text().splitlines()[:2])
    configure(me, lab, "HostKeyAlias GPU1", "10.77.0.1")
    (me.home / ".ssh/known_hosts").write_text(f"GPU1 {other} José's\n")
    assert "has changed" in me("exec", "true", status=1).stderr
    (me.home / ".ssh/known_hosts").write_text(f"@revoked * {own} März\n")
    assert "revoked" in me("exec", "true", status=1).stderr


def test_strictness_in_another_file(me, lab):
    me.write("other.cfg", "StrictHostKeyChecking ask\n")
    ssh = {"user": "lab", "key": str(lab.folder / "id_ed25519"), "options": "-F other.cfg"}
    me.write("inventory.yaml", {"ssh": ssh, "nodes": ["10.77.0.1"]})
    assert "is unknown" in me("exec", "true", status=1).stderr


def test_bootstrap_by_password_installs_the_users_key(me, lab):
    keygen("-t", "ed25519", "-N", "", "-f", me.home / ".ssh/id_ed25519")
    me.write("inventory.yaml", "ann@10.77.0.[1-2]")
    with me.at_a_terminal("bootstrap", "--tags", "keys", "--ask-pass") as terminal:
        terminal.answer("SSH password:", PASSWORD)
        assert terminal.status() == 0
    assert outputs(me, "whoami") == ["ann", "ann"]
    for node in ("node1", "node2"):
        lab.ssh(node, "sudo rm -r ~ann/.ssh")


def test_sudo_with_a_password_is_tried_on_one_node_first(me, lab):
    me.write("inventory.yaml", "ann@10.77.0.[1-3]")
    me.write("play.yml", [{"hosts": "all", "become": True, "tasks": [{"assert": {"that": "ansible_user_uid == 0"}}]}])
    me.env["CLUSTERCTL_SSH_PASSWORD"] = PASSWORD
    assert "--ask-become-pass" in me("play", "play.yml", status=1).stderr
    me("play", "play.yml", env={"CLUSTERCTL_BECOME_PASSWORD": PASSWORD})
    assert outputs(me, "--become", "whoami; env", env={"CLUSTERCTL_BECOME_PASSWORD": PASSWORD})[0][:5] == "root\n"
    output = me("play", "play.yml", env={"CLUSTERCTL_BECOME_PASSWORD": "wrong"}, status=1).stderr
    assert "10.77.0.[1-3] failed: play.yml:1: sudo refused the password" in output
    assert sum(lab.ssh(f"node{n}", "sudo cat /var/tmp/tried", check=False).count("wrong") for n in (1, 2, 3)) == 1


def test_passwords_and_arguments_from_an_ansible_inventory(me, lab):
    jump = f'-o ProxyCommand="ssh -F {lab.folder}/ssh_config -oProxyCommand=none -W %h:%p node1"'
    variables = {"ansible_user": "ann", "ansible_password": PASSWORD, "ansible_become_password": PASSWORD}
    hosts = {"far": {"ansible_host": "10.77.0.3", "ansible_ssh_common_args": jump}}
    me.write("inventory.yaml", {"all": {"hosts": hosts, "vars": variables}})
    assert outputs(me, "echo ${SSH_CLIENT%% *}") == ["10.77.0.1"]
    assert outputs(me, "--become", "whoami") == ["root"]
    me("play", me.write("play.yml", [{"hosts": "all", "become": True, "tasks": [{"raw": "test $USER = root"}]}]))


def test_requiretty_is_named(me, lab):
    configure(me, lab, "", "notty@10.77.0.1")
    assert "!requiretty" in me("exec", "--become", "true", status=1).stderr


@pytest.mark.parametrize(
    ("setting", "new", "changed"),
    [
        ("", "recorded", "has changed"),
        ("StrictHostKeyChecking accept-new", "recorded", "has changed"),
        ("StrictHostKeyChecking yes", "is unknown", "has changed"),
        ("StrictHostKeyChecking ask", "is unknown", "has changed"),
        ("StrictHostKeyChecking no", "recorded", "warning: the host key of 10.77.0.1 has changed"),
        ("StrictHostKeyChecking yes\nUserKnownHostsFile none", "is unknown", "is unknown"),
    ],
)
def test_strict_host_key_checking(me, lab, setting, new, changed):
    configure(me, lab, setting, "10.77.0.1")
    known_hosts = me.home / ".ssh/known_hosts"
    assert new in me("exec", "true", status=int(new != "recorded")).stderr
    assert known_hosts.exists() == (new == "recorded")
    known_hosts.write_text(wrong := (lab.folder / "known_hosts").read_text().splitlines()[1].replace("0.2 ", "0.1 "))
    assert changed in me("exec", "true", status=int("warning" not in changed)).stderr
    assert known_hosts.read_text() == wrong
    if "warning" in changed:
        configure(me, lab, setting, "ann@10.77.0.1")
        me("exec", "true", env={"CLUSTERCTL_SSH_PASSWORD": PASSWORD}, status=1)
        assert "no port is forwarded" in me("ssh", "-i", "lab@10.77.0.1,", "all", "-NL", 6006, status=1).stderr


def test_asking_about_a_new_key_and_keeping_none(me, lab):
    configure(me, lab, "StrictHostKeyChecking ask\nHashKnownHosts yes\nHostKeyAlias first", "10.77.0.1")
    with me.at_a_terminal("exec", "true") as terminal:
        terminal.answer("first is new", "yes")
        assert terminal.status() == 0
    keygen("-F", "first", "-f", me.home / ".ssh/known_hosts")
    assert (me.home / ".ssh/known_hosts").read_text().startswith("|1|")
    configure(me, lab, "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null", "10.77.0.2")
    assert me("exec", "true").stderr == ""


def test_what_only_openssh_can_do_goes_through_it(me, lab):
    key = (lab.folder / "known_hosts").read_text().splitlines()[0].partition(" ")[2]
    (me.home / "revoked").write_text(f"{key}\n")
    configure(me, lab, f"RevokedHostKeys {me.home}/revoked", "10.77.0.1 10.77.0.2")
    me.write("play.yml", [{"hosts": "all", "become": True, "tasks": [{"ping": None}]}])
    done = me.json("play", "play.yml", status=1)["nodes"]
    assert (done["10.77.0.1"]["unreachable"], done["10.77.0.2"]["ok"]) == (1, 2)


@contextlib.contextmanager
def master_connection(me, lab, socket):
    argv = [*lab.inside(), "ssh", "-F", lab.folder / "ssh_config", "-oProxyCommand=none", "-MNS", socket, "node1"]
    with subprocess.Popen(argv) as master:
        try:
            eventually(socket.exists)
            yield
        finally:
            master.terminate()


def test_an_open_master_connection_is_used(me, lab, tmp_path_factory):
    socket = tmp_path_factory.mktemp("m") / "10.77.0.1"
    (me.home / ".ssh/config").write_text(f"ControlPath {socket.parent}/%h\nIdentityFile {me.home}/none\n")
    me.write("inventory.yaml", "lab@10.77.0.1")
    me("exec", "true", status=1)
    with master_connection(me, lab, socket):
        assert outputs(me, "hostname") == ["node1"]


def test_login_shells(me, lab):
    lab.ssh(
        "node3",
        "sudo sh -e",
        stdin="""
        (apt-get update && apt-get -y --no-install-recommends install zsh fish tcsh) >/dev/null </dev/null
        for shell in zsh fish tcsh; do
          useradd -m -s /usr/bin/$shell $shell; home=/home/$shell; mkdir -p $home/.config/fish; cp -r ~lab/.ssh $home
          for file in .zshenv .cshrc .config/fish/config.fish; do
            echo "printf hi; sh -c 'echo oh >&2'" > $home/$file
          done
          chown -R $shell $home; echo "$shell ALL=(ALL) NOPASSWD: ALL" >> /etc/sudoers.d/more
        done""",
    )
    nodes = [{"name": shell, "address": f"{shell}@10.77.0.3"} for shell in ("zsh", "fish", "tcsh")]
    me.write("inventory.yaml", {"ssh": {"key": str(lab.folder / "id_ed25519")}, "nodes": nodes})
    awkward = "a'b\"c\\\\ $d !e\n*"
    for ending in me.json("exec", "--become", "--", "printf", "%s", awkward)["nodes"].values():
        assert (ending["stdout"], ending["stderr"]) == (awkward, "")
    me("play", me.write("play.yml", [{"hosts": "all", "tasks": [{"ping": None, "become": True}]}]))


def test_each_failure_has_its_own_words_and_stops_no_other_node(me, lab):
    text = "ConnectTimeout 1\nHost strict\n HostName 10.77.0.2\n StrictHostKeyChecking yes\nHost stranger\n User nobody"
    text += (
        "\n HostName 10.77.0.3\nHost closed\n HostName 10.77.0.1\n Port 1\nHost mute\n HostName 10.77.0.1\n Port 8001"
    )
    mute = "import socket, time; s = socket.create_server(('', 8001)); time.sleep(600)"
    lab.ssh("node1", f'setsid python3 -c "{mute}" >/dev/null 2>&1 </dev/null & sleep .5')
    configure(me, lab, text, "10.77.0.1 nameless.invalid closed mute stranger strict")
    endings = me.json("exec", "true", status=1)["nodes"]
    assert endings.pop("10.77.0.1")["status"] == 0
    expected = ["does not resolve", "was refused", "no answer", "the login as 'nobody'", "is unknown"]
    for ending, words in zip(endings.values(), expected, strict=True):
        assert words in ending["error"]


def test_bootstrap_gives_a_node_its_python(me, lab):
    lab.ssh("node2", "sudo apt-get -y purge python3-minimal python3.11-minimal >/dev/null 2>&1")
    configure(me, lab, "", "10.77.0.2")
    assert outputs(me, "hostname") == ["node2"]
    assert "cannot be checked" in me("bootstrap", "--tags", "hostfiles", "--check").stderr
    assert "Install Python: 10.77.0.2 changed" in me("bootstrap", "--tags", "hostfiles").stderr
    assert me.json("bootstrap", "--tags", "hostfiles")["nodes"]["10.77.0.2"]["changed"] == 0

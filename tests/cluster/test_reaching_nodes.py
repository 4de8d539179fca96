"""That commands reach the machines which the user meant, in the way that was asked for."""

import os
import subprocess
import sys

import pytest
import yaml

from harness import Lab, User, eventually

pytestmark = [pytest.mark.root, pytest.mark.slow]

PASSWORD = "hunter2"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("reaching"), "light", 2) as lab:
        for node in ("node1", "node2"):
            lab.ssh(node, f"sudo sh -ec 'useradd -m ann; echo ann:{PASSWORD} | chpasswd'")
        lab.ssh("node1", "sudo ip address add 10.77.0.101/24 dev eth0")
        yield lab


@pytest.fixture
def me(tmp_path, lab):
    """A user on the lab's network, whose SSH configuration has the lab's login."""
    user = User(tmp_path, [*lab.inside(), sys.executable, "-m", "clusterctl"])
    user.write(user.home / ".ssh/config", f"User lab\nIdentityFile {lab.folder}/id_ed25519\n")
    return user


DIAL_RANK_0 = """
import os, socket, time
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    print("dialled by", socket.create_server(address).accept()[1][0])
else:
    while socket.socket().connect_ex(address):
        time.sleep(0.1)
"""


@pytest.mark.parametrize("name", ["localhost", "here"])
def test_the_others_reach_this_machine_when_it_is_listed_first(me, name):
    me.write("inventory.yaml", {"nodes": [{"name": name, "local": True}, "10.77.0.2"]})
    me.write("job.yaml", {"launcher": "direct", "command": ["python3", "-c", DIAL_RANK_0]})
    assert "127.0.0.1" not in me("launch", "job.yaml", "--dry-run").stdout
    assert "dialled by 10.77.0.2" in me("launch", "job.yaml", "--follow").stdout


def test_bootstrap_and_doctor_give_the_others_that_address_too(me):
    me.write("inventory.yaml", {"nodes": [{"name": "localhost", "local": True}, "10.77.0.2"]})
    task = {"assert": {"that": "hostvars.localhost.clusterctl_peer_address is match('10.77.')"}}
    me.write("site.yml", [{"hosts": "10.77.0.2", "gather_facts": False, "tasks": [task]}])
    me("play", "site.yml")
    pairs = [line for line in me("doctor", status=None).stdout.splitlines() if "pairs" in line.split()]
    assert pairs and all("ok" in line.split() for line in pairs), pairs


def test_a_playbook_that_is_a_step_of_bootstrap_has_ansibles_settings(me):
    me.write("inventory.yaml", {"nodes": ["10.77.0.2"], "vars": {"clusterctl_before": ["step.yml"]}})
    me.write("step.yml", [{"hosts": "all", "gather_facts": False, "tasks": [{"shell": "[[ $UID = 0 ]]"}]}])
    me.write("ansible.cfg", "[defaults]\nexecutable = /bin/bash\n[privilege_escalation]\nbecome = True\n")
    me("bootstrap", "--tags", "before")
    assert "cannot honour" in me("bootstrap", status=2, env={"ANSIBLE_HASH_BEHAVIOUR": "merge"}).stderr


def test_loopback_is_refused_as_the_address_for_others_to_dial(me):
    me.write("inventory.yaml", {"nodes": [{"name": "10.77.0.1", "cluster_address": "127.0.0.1"}, "10.77.0.2"]})
    assert "which is their own loopback" in me("launch", "hello", "--dry-run", status=2).stderr


@pytest.mark.parametrize("twin", ["10.77.0.101", "ann@10.77.0.101"])
def test_one_machine_under_two_addresses_is_refused(me, twin):
    me.write("inventory.yaml", f"10.77.0.1\n10.77.0.2\n{twin}\n")
    password = {"CLUSTERCTL_SSH_PASSWORD": PASSWORD}
    refusal = me("launch", "hello", "--dry-run", status=2, env=password).stderr
    assert "10.77.0.[1,101]: these nodes are one and the same machine" in refusal
    if twin == "10.77.0.101":
        assert "one and the same machine" in me("bootstrap", "--tags", "hostfiles", status=2).stderr
        assert "one and the same machine" in me("doctor", status=1).stdout
    me("launch", "hello", "--dry-run", "--limit", "!10.77.0.1", env=password)


def test_ssh_args_of_ansible_cfg_choose_the_way_and_forward_the_agent(me, lab, tmp_path):
    me.write("inventory.yaml", {"nodes": ["10.77.0.2"], "ssh": {"options": "-l lab"}})
    me.write(me.home / ".ssh/config", f"IdentityFile {lab.folder}/id_ed25519\nForwardAgent yes\n")
    task = {"shell": "echo $SSH_CLIENT; ssh-add -l", "register": "seen", "failed_when": False}
    me.write("site.yml", [{"hosts": "all", "gather_facts": False, "tasks": [task, {"debug": {"var": "seen.stdout"}}]}])
    env = {"SSH_AUTH_SOCK": str(tmp_path / "agent")}
    with subprocess.Popen(["ssh-agent", "-D", "-a", env["SSH_AUTH_SOCK"]], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually((tmp_path / "agent").exists)
            subprocess.run(["ssh-add", "-q", lab.folder / "id_ed25519"], env=os.environ | env, check=True)
            plain = me("play", "site.yml", env=env)
            me.write("ansible.cfg", "[ssh_connection]\nssh_args = -o ProxyJump=lab@10.77.0.1 -o ForwardAgent=yes\n")
            configured = me("play", "site.yml", env=env)
        finally:
            agent.terminate()
    for expected in ("10.77.0.1 ", "ED25519"):
        assert expected in configured.stdout + configured.stderr and expected not in plain.stdout + plain.stderr
    refusal = me("play", "site.yml", status=1, env={"ANSIBLE_SSH_ARGS": "-R 3128:localhost:3128"}).stderr
    assert "cannot honour -R" in refusal


def test_no_agent_is_forwarded_to_a_host_whose_key_has_changed(me, lab):
    key_of_node1 = (lab.folder / "known_hosts").read_text().splitlines()[0].split(" ", 1)[1]
    me.write(me.home / ".ssh/known_hosts", f"10.77.0.2 {key_of_node1}\n")
    me.write("inventory.yaml", "10.77.0.2 ansible_ssh_args='-A -o StrictHostKeyChecking=no'\n")
    me.write("site.yml", [{"hosts": "all", "gather_facts": False, "tasks": [{"ping": None}]}])
    assert "your agent is not forwarded" in me("play", "site.yml", status=1).stderr


def test_ansibles_password_file_logs_in(me):
    me.write("inventory.yaml", "10.77.0.2\n")
    me.write("password", f"{PASSWORD}\n")
    me.write("ansible.cfg", "[defaults]\nremote_user = ann\nconnection_password_file = password\n")
    me.write("site.yml", [{"hosts": "all", "tasks": [{"assert": {"that": "ansible_user_id == 'ann'"}}]}])
    me("play", "site.yml")


def test_a_jump_host_never_gets_the_nodes_password(me):
    me.write("inventory.yaml", {"nodes": ["ann@10.77.0.2"], "ssh": {"jump": "ann@10.77.0.1"}})
    for_nodes = {"CLUSTERCTL_SSH_PASSWORD": PASSWORD}
    assert "set $CLUSTERCTL_JUMP_PASSWORD" in me("exec", "true", status=1, env=for_nodes).stderr
    me("exec", "true", env=for_nodes | {"CLUSTERCTL_JUMP_PASSWORD": PASSWORD})


def test_a_proxy_command_cannot_ask_at_the_terminal(me):
    hop = "ssh -F /dev/null -o UserKnownHostsFile=known -o StrictHostKeyChecking=accept-new -W %h:%p ann@10.77.0.1"
    me.write("inventory.yaml", yaml.safe_dump({"nodes": ["10.77.0.2"], "ssh": {"options": [f"-o ProxyCommand={hop}"]}}))
    with me.at_a_terminal("exec", "true") as terminal:
        assert terminal.status() == 1
        assert "password:" not in terminal.shown() and "use ProxyJump" in terminal.shown()


def test_the_forwards_of_an_ssh_configuration_do_not_stop_a_playbook(me):
    me.write("inventory.yaml", "Host one\n HostName 10.77.0.1\n LocalForward 8888 127.0.0.1:8888\n SendEnv LANG\n")
    me.write("site.yml", [{"hosts": "all", "gather_facts": False, "tasks": [{"ping": None}]}])
    assert me.json("play", "site.yml")["nodes"]["one"]["ok"] == 1

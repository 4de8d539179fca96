"""Bootstrap against Debian's firewalld on node1 and its ufw on node2. The tests follow each other."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness import Lab, eventually

pytestmark = [pytest.mark.root, pytest.mark.slow, pytest.mark.rig]

INSTALL = "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends python3"
FIREWALLS = {
    "node1": f"""{INSTALL} firewalld netbase; systemctl start firewalld
        firewall-cmd --zone=trusted --add-source=192.0.2.7; firewall-cmd --runtime-to-permanent
        firewall-cmd --add-port=8080/tcp""",
    "node2": f"{INSTALL} ufw; ufw allow ssh; ufw allow from 192.0.2.7; ufw deny 40000; ufw --force enable",
    "node3": INSTALL,
}
OPEN = ("-e", "clusterctl_open_firewall=true")
RULES = {"node1": "firewall-cmd --list-all-zones; firewall-cmd --permanent --list-all-zones", "node2": "ufw status"}


def sh(lab, node, script):
    return lab.ssh(node, "sudo sh -e 2>&1", stdin=script)


def listen(lab):
    for node in RULES:
        sh(lab, node, "systemd-run -p WorkingDirectory=/var/empty python3 -m http.server 40000")
        eventually(lambda node=node: reaches(lab, node, node))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("firewalls"), "machine", 3) as lab:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda node: sh(lab, node, f"mkdir -p /var/empty; {FIREWALLS[node]}"), FIREWALLS))
        listen(lab)
        yield lab


def reaches(lab, source, target):
    dial = f"timeout 2 bash -c ': </dev/tcp/10.77.0.{target[-1]}/40000' && echo open"
    return lab.ssh(source, dial, check=False) == "open\n"


def rules(lab):
    return {node: sh(lab, node, script) for node, script in RULES.items()}


def bootstrap(user, *flags, status=0):
    done = user("bootstrap", "--json", "--tags", "firewall", *flags, status=status)
    return " ".join(done.stderr.split()), [each["changed"] for each in json.loads(done.stdout)["nodes"].values()]


def test_unasked_it_names_the_firewall_and_changes_nothing(lab, user):
    before = rules(lab)
    for flags in ((), ("-e", "clusterctl_use_root=false", *OPEN)):
        output, changes = bootstrap(lab.admit(user), *flags)
        assert "firewalld is active" in output and "ufw is active" in output and changes == [0, 0, 0]
    output, changes = bootstrap(user, "--check", *OPEN)
    assert "ufw would trust 10.77.0.1, 10.77.0.3." in output and changes == [1, 1, 0]
    assert rules(lab) == before
    assert not reaches(lab, "node3", "node1") and not reaches(lab, "node3", "node2")


def test_asked_it_lets_the_peers_in_once(lab, user):
    output, changes = bootstrap(lab.admit(user), *OPEN)
    assert "firewalld now trusts 10.77.0.2, 10.77.0.3." in output and changes == [1, 1, 0]
    assert all(reaches(lab, source, target) for source in FIREWALLS for target in RULES)
    assert bootstrap(user, *OPEN)[1] == [0, 0, 0]
    assert "is active" not in bootstrap(user)[0]
    assert "8080/tcp" in rules(lab)["node1"]  # A reload would have dropped it.


def test_that_outlasts_a_reboot(lab):
    lab("reboot", "node[1-2]")
    eventually(lambda: lab.ssh("node1", "sudo firewall-cmd --state", check=False) == "running\n")
    listen(lab)
    assert "Status: active" in rules(lab)["node2"]
    assert reaches(lab, "node3", "node1") and reaches(lab, "node3", "node2")


def test_a_node_outside_the_limit_stays_trusted(lab, user):
    assert bootstrap(lab.admit(user), "--limit", "node[1-2]", *OPEN)[1] == [0, 0]


def test_a_node_that_left_is_shut_out_and_the_administrators_rules_stay(lab, user):
    inventory = yaml.safe_load(lab.inventory.read_text())
    user.write("inventory.yaml", inventory | {"nodes": inventory["nodes"][:2]})
    assert bootstrap(user, *OPEN)[1] == [1, 1]
    assert not reaches(lab, "node3", "node1") and not reaches(lab, "node3", "node2")
    assert reaches(lab, "node1", "node2") and reaches(lab, "node2", "node1")
    assert all("192.0.2.7" in each and "10.77.0.3" not in each for each in rules(lab).values())


def test_an_administrators_rule_against_a_peer_is_not_overruled(lab, user):
    sh(lab, "node1", "firewall-cmd --zone=drop --add-source=10.77.0.3")
    sh(lab, "node2", "ufw deny from 10.77.0.3")
    output, _ = bootstrap(lab.admit(user), *OPEN, status=1)
    assert "ZONE_CONFLICT" in output and "ufw has another rule" in output
    assert not reaches(lab, "node3", "node1") and not reaches(lab, "node3", "node2")

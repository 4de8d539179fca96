"""A host whose real firewall admits only SSH and clusterctl's own ports."""

import pytest

from harness import Lab

pytestmark = [pytest.mark.rig, pytest.mark.root, pytest.mark.slow]

NFTABLES = """
nft -f - <<END
table inet site {
    chain incoming {
        type filter hook input priority 0; policy drop;
        ct state established,related accept
        iif lo accept
        tcp dport { 22, 29501-29999 } accept
    }
}
END
"""
IPTABLES = """
iptables -A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT; iptables -A INPUT -i lo -j ACCEPT
iptables -A INPUT -p tcp -m multiport --dports 22,29501:29999 -j ACCEPT; iptables -A INPUT -j REJECT
"""
# By package: how to close the node, what doctor then names, the fix that it gives, and how to open the node.
FIREWALLS = {
    "nftables": (
        NFTABLES,
        "nftables, with the rule: policy drop (chain inet site incoming)",
        "nft insert rule",
        "nft insert rule inet site incoming ip saddr 10.77.0.1 accept",
    ),
    "iptables": (
        IPTABLES,
        "iptables, with the rule: -A INPUT -j REJECT",
        "iptables -I INPUT",
        "iptables -I INPUT -s 10.77.0.1 -j ACCEPT",
    ),
    "ufw": (
        "ufw allow 22/tcp; ufw allow 29501:29999/tcp; ufw --force enable",
        "ufw, with the rule: -P INPUT DROP",
        "clusterctl_open_firewall",
        "ufw allow from 10.77.0.1",
    ),
    "firewalld": (
        "systemctl start firewalld; firewall-cmd --add-port=29501-29999/tcp",
        "firewalld, with the rule: reject with icmpx admin-prohibited (chain inet firewalld ",
        "clusterctl_open_firewall",
        "firewall-cmd --zone=trusted --add-source=10.77.0.1",
    ),
}


@pytest.mark.parametrize("package", FIREWALLS)
def test_doctor_and_a_launch_name_the_firewall_until_it_admits_the_peers(user, tmp_path_factory, package):
    close, named, fix, admit = FIREWALLS[package]
    with Lab(tmp_path_factory.mktemp("machines"), "machine", 2) as lab:
        ctl = lab.admit(user)
        # firewalld needs /etc/protocols to start, and does not bring the program nft.
        packages = "firewalld netbase nftables" if package == "firewalld" else package
        install = f"apt-get -qq update; apt-get -qq install --no-install-recommends {packages} </dev/null\n"
        lab.ssh("node2", "sudo sh -e", stdin=install + close)
        (finding,) = (each for each in ctl.json("doctor", status=1)["findings"] if each["level"] == "fail")
        assert (finding["check"], finding["nodes"]) == ("firewall", ["node2"])
        assert "29501 to 29999 but not on others" in finding["message"] and named in finding["message"]
        assert fix in finding["fix"]
        refusal = ctl("launch", ctl.job("all_reduce.py", launcher="torchrun"), status=1).stderr
        assert "node2: admits node1" in refusal and named in refusal
        assert named in ctl("launch", ctl.job("report.py"), "--follow").stderr

        lab.ssh("node2", f"sudo {admit}")
        ctl("doctor")
        assert "admits" not in ctl("launch", ctl.job("report.py"), "--follow").stderr

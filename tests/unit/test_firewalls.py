"""Who is blamed for a closed port. tests/rigs/test_firewall_checks.py has the real firewalls."""

import socket

import pytest

from clusterctl.doctor.firewalls import judge, turned_away
from clusterctl.node.doctor import firewall, peers
from clusterctl.node.network import PORTS

UFW = {"name": "ufw", "rule": ""}
RULESET = """\
table inet site {
	chain forward {
		type filter hook forward priority filter; policy drop;
	}

	chain incoming {
		type filter hook input priority filter; policy POLICY;
		tcp dport { 22, 29501-29999 } accept comment "we drop the rest"
		RULE
		ct state invalid drop
	}
}
"""


@pytest.mark.parametrize(
    ("ours", "chosen", "found", "expected"),
    [
        ("", "", UFW, None),
        ("", peers.SILENT, None, "29501 to 29999 but not on others"),
        ("", "connection refused", UFW, "ranks would hang. It runs ufw"),
        (peers.SILENT, peers.SILENT, UFW, "no port that was tried. It runs ufw"),
        (peers.SILENT, peers.SILENT, None, None),
        (peers.STALLED, peers.STALLED, UFW, None),
    ],
)
def test_a_firewall_is_blamed_only_on_evidence(ours, chosen, found, expected):
    closed = turned_away(*({"n1": {"problems": {"n2": problem}}} for problem in (ours, chosen)))
    verdict = judge(closed["n2"], found) if closed else None
    assert (verdict.level == "fail" and expected in verdict.message) if expected else verdict is None


@pytest.mark.parametrize(
    ("policy", "rule", "expected"),
    [("drop", "udp dport 53 drop", "policy drop"), ("accept", "counter reject", "counter reject"), ("accept", "", "")],
)
def test_the_rule_that_is_named_is_one_for_incoming_connections(policy, rule, expected):
    named = firewall.nftables_rule(RULESET.replace("POLICY", policy).replace("RULE", rule))
    assert named == (expected and f"{expected} (chain inet site incoming)")


def test_both_kinds_of_port_answer_and_are_given_back():
    listening = peers.serve_greeting("127.0.0.1", "token", "n1")
    assert listening["port"] in PORTS and listening["any_port"] not in PORTS
    for port in (listening["port"], listening["any_port"]):
        assert peers.dial("127.0.0.1", {"n1": ("127.0.0.1", port)}, "token", 30)["problems"] == {"n1": ""}
    listeners = peers._greeters["token"]
    assert all(each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN) for each in listeners)
    peers.stop_greeting("token")
    assert [each.fileno() for each in listeners] == [-1, -1]

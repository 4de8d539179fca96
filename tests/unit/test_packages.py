import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node.modules.packages import openpgp
from clusterctl.node.modules.packages.debian import source_lines
from clusterctl.node.modules.packages.debian.apt_choice import Offer, Wanted, parse_policy
from clusterctl.node.modules.packages.debian.apt_get import reports_change
from clusterctl.node.modules.packages.debian.apt_key import lookup_url
from clusterctl.node.modules.packages.package_facts import origins_in
from clusterctl.node.modules.packages.redhat.dnf_program import planned_in
from clusterctl.node.modules.packages.redhat.rpm import Rpm
from clusterctl.node.modules.packages.requirements import is_plainly_met, rejoin_requirements, versions_in
from clusterctl.node.modules.packages.versions import compare_debian, compare_rpm
from clusterctl.node.modules.task import Failed
from harness import REPOSITORY

KEYS = REPOSITORY / "tests/ansible/cases/files/keys"
VERSIONS = st.from_regex(r"([01]:)?[01][01a.~+]{0,3}(-[01a~]{1,2})?", fullmatch=True)
POLICY = """\
libc6:i386:
  Installed: 2.36-9
  Candidate: 1:2.37-1
  Version table:
     1:2.37-1 500
        500 http://mirror.test/debian sid/main i386 Packages
 *** 2.36-9 -1
        100 http://mirror.test/debian old/main i386 Packages
        100 /var/lib/dpkg/status
awk:
  Installed: (none)
  Candidate: (none)
  Version table:
"""


def test_requirements_keep_their_own_commas():
    assert rejoin_requirements(["torch>=2", " <3", "a[b", "c]", "~/src"]) == ["torch>=2,<3", "a[b,c]", "~/src"]


def test_an_old_pips_list_settles_only_names_and_exact_versions():
    versions = versions_in("Typing_Extensions==4.0\ntorch==2.1+cu121\n")
    wanted = ["typing-extensions", "torch==2.1", "torch==2.2", "torch>=3", "numpy"]
    assert [is_plainly_met(each, versions) for each in wanted] == [True, True, False, False, False]


@pytest.mark.skipif(not shutil.which("dpkg"), reason="dpkg is the judge")
@given(VERSIONS, VERSIONS)
def test_debian_versions_are_ordered_as_dpkg_does(left, right):
    relation = {-1: "lt", 0: "eq", 1: "gt"}[compare_debian(left, right)]
    assert subprocess.run(["dpkg", "--compare-versions", left, relation, right]).returncode == 0


def test_rpm_versions_are_ordered():
    rising = ["1.0~rc1", "1.0", "1.0^git1", "1.0a", "1.0.1-1", "1.0.1-2.el9", "1.9", "1.10", "1:0.1"]
    for number, left in enumerate(rising):
        assert [compare_rpm(left, right) for right in rising] == [1] * number + [0] + [-1] * (len(rising) - number - 1)


@given(st.text("-ab=>*/ ~?(", max_size=6))
def test_no_name_can_pass_for_an_option_of_apt(text):
    try:
        wanted = Wanted.parse(text)
    except Failed:
        return
    assert "".join(wanted) == text.strip()
    assert wanted.name[0] not in "-~/"


def test_apts_policy_is_read():
    assert parse_policy(POLICY) == {"libc6:i386": Offer("1:2.37-1", ["1:2.37-1", "2.36-9"]), "awk": Offer(None, [])}
    files = " 100 http://mirror.test/debian old/main i386 Packages\n     release v=12,o=Debian,a=old\n"
    assert origins_in(files, POLICY) == {"libc6:i386": "Debian"}


def test_packages_that_are_kept_back_are_no_change():
    assert not reports_change("0 upgraded, 0 newly installed, 0 to remove and 12 not upgraded.\n")
    assert reports_change("0 upgraded, 0 newly installed, 1 downgraded, 0 to remove and 0 not upgraded.\n")


def test_dnfs_table_is_read_where_a_row_is_broken():
    table = """\
Installing:
 a-very-long-name
                x86_64   3:550.1-1.el9   cuda    1 M
     replacing  old.x86_64 1-1
Upgrading:
 bash           x86_64   5.2-1           base    1 M

Transaction Summary
"""
    coming, going = planned_in(table, [Rpm.parse("bash (none) 5.1 1 x86_64")])
    assert [*map(str, coming)] == ["a-very-long-name-3:550.1-1.el9.x86_64", "bash-5.2-1.x86_64"]
    assert [*map(str, going)] == ["bash-5.1-1.x86_64"]


@given(st.lists(st.sampled_from(["", "# words", "deb a b", "#deb x y", "deb-src  x y # why"])).map("\n".join))
def test_a_source_that_is_added_and_removed_leaves_the_other_lines(text):
    added = source_lines.appended(text, "deb x y")
    assert source_lines.has(added, "deb x y", even_disabled=False)
    assert source_lines.without(added, "deb x y").splitlines() == text.splitlines()


def test_a_key_is_armoured_as_gpg_does():
    text = (KEYS / "first.asc").read_bytes()
    [key] = openpgp.parse_keys(text)
    assert key.primary.fingerprint == "A6832BE0A13B94F67CA3A7699C2C5F424F442820"
    assert openpgp.armoured(key.packets) == text


@given(st.integers(0, 250), st.integers(0, 8), st.binary(max_size=8))
def test_a_damaged_key_is_read_whole_or_not_at_all(at, lost, noise):
    packets = openpgp.parse_keys((KEYS / "lapsed.asc").read_bytes())[0].packets
    damaged = packets[:at] + noise + packets[at + lost :]
    assert b"".join(key.packets for key in openpgp.parse_keys(damaged)) in (b"", damaged)


@pytest.mark.parametrize(
    ("keyserver", "start"),
    [("keys.test", "http://keys.test:11371"), ("hkp://keys.test:80", "http://keys.test:80"), ("hkps://k", "https://k")],
)
def test_a_keyserver_is_asked_over_http(keyserver, start):
    assert lookup_url(keyserver, "AB") == f"{start}/pks/lookup?op=get&options=mr&search=0xAB"

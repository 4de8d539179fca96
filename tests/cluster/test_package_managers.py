"""What a comparison with Ansible cannot show of the package modules."""

import json
import signal
import subprocess

import pytest

from clusterctl.playbook.module_table import HOMES
from harness import REPOSITORY, Lab, eventually

pytestmark = [pytest.mark.root, pytest.mark.slow]

FINGERPRINT = "A6832BE0A13B94F67CA3A7699C2C5F424F442820"
KEYS = REPOSITORY / "tests/ansible/cases/files/keys"
# Installing `slow` goes on until /srv/go exists.
PREPARE = """
cd /srv
for name in slow quick other; do
  mkdir -p $name/DEBIAN
  printf 'Package: %s\\nVersion: 1\\nArchitecture: all\\nMaintainer: m\\nDescription: d\\n' $name >$name/DEBIAN/control
  script='touch /srv/started; until [ -e /srv/go ]; do echo waiting; sleep 0.1; done'
  [ $name != slow ] || { printf '#!/bin/sh\\n%s\\n' "$script" >slow/DEBIAN/postinst; chmod 755 slow/DEBIAN/postinst; }
  dpkg-deb -b $name $name.deb
done
: >/etc/apt/sources.list
echo 'Acquire::http::Proxy::127.0.0.1 "DIRECT"; Acquire::Retries "0";' >/etc/apt/apt.conf.d/99zz
setsid python3 -m http.server -b 127.0.0.1 8000 >/dev/null 2>&1 </dev/null &
"""
# A module in a process of its own, with a task that notes what it is told and what it runs.
DRIVER = """
import importlib, json, pathlib, sys
sys.path.insert(0, "/opt")
from clusterctl.node.modules import task
homes, name, environment, arguments = json.load(sys.stdin)
ppa = importlib.import_module(homes["apt_repository"].replace("apt_repository", "ppa"))
ppa.API = ppa.KEYSERVER = "http://127.0.0.1:8000"
said, ran = [], []
def tell(kind, text):
    said.append(text)
    pathlib.Path("/srv/go").touch()
sys.addaudithook(lambda event, values: event == "subprocess.Popen" and ran.append(values[1][0]))
settings = task.Task(check=False, diff=False, environment=environment, tell=tell)
result = task.perform_with(settings, homes[name], name, arguments)
print(json.dumps({**result, "said": said, "ran": ran}))
"""


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("packages"), "light", 1) as lab:
        lab.ssh("node1", "sudo sh -e", stdin=PREPARE)
        code = subprocess.check_output(["tar", "c", "--exclude=__pycache__", "clusterctl/node"], cwd=REPOSITORY)
        subprocess.run(["ssh", "-F", lab.folder / "ssh_config", "node1", "sudo tar xC /opt"], input=code, check=True)
        yield lab


@pytest.fixture
def sh(debian):
    def run(script, stdin=""):
        return debian.ssh("node1", ["sudo", "sh", "-c", script], stdin=stdin).strip()

    run("dpkg -P slow quick other; rm -f /srv/go /srv/started")
    return run


@pytest.fixture
def call(debian):
    def run(module, environment=None, **arguments):
        request = json.dumps([HOMES, module, environment or {}, arguments])
        return json.loads(debian.ssh("node1", ["sudo", "python3", "-ISc", DRIVER], stdin=request))

    return run


def test_apt_names_who_holds_the_lock_and_waits_for_it(sh, call):
    pid = sh("dpkg -i /srv/slow.deb >/dev/null 2>&1 </dev/null & echo $!")
    eventually(lambda: sh("ls /srv").count("started"))
    holder = f"process {pid} (dpkg -i /srv/slow.deb)"

    impatient = call("apt", deb="/srv/quick.deb", lock_timeout=0)
    assert impatient["failed"] and holder in impatient["msg"]
    patient = call("apt", deb="/srv/quick.deb")
    assert patient["changed"] and len(patient["said"]) == 1 and holder in patient["said"][0]
    assert sh("dpkg-query -Wf '${Status},' slow quick") == "install ok installed," * 2


def test_ctrl_c_ends_the_wait_for_a_lock(debian, user, sh):
    sh("setsid dpkg -i /srv/slow.deb >/dev/null 2>&1 </dev/null & until [ -e /srv/started ]; do sleep .1; done")
    task = {"apt": {"deb": "/srv/quick.deb"}, "become": True}
    playbook = debian.admit(user).write("play.yml", [{"hosts": "all", "gather_facts": False, "tasks": [task]}])
    with user.start("play", playbook) as process:
        assert "is held by process" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert "stopped while it waited" in process.communicate()[1]
    sh("touch /srv/go; until dpkg --configure -a; do sleep .1; done")


def test_nothing_to_change_costs_one_program(sh, call):
    result = call("apt", name=["bash", "dpkg>=1.0", "sed=*", "tar:all"])
    assert (result["changed"], result["ran"]) == (False, ["dpkg-query"])
    result = call("package", name=["quick", "other"], state="absent")
    assert (result["changed"], result["ran"]) == (False, ["dpkg-query"])


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_apt_finishes_when_the_controller_ends(debian, user, sh, ending):
    tasks = [{"apt": {"deb": "/srv/slow.deb", "policy_rc_d": 101}}]
    path = debian.admit(user).write(
        "play.yml", [{"hosts": "all", "gather_facts": False, "become": True, "tasks": tasks}]
    )
    sh("echo mine >/usr/sbin/policy-rc.d")
    controller = user.start("play", path)
    eventually(lambda: sh("ls /srv").count("started") or controller.poll() is not None)
    assert controller.poll() is None, controller.communicate()
    controller.send_signal(ending)
    sh("sleep 1; touch /srv/go")
    controller.communicate()
    eventually(lambda: sh("cat /usr/sbin/policy-rc.d*") == "mine")
    assert sh("dpkg-query -Wf '${Status}' slow") == "install ok installed"


def test_an_unreachable_mirror_fails_an_update(sh, call):
    result = call("apt_repository", repo="deb http://127.0.0.1:1/none ./", update_cache_retries=2)
    assert result["failed"] and result["ran"] == ["apt-get"] * 2
    assert "127_0_0_1" not in sh("ls /etc/apt/sources.list.d")


def test_a_ppas_key_comes_from_a_keyserver_and_needs_no_apt_key(sh, call):
    answer = json.dumps({"signing_key_fingerprint": FINGERPRINT})
    sh("mkdir -p /srv/~team/+archive /srv/pks; cat >/srv/~team/+archive/tools", stdin=answer)
    sh("cat >/srv/pks/lookup", stdin=(KEYS / "second.asc").read_text() + (KEYS / "first.asc").read_text())
    arguments = {"repo": "ppa:team/tools", "codename": "noble", "update_cache": False}

    assert call("apt_repository", {"PATH": "/nowhere"}, **arguments)["changed"]
    assert not call("apt_repository", **arguments)["changed"]
    line = "deb https://ppa.launchpadcontent.net/team/tools/ubuntu noble main"
    assert sh("cat /etc/apt/sources.list.d/ppa_team_tools_noble.list") == line
    held = call("apt_key", id=FINGERPRINT, keyring=f"/etc/apt/trusted.gpg.d/{FINGERPRINT[-16:]}.gpg")
    assert held["before"] == [FINGERPRINT[-16:], "31E920B955942250"]  # And not the other key that was served.
    assert call("apt_repository", state="absent", **arguments)["sources_removed"]

"""The real dockerd, apt and dnf, with stand-ins for the hardware and for NVIDIA's packages.

The tests of a node build on each other. node1 stays Debian, and node2 comes to pass for Rocky Linux.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import FIXTURES, REPOSITORY, Lab

pytestmark = [pytest.mark.root, pytest.mark.slow]

VENDORS = "http://127.0.0.1:8000"
TOOLKIT = f"{VENDORS}/libnvidia-container"
SETTINGS = {
    "clusterctl_nvidia_toolkit_url": TOOLKIT,
    "clusterctl_cuda_url": f"{VENDORS}/cuda",
    "clusterctl_docker_url": f"{VENDORS}/docker",
    "clusterctl_mount_s3_url": f"{VENDORS}/mount-s3",
    "clusterctl_kernel_headers": ["kernel-headers"],
}
GPU, NVSWITCH, NPU = "0x10de:0x030200", "0x10de:0x068000", "0x19e5:0x120000"
SOURCES = "/etc/apt/sources.list.d"
OURS = f"{SOURCES}/clusterctl-nvidia-container-toolkit.list"
DAEMON_JSON = "/etc/docker/daemon.json"
ALL_FILES = "find / -xdev ! -type d ! -path '/var/log/*' ! -path '/var/lib/sudo/*' -printf '%p %C@\\n' | sort"
PURGE = f"""
dpkg -P nvidia-container-toolkit nvidia-container-toolkit-base libnvidia-container-tools libnvidia-container1
rm -f {SOURCES}/*nvidia* /usr/share/keyrings/nvidia* /etc/apt/trusted.gpg.d/nvidia* {DAEMON_JSON}
systemctl reset-failed docker; systemctl restart docker
"""
IMAGE = "tar ch /usr/bin/env /usr/bin/sleep $(ldd /usr/bin/env | grep -o '/[^ ]*') | docker import - tiny"
PREPARE = {
    "node1": ("debian", ""),
    "node2": ("rhel", "dnf dnf-plugins-core rpm createrepo-c"),
}


class Node:
    def __init__(self, lab, user, name):
        self.lab, self.user, self.name = lab, lab.admit(user, vars=SETTINGS), name

    def sh(self, script, check=True):
        return self.lab.ssh(self.name, "sudo sh -e 2>&1", stdin=script, check=check).strip()

    def plug_in(self, *devices):
        script = "mountpoint -q /sys/bus || mount -t tmpfs pci /sys/bus; rm -rf /sys/bus/pci"
        for number, (vendor, kind) in enumerate(each.split(":") for each in devices):
            folder = f"/sys/bus/pci/devices/{number}"
            script += f"\nmkdir -p {folder}; echo {vendor} >{folder}/vendor; echo {kind} >{folder}/class"
        self.sh(script)

    def bootstrap(self, tags, *flags, status=0, **variables):
        """What it said, and how many tasks changed something."""
        settings = [word for name, value in variables.items() for word in ("-e", f"clusterctl_{name}={value}")]
        done = self.user("bootstrap", "--json", "--limit", self.name, "--tags", tags, *flags, *settings, status=status)
        return " ".join(done.stderr.split()), json.loads(done.stdout)["nodes"][self.name]["changed"]

    def takes_gpus(self):
        output = self.sh("docker run --pull never --rm --network none --gpus all tiny env", check=False)
        assert "NVIDIA_VISIBLE_DEVICES=all" in output or "could not select device driver" in output, output
        return "NVIDIA_VISIBLE_DEVICES=all" in output

    def version_of(self, package):
        return self.sh(f"dpkg-query -Wf '${{Version}}' {package}", check=False)


@pytest.fixture(scope="module")
def fresh_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("gpus"), "machine", 2) as lab:
        yield lab


@pytest.fixture(scope="module")
def lab(fresh_lab):
    def prepare(name):
        family, tools = PREPARE[name]
        script = f"""
            apt-get -qq update; apt-get -qq install --no-install-recommends gpg gpg-agent {tools}
            echo 'Acquire::http::Proxy::127.0.0.1 "DIRECT"; Acquire::Retries "0";' >/etc/apt/apt.conf.d/99zz"""
        fresh_lab.ssh(name, "sudo sh -e", stdin=script)
        fresh_lab.ssh(name, f"sudo python3 - {family}", stdin=(FIXTURES / "vendor_repositories.py").read_text())

    with ThreadPoolExecutor() as pool:
        list(pool.map(prepare, PREPARE))
    return fresh_lab


@pytest.fixture
def debian(lab, user):
    return Node(lab, user, "node1")


@pytest.fixture
def without_toolkit(debian):
    debian.sh(PURGE)
    return debian


def test_check_mode_on_a_fresh_node_tells_all_and_writes_nothing(fresh_lab, user):
    node = Node(fresh_lab, user, "node1")
    node.plug_in(GPU, NVSWITCH, NPU)
    mounts = [
        {"path": "/data", "type": "nfs", "source": "127.0.0.1:/export"},
        {"path": "/scratch", "type": "lustre", "source": "127.0.0.1@tcp:/scratch"},
        *({"path": f"/{kind}", "type": kind, "source": "s3://b", "endpoint": VENDORS} for kind in ("s3fs", "mount-s3")),
    ]
    user.env |= {"AWS_ACCESS_KEY_ID": "someone", "AWS_SECRET_ACCESS_KEY": "hush-hush"}
    before = node.sh(ALL_FILES)
    flags = ("--check", "--diff", "-e", json.dumps({"clusterctl_mounts": mounts}))
    tags = "storage,nvidia_driver,ascend,docker,nvidia_toolkit"
    output, _ = node.bootstrap(tags, *flags, nvidia_driver=580, allow_reboot=True)
    for news in ("Driver 580 would", "Fabric Manager would", "Docker would", TOOLKIT, "+127.0.0.1:/export /data nfs"):
        assert news in output
    assert "hush-hush" not in output and "failed" not in output
    assert node.sh(ALL_FILES) == before


def test_a_node_without_a_gpu_gets_nothing(debian):
    debian.plug_in()
    output, changes = debian.bootstrap("nvidia_driver,ascend,docker,nvidia_toolkit", nvidia_driver=True)
    assert changes == 0 and "There is no NVIDIA GPU here" in output


def test_without_root_the_parts_are_named(debian):
    debian.plug_in(GPU, NVSWITCH)
    output, changes = debian.bootstrap("nvidia_driver,docker,nvidia_toolkit", nvidia_driver=True, use_root=False)
    assert changes == 0 and "the NVIDIA driver, Fabric Manager, Docker, the NVIDIA Container Toolkit" in output


def test_a_gpu_brings_docker_and_the_toolkit(debian):
    debian.plug_in(GPU)
    debian.sh(f"""mkdir -p /etc/docker; echo '{{"labels": ["rack=7"]}}' >{DAEMON_JSON}""")
    output, _ = debian.bootstrap("nvidia_driver,docker,nvidia_toolkit")
    assert "no driver. To install one" in output
    debian.sh(f"{IMAGE}; : >/etc/apt/sources.list")
    assert debian.takes_gpus() and debian.sh("cat /run/hook-calls") == "prestart"
    info = json.loads(debian.lab.ssh("node1", "docker info --format '{{json .}}'"))  # With no sudo.
    assert info["Labels"] == ["rack=7"] and "nvidia" in info["Runtimes"]
    assert "signed-by=/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg" in debian.sh(f"cat {OURS}")
    assert debian.bootstrap("nvidia_driver,docker,nvidia_toolkit")[1] == 0


def test_a_login_whose_sudo_takes_a_password_joins_the_group_docker_only_on_request(debian):
    debian.sh("""
        useradd -m ann; echo ann:sesame | chpasswd; cp -r ~lab/.ssh ~ann; chown -R ann: ~ann
        echo 'ann ALL=(ALL) ALL' >/etc/sudoers.d/ann""")
    debian.user.env["CLUSTERCTL_BECOME_PASSWORD"] = "sesame"
    output, _ = debian.bootstrap("docker", "-e", "ansible_user=ann")
    assert debian.sh("id -nG ann") == "ann" and "clusterctl_docker_group=true" in output
    debian.bootstrap("docker", "-e", "ansible_user=ann", docker_group=True)
    assert debian.sh("id -nG ann") == "ann docker"


def test_a_version_is_installed_on_request_without_a_restart(debian):
    daemon = debian.sh("cat /run/docker.pid")
    debian.bootstrap("nvidia_toolkit", nvidia_toolkit_version="1.17.8")
    assert debian.version_of("nvidia-container-toolkit libnvidia-container1") == "1.17.8-1" * 2
    assert debian.sh("cat /run/docker.pid") == daemon


def test_someone_elses_working_install_is_left_alone(debian):
    debian.sh(f"rm {OURS} {DAEMON_JSON}; systemctl restart docker")
    assert debian.bootstrap("docker,nvidia_toolkit")[1] == 0
    assert debian.takes_gpus()


def test_a_broken_daemon_json_is_refused_before_any_change(without_toolkit):
    node = without_toolkit
    node.sh(f"""printf '{{\\n"labels": [],\\n}}' >{DAEMON_JSON}""")
    output, changes = node.bootstrap("nvidia_toolkit", nvidia_toolkit=True, status=1)
    assert changes == 0 and f"{DAEMON_JSON}:3: this is not JSON" in output
    # Where nobody asked for the toolkit, the rest of bootstrap goes on.
    assert "Containers cannot use the GPUs yet" in node.bootstrap("nvidia_toolkit")[0]


def test_a_source_that_apt_rejects_is_taken_out_again(without_toolkit):
    node = without_toolkit
    theirs = f"deb {VENDORS}/nvidia-docker/gone /"
    stranger = (REPOSITORY / "tests/ansible/cases/files/keys/first.asc").read_text()
    node.sh(f"""
        echo {theirs} >{SOURCES}/nvidia-docker.list
        mkdir /srv/vendors/forged; cd /srv/vendors/forged; ln -s ../libnvidia-container/stable
        echo '{stranger}' >gpgkey""")
    output, _ = node.bootstrap("nvidia_toolkit", nvidia_toolkit=True, nvidia_toolkit_url=f"{VENDORS}/forged", status=1)
    assert "NO_PUBKEY" in output and "Its sources are as they were before" in output
    assert node.sh(f"cat {SOURCES}/*; ls /usr/share/keyrings | grep nvidia || true") == theirs


def test_an_old_source_stays_and_running_containers_are_spared(without_toolkit):
    node = without_toolkit
    old = f"deb {TOOLKIT}/stable/ubuntu18.04/$(ARCH) /"
    node.sh(f"""
        echo '{old}' >{SOURCES}/nvidia-docker.list
        cp /srv/vendors/libnvidia-container/gpgkey /etc/apt/trusted.gpg.d/nvidia.asc
        docker run -d --pull never --rm --network none --name busy tiny sleep 600""")
    output, _ = node.bootstrap("nvidia_toolkit")
    assert node.sh(f"cat {SOURCES}/nvidia-docker.list") == old
    assert node.version_of("nvidia-container-toolkit") == "1.18.0-1"
    assert "That would stop the containers that are running" in output and not node.takes_gpus()
    node.sh("docker kill busy")
    assert node.bootstrap("nvidia_toolkit")[1] == 1
    assert node.takes_gpus()


def test_the_nodes_own_entry_for_the_repository_is_used(without_toolkit):
    node = without_toolkit
    node.sh(f"""
        cp /srv/vendors/libnvidia-container/gpgkey /etc/apt/mine.asc
        printf 'Types: deb\\nURIs: %s\\nSuites: /\\nSigned-By: /etc/apt/mine.asc\\n' \\
          {TOOLKIT}/stable/deb/$(dpkg --print-architecture)/ >{SOURCES}/nvidia.sources; : >{DAEMON_JSON}""")
    before = node.sh(f"grep -r '' {SOURCES}")
    node.bootstrap("nvidia_toolkit", nvidia_toolkit=True)
    assert node.sh(f"grep -r '' {SOURCES}") == before and node.takes_gpus()


def test_entries_that_break_apt_become_comments(without_toolkit):
    node = without_toolkit
    keyless, other = f"deb {TOOLKIT}/stable/deb/$(ARCH) /", f"deb [trusted=yes] {VENDORS}/system /"
    node.sh(f"""
        printf '%s\\n' '{keyless}' '{other}' >{SOURCES}/nvidia-and-more.list
        printf 'Types: deb\\nURIs: %s\\nSuites: /\\nSigned-By: /etc/apt/mine.asc\\n' \\
          '{TOOLKIT}/stable/deb/$(ARCH)' >{SOURCES}/nvidia.sources
        echo '<!doctype html>' >{SOURCES}/nvidia-docker.list""")
    output, _ = node.bootstrap("nvidia_toolkit", nvidia_toolkit=True)
    assert "They are now comments" in output and node.takes_gpus()
    assert node.sh(f"cat {SOURCES}/nvidia-and-more.list") == f"# Set aside by clusterctl: {keyless}\n{other}"
    node.sh("apt-get -qq update")


def test_settings_that_dockerd_refuses_are_put_back(without_toolkit):
    node = without_toolkit
    node.sh(f"""
        echo '{{"labels": []}}' >{DAEMON_JSON}; mkdir /run/systemd/system/docker.service.d; cd /run/systemd/system
        printf '[Service]\\nExecStartPre=sh -c "! grep nvidia {DAEMON_JSON}"\\n' >docker.service.d/fussy.conf
        systemctl daemon-reload""")
    output, _ = node.bootstrap("nvidia_toolkit", nvidia_toolkit=True, status=1)
    assert f"{DAEMON_JSON} is as it was before" in output
    assert node.sh(f"cat {DAEMON_JSON}; systemctl is-active docker") == '{"labels": []}\nactive'
    node.sh("rm -r /run/systemd/system/docker.service.d; systemctl daemon-reload")


def test_the_driver_comes_with_its_own_fabric_manager_and_no_reboot(debian):
    debian.plug_in(GPU, NVSWITCH)
    boot = debian.sh(f"echo 'deb [trusted=yes] {VENDORS}/system /' >{SOURCES}/system.list; cat /run/boot_id")
    output, _ = debian.bootstrap("nvidia_driver", nvidia_driver=580)
    assert "A reboot is needed before driver 580.95.05 works" in output
    assert debian.version_of("nvidia-open nvidia-fabricmanager") == "580.95.05-1" * 2
    assert debian.sh("apt-mark showhold").split() == ["nvidia-driver-cuda", "nvidia-fabricmanager", "nvidia-open"]
    output, changes = debian.bootstrap("nvidia_driver", nvidia_driver=580)
    assert changes == 0 and "A reboot is needed" in output
    assert debian.sh("cat /run/boot_id") == boot


def test_a_driver_is_never_replaced(debian):
    output, changes = debian.bootstrap("nvidia_driver", nvidia_driver=590, status=1)
    assert changes == 0 and "It has driver 580.95.05" in output


def test_a_reboot_that_is_allowed_brings_the_gpus_up(debian):
    boot = debian.sh("cat /run/boot_id")
    debian.bootstrap("nvidia_driver,hostfiles", nvidia_driver=580, allow_reboot=True)
    assert debian.sh("cat /run/boot_id") != boot
    assert debian.sh("systemctl is-active nvidia-fabricmanager") == "active"
    assert "node1 slots=2" in debian.sh("cat ~lab/clusterctl/hostfiles/deepspeed")


def test_podman_gets_a_description_that_follows_the_driver(debian):
    debian.plug_in(GPU)
    stale = "kind: nvidia.com/gpu libcuda.so.550.54.14"
    debian.sh(f"ln -s /bin/true /usr/bin/podman; mkdir /etc/cdi; echo {stale} >/etc/cdi/nvidia.yaml")
    debian.bootstrap("nvidia_toolkit")
    assert "libcuda.so.580.95.05" in debian.sh("cat /etc/cdi/nvidia.yaml")
    assert debian.sh("cat /etc/cdi/nvidia.yaml.old") == stale
    assert debian.bootstrap("nvidia_toolkit")[1] == 0


def test_a_driver_that_a_boot_did_not_help_is_not_rebooted_again(debian):
    boot = debian.sh("rm /run/nvidia-loaded; cat /run/boot_id")
    output, _ = debian.bootstrap("nvidia_driver", nvidia_driver=580, allow_reboot=True, status=1)
    assert "though the node has booted with it" in output and debian.sh("cat /run/boot_id") == boot


def test_an_ascend_node_is_told_where_cann_is(debian):
    debian.plug_in(NPU)
    debian.sh("""
        mkdir -p /usr/local/Ascend/driver /usr/local/Ascend/ascend-toolkit; cd /usr/local/Ascend
        echo Version=24.1.rc2 >driver/version.info; touch ascend-toolkit/set_env.sh""")
    output, changes = debian.bootstrap("nvidia_driver,ascend,docker,nvidia_toolkit")
    assert changes == 0 and "own Ascend driver, 24.1.rc2" in output
    assert "source: [/usr/local/Ascend/ascend-toolkit/set_env.sh]" in output


def test_the_rhel_family_with_debians_dnf(lab, user):
    node = Node(lab, user, "node2")
    node.plug_in(GPU, NVSWITCH)
    node.sh(f"""
        rm /etc/os-release /etc/debian_version; printf 'ID=rocky\\nID_LIKE=rhel\\nVERSION_ID=10.0\\n' >/etc/os-release
        mkdir -p /etc/yum.repos.d /etc/dnf/vars; echo 10 >/etc/dnf/vars/releasever; groupadd docker
        rm /usr/lib/python3/dist-packages/dnf-plugins/local.py  # Only Debian turns this plugin on.
        printf '[system]\\nname=System\\nbaseurl={VENDORS}/system\\ngpgcheck=0\\n' >/etc/yum.repos.d/system.repo""")
    output, _ = node.bootstrap("nvidia_toolkit", nvidia_toolkit=True, nvidia_toolkit_url=f"{VENDORS}/none", status=1)
    assert "so it was taken out again" in output and node.sh("ls /etc/yum.repos.d") == "system.repo"

    everything = "nvidia_driver,docker,nvidia_toolkit"
    output, _ = node.bootstrap(everything, nvidia_driver=580)
    assert "A reboot is needed" in output and "rescued" not in output
    wanted = "nvidia-open nvidia-fabricmanager docker-ce nvidia-container-toolkit"
    assert node.sh(f"rpm -q --qf '%{{VERSION}} ' {wanted}") == "580.95.05 580.95.05 28 1.18.0"
    assert "nvidia-fabricmanager-0:580.95.05" in node.sh("dnf -q versionlock list")
    assert "nvidia" in node.sh(f"systemctl is-enabled -q docker; cat {DAEMON_JSON}")
    assert node.bootstrap(everything, nvidia_driver=580)[1] == 0

"""Bootstrap on hosts that come with a vendor's packages, with the real apt and dnf. The tests follow each other.

The vendors' packages and the hardware are stand-ins. node1 stays Debian, and node2 passes for Rocky Linux.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import FIXTURES, Lab

pytestmark = [pytest.mark.root, pytest.mark.slow, pytest.mark.rig]

VERSION = "580.95.05"
# deb NAME VERSION MAINTAINER [FIELD...] puts a package in a repository of its own, and `have` installs one instead.
TOOLS = r"""
build() {
  tree=$(mktemp -d); chmod 755 $tree; mkdir $tree/DEBIAN; file=$1_$2.deb
  printf 'Package: %s\nVersion: %s\nMaintainer: %s\nArchitecture: all\nDescription: d\n' "$1" "$2" "$3" >$tree/control
  shift 3; for field; do echo "$field"; done >>$tree/control
  cp $tree/control /tmp/control; mv $tree/control $tree/DEBIAN
  mkdir -p /srv/own; dpkg-deb -Znone -b $tree /srv/own/$file >/dev/null
}
have() { build "$@"; dpkg -i /srv/own/$file >/dev/null; }
deb() {
  build "$@"; cd /srv/own
  { cat /tmp/control; echo Filename: $file; echo Size: $(stat -c %s $file)
    echo SHA256: $(sha256sum $file | cut -d' ' -f1); echo; } >>Packages
  echo 'deb [trusted=yes] file:/srv/own /' >/etc/apt/sources.list.d/own.list
}
program() { mkdir -p "${1%/*}"; printf '#!/bin/sh\n%s\n' "$2" >"$1"; chmod +x "$1"; }
device() {
  mountpoint -q /sys/bus || mount -t tmpfs pci /sys/bus
  mkdir -p /sys/bus/pci/devices/$1; cd /sys/bus/pci/devices/$1; echo $2 >vendor; echo $3 >class
  printf "$4" >vpd; chmod 600 vpd
}
"""
SMI = f"""case $1 in
  *persistence_mode) cat /run/mode 2>/dev/null || echo Disabled ;;
  --persistence-mode=1) systemctl is-active -q nvidia-persistenced && echo Enabled >/run/mode ;;
  -L) echo GPU 0: A ;;
  *) echo {VERSION} ;;
esac"""
# As Ubuntu's, it has no [Install], and stops when nothing needs it.
PERSISTENCED = "[Unit]\nStopWhenUnneeded=true\n[Service]\nExecStart=sleep infinity"
VENDORS = "http://127.0.0.1:8000"


class Node:
    def __init__(self, lab, user, name):
        self.lab, self.name = lab, name
        self.user = lab.admit(user, vars={"clusterctl_cuda_url": f"{VENDORS}/cuda"})

    def sh(self, script):
        return self.lab.ssh(self.name, "sudo sh -e 2>&1", stdin=TOOLS + script).strip()

    def bootstrap(self, tags, *flags, status=0, **variables):
        settings = [word for name, value in variables.items() for word in ("-e", f"clusterctl_{name}={value}")]
        done = self.user("bootstrap", "--json", "--limit", self.name, "--tags", tags, *flags, *settings, status=status)
        return " ".join(done.stderr.split()), json.loads(done.stdout)["nodes"][self.name]["changed"]

    def versions(self, *packages):
        return self.sh(f"dpkg-query -Wf '${{db:Status-Status}} ${{Version}}\\n' {' '.join(packages)}").splitlines()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    def prepare(name, family, tools):
        script = f"""
            apt-get -qq update; apt-get -qq install --no-install-recommends python3 gpg gpg-agent {tools}
            echo 'Acquire::http::Proxy::127.0.0.1 "DIRECT";' >/etc/apt/apt.conf.d/99zz"""
        lab.ssh(name, "sudo sh -e", stdin=script)
        lab.ssh(name, f"sudo python3 - {family}", stdin=(FIXTURES / "vendor_repositories.py").read_text())

    with Lab(tmp_path_factory.mktemp("vendors"), "machine", 2) as lab:
        with ThreadPoolExecutor() as pool:
            list(pool.map(prepare, ["node1", "node2"], ["debian", "rhel"], ["", "dnf rpm createrepo-c"]))
        yield lab


@pytest.fixture
def debian(lab, user):
    return Node(lab, user, "node1")


def test_a_vendors_ucx_stays_and_bootstrap_goes_on_without_mpi(debian):
    debian.sh("have ucx 1.15.0 Mellanox 'Conflicts: libucx0'")
    output, _ = debian.bootstrap("packages")
    assert "openmpi-bin would remove ucx" in output and "Not done: Open MPI" in output
    assert debian.versions("ucx") == ["installed 1.15.0"] and debian.sh("command -v pdsh")


def test_a_vendors_mpi_is_found_off_the_path(debian):
    debian.sh("dpkg -P ucx; program /usr/mpi/gcc/openmpi-4.1.7a1/bin/mpirun true")
    output, changes = debian.bootstrap("packages")
    assert changes == 0 and "`prepend: {PATH: /usr/mpi/gcc/openmpi-4.1.7a1/bin}`" in output


def test_a_vendors_build_of_a_library_stays_and_the_distributions_is_upgraded(debian):
    debian.sh("have libibumad3 1.0mlnx1 Mellanox")
    output, _ = debian.bootstrap("packages", infiniband=True)
    assert "replace libibumad3 1.0mlnx1 with" in output and "Not done: the InfiniBand tools" in output
    assert debian.versions("libibumad3") == ["installed 1.0mlnx1"]
    debian.sh("""have libibumad3 1.1 "$(apt-cache show libibumad3 | sed -n 's/^Maintainer: //p' | head -n 1)" """)
    assert "Not done" not in debian.bootstrap("packages", infiniband=True)[0]
    assert debian.sh("command -v ibstat")


def test_headers_that_left_the_repository_call_for_a_new_kernel(debian):
    debian.sh("device 0 0x10de 0x030200")
    output, changes = debian.bootstrap("nvidia_driver", nvidia_driver=580, status=1)
    assert changes == 0 and "upgrade the kernel (`apt-get dist-upgrade`), reboot" in output


def test_the_headers_of_kernels_to_come_are_installed_too(debian):
    debian.sh("""
        : >/etc/apt/sources.list; have linux-image-rented 1 Debian; deb linux-headers-rented 1 Debian
        deb linux-headers-$(uname -r) 1 Debian""")
    debian.bootstrap("nvidia_driver", nvidia_driver=580, nvidia_hold=False)
    assert debian.versions("linux-headers-rented", "linux-headers-$(uname -r)") == ["installed 1"] * 2


def test_persistence_mode_comes_on_and_outlasts_a_reboot(debian):
    debian.sh(f"""
        program /usr/bin/nvidia-smi '{SMI}'
        echo '{PERSISTENCED}' >/lib/systemd/system/nvidia-persistenced.service""")
    assert debian.bootstrap("nvidia_driver", nvidia_persistence=False)[1] == 0
    assert debian.bootstrap("nvidia_driver", "--check")[1] > 0 and debian.sh("cat /run/mode || :") != "Enabled"
    debian.bootstrap("nvidia_driver")
    assert debian.sh("cat /run/mode") == "Enabled" and debian.bootstrap("nvidia_driver")[1] == 0
    debian.lab("reboot", "node1")
    debian.sh("systemctl is-system-running --wait || :; device 0 0x10de 0x030200")
    assert debian.sh("cat /run/mode; systemctl is-active nvidia-persistenced").split() == ["Enabled", "active"]


@pytest.mark.parametrize(
    ("release", "needs", "loss"),
    [
        (2, "nvidia-kernel-common-580-server", "remove nvidia-kernel-common-580"),
        (3, "nvidia-kernel-common-580 (>= 580.100)", f"replace nvidia-kernel-common-580 {VERSION}-1 with 580.105.08-1"),
    ],
)
def test_fabric_manager_does_not_change_the_driver(debian, release, needs, loss):
    debian.sh(f"""
        rm /srv/own/Packages; mv /etc/apt/sources.list.d/clusterctl-cuda* /root 2>/dev/null || :
        have nvidia-kernel-common-580 {VERSION}-1 Ubuntu
        deb nvidia-kernel-common-580 580.105.08-1 Ubuntu
        deb nvidia-kernel-common-580-server {VERSION}-1 Ubuntu 'Conflicts: nvidia-kernel-common-580'
        deb nvidia-fabricmanager-580 {VERSION}-{release} Ubuntu 'Depends: {needs}'; apt-get -qq update""")
    output, changes = debian.bootstrap("nvidia_driver", fabric_manager=True, status=1)
    assert changes == 0 and f"would {loss}." in output
    assert debian.versions("nvidia-kernel-common-580") == [f"installed {VERSION}-1"]


def test_a_b200_gets_fabric_manager_its_subnet_manager_and_the_module(debian):
    debian.sh(r"""
        rm /srv/own/Packages; deb nvlsm 2025.06 NVIDIA; apt-get -qq update
        program /usr/local/sbin/modprobe 'echo $1 >/run/modprobed'; device 1 0x15b3 0x020700 '\202\000ConnectX-7'""")
    assert "Fabric Manager" not in debian.bootstrap("nvidia_driver")[0]
    debian.sh(r"device 2 0x15b3 0x020700 '\202\000ConnectX7 mezz\000VA\013MLX:SMDL=SW_MNG'")
    assert "It has an NVSwitch and Fabric Manager is not running" in debian.bootstrap("nvidia_driver")[0]
    debian.bootstrap("nvidia_driver", nvidia_driver=True)
    assert debian.versions("nvlsm") == ["installed 2025.06"]
    state = "systemctl is-active nvidia-fabricmanager; cat /run/modprobed; tail -n 1 /etc/modules-load.d/clusterctl*"
    assert debian.sh(state).split() == ["active", "ib_umad", "ib_umad"]
    assert debian.bootstrap("nvidia_driver", nvidia_driver=True)[1] == 0


def test_dnf_neither_obsoletes_nor_upgrades_a_vendors_package(lab, user):
    node = Node(lab, user, "node2")
    node.sh(r"""
        rm /etc/os-release /etc/debian_version; printf 'ID=rocky\nID_LIKE=rhel\nVERSION_ID=10.0\n' >/etc/os-release
        mkdir -p /etc/yum.repos.d /etc/dnf/vars; echo 10 >/etc/dnf/vars/releasever
        printf '[own]\nname=Own\nbaseurl=file:///srv/own\ngpgcheck=0\n' >/etc/yum.repos.d/own.repo
        make() {
          printf 'Name: %s\nVersion: %s\nVendor: %s\n%s\n' "$@" >/tmp/spec
          printf 'Release: 1\nSummary: s\nLicense: MIT\nBuildArch: noarch\n%%description\n%%files\n' >>/tmp/spec
          rpmbuild --quiet -bb -D '_rpmdir /srv/own' /tmp/spec
        }
        make mpi-theirs 1 Mellanox ''; make libibverbs 1 Mellanox ''; rpm -i /srv/own/noarch/*
        make openmpi 4 Rocky 'Obsoletes: mpi-theirs'; make libibverbs 2 Rocky ''; make python3-pip 1 Rocky ''
        for name in rdma-core libibverbs-utils infiniband-diags perftest; do
          make $name 2 Rocky 'Requires: libibverbs = 2'
        done
        createrepo_c -q /srv/own""")
    output, _ = node.bootstrap("packages", infiniband=True, epel=False)
    assert "would remove mpi-theirs." in output and "would replace libibverbs 1-1 with 2-1." in output
    assert node.sh("rpm -q --qf '%{VENDOR} ' mpi-theirs libibverbs") == "Mellanox Mellanox"
    output, _ = node.bootstrap("nvidia_driver", "-e", '{"has_nvidia": true}', nvidia_driver=580, status=1)
    assert "`dnf upgrade kernel`" in output

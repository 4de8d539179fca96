"""Prints each package that an install of the arguments would remove, and each of a vendor's that it would replace.

Where the package manager finds no way to install them, it prints nothing: the real install then says why.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from typing import NamedTuple

# These must match the loaded module, so they stay as they are even where the distribution built them.
DRIVER = re.compile(r"nvidia|^(lib)?cuda|^lib(nv(?!me)|xnvctrl)|nvlsm|nvsdm|nccl|amdgpu-|rocm|^ascend|lustre")
# Vendors ship their own builds of these, under the distribution's names.
NETWORK = re.compile(r"rdma|ibverbs|^libib(u?mad|netdisc)|infiniband|perftest|ucx|openmpi|pmix|libfabric|mlnx|hcoll")
# dnf 4 breaks a row after a long name.
DNF_ROW = re.compile(r"^ (\S+)\s+\w+\s+((?:\d+:)?[^\s-]+-\S+)\s", re.MULTILINE)


class Installed(NamedTuple):
    version: str
    is_held: bool
    maker: str


def output_of(*argv: str) -> str:
    return subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace").stdout


def installed_packages(family: str) -> dict[str, Installed]:
    if family == "Debian":
        listing = output_of("dpkg-query", "-Wf", "${Package} ${Version} ${db:Status-Abbrev}| ${Maintainer}\n")
    else:
        listing = output_of("rpm", "-qa", "--qf", "%{NAME} %{VERSION}-%{RELEASE} ii | %{VENDOR}\n")
    rows = re.findall(r"^(\S+) (\S+) (.)[^nc].\| (.*)", listing, re.MULTILINE)
    return {
        name: Installed(version, want == "h", maker.replace("(none)", "").strip())
        for name, version, want, maker in rows
    }


def apt_changes(output: str) -> dict[str, str | None]:
    """The new version of each installed package that changes, or None for one that goes."""
    changes: dict[str, str | None] = dict(re.findall(r"^Inst ([^\s:]+)\S* \[\S+\] \((\S+)", output, re.MULTILINE))
    return {**changes, **dict.fromkeys(re.findall(r"^(?:Remv|Purg) ([^\s:]+)", output, re.MULTILINE))}


def dnf_changes(output: str) -> dict[str, str | None]:
    """As `apt_changes`. dnf removes what a new package obsoletes without being allowed to."""
    # dnf 4 adds the architecture to the name, and dnf 5 lists the old version of an upgrade this way too.
    replaced = re.findall(r"^ +replacing +(\S+?)(?:\.(?:noarch|x86_64|aarch64|i686))?\s", output, re.MULTILINE)
    changes: dict[str, str | None] = dict.fromkeys(replaced)
    for rows in re.findall(r"^(?:Upgrading|Downgrading)\b.*:\n((?: .*\n)+)", output, re.MULTILINE):
        changes.update(DNF_ROW.findall(rows))
    return changes


def simulate(family: str, wanted: list[str], recommends: bool) -> dict[str, str | None]:
    if family == "Debian":
        flags = ["--allow-downgrades", "--allow-change-held-packages", *["--no-install-recommends"] * (not recommends)]
        return apt_changes(output_of("apt-get", "-y", "--simulate", *flags, "install", "--", *wanted))
    return dnf_changes(output_of("dnf", "--assumeno", f"--setopt=install_weak_deps={recommends}", "install", *wanted))


def maker_of(family: str, name: str, version: str) -> str:
    if family == "Debian":
        record = output_of("apt-cache", "show", f"{name}={version}")
    else:
        record = output_of("dnf", "-qy", "repoquery", "--qf", "Maintainer: %{vendor}\n", f"{name}-{version}")
    return "".join(re.findall(r"^Maintainer: (.*)", record, re.MULTILINE)[:1]).strip()


def losses(family: str, wanted: list[str], may_replace: str, recommends: bool) -> list[str]:
    installed = installed_packages(family)
    intended = {name for name in installed if may_replace and re.fullmatch(may_replace, name)}
    guarded = {name for name, each in installed.items() if each.is_held or DRIVER.search(name) or NETWORK.search(name)}
    wanted = [name for name in wanted if name not in installed or name in intended]
    # A simulation takes a second or two, and the real apt is told to remove nothing.
    if not wanted or (family == "Debian" and not guarded):
        return []
    found = []
    for name, version in sorted(simulate(family, wanted, recommends).items()):
        if version is None:
            found.append(f"remove {name}")
        elif (
            name in guarded - intended
            and (old := installed[name]).version != version
            and (old.is_held or DRIVER.search(name) or old.maker != maker_of(family, name, version))
        ):
            found.append(f"replace {name} {old.version} with {version}")
    return found


if __name__ == "__main__":
    os.environ["LC_ALL"] = "C"
    for loss in losses(os.environ["FAMILY"], sys.argv[1:], os.environ["MAY_REPLACE"], bool(os.environ["RECOMMENDS"])):
        print(loss)

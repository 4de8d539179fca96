from __future__ import annotations

import contextlib
import fnmatch
import os
from typing import Callable

from clusterctl.node.accelerators import count_accelerators
from clusterctl.node.facts import distribution, hardware, interfaces, software, storage
from clusterctl.node.facts.subsets import chosen_groups
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.refusal import Refusal
from clusterctl.node.system_files import Facts, names_in


@module()
def setup(
    task: Task,
    *,
    gather_subset: list[str] | None = None,
    filter: list[str] | None = None,  # noqa: A002
    fact_path: str = "/etc/ansible/facts.d",
    gather_timeout: int = 10,
) -> Result:
    """Gather facts.

    `fqdn` and `domain` come from the host's name and /etc/hosts, never from DNS. A mount that does not answer within
    `gather_timeout` has no sizes. These facts are not gathered: `lvm`, `systemd`, `system_capabilities`, `iscsi_iqn`,
    `hostnqn`, `fibre_channel_wwn`, `locally_reachable_ips`, facter's and ohai's, an interface's `features` and
    timestamping, and a disk's `host` and `wwn`. Distributions other than Debian are tested by their release files
    alone. Firmware, SELinux, hypervisor, partition, bond and InfiniBand facts have not met the real thing.
    """
    try:
        groups = chosen_groups(gather_subset or [])
    except KeyError as error:
        problem = f"clusterctl has no subset of facts named {error}: try all, min, hardware, network or virtual"
        raise Failed(problem) from None
    gatherers: dict[str, Callable[[], Facts]] = {
        "apparmor": software.apparmor,
        "chroot": software.chroot,
        "cmdline": software.cmdline,
        "date_time": software.date_time,
        "distribution": distribution.distribution,
        "dns": software.dns,
        "env": lambda: {"env": task.environ},
        "fips": software.fips,
        "hardware": lambda: {**hardware.hardware(), **storage.storage(gather_timeout)},
        "loadavg": software.loadavg,
        "local": lambda: {"local": _local_facts(task.expand(fact_path), task.environ)},
        "lsb": distribution.lsb,
        "network": interfaces.network,
        "pkg_mgr": distribution.pkg_mgr,
        "platform": software.platform,
        "python": software.python,
        "selinux": software.selinux,
        "service_mgr": distribution.service_mgr,
        "ssh_pub_keys": software.ssh_pub_keys,
        "user": software.user,
        "virtual": hardware.virtual,
    }
    patterns = [each for each in filter or [] if each]
    found = {name: value for group in groups for name, value in gatherers[group]().items()}
    found["clusterctl_whereabouts"] = interfaces.whereabouts()
    if _passes("ansible_clusterctl_accelerators", patterns):
        with contextlib.suppress(Refusal):  # A node whose driver is broken still has to be provisioned.
            found["clusterctl_accelerators"] = count_accelerators()
    facts = {f"ansible_{name}": value for name, value in found.items()}
    facts.update(gather_subset=gather_subset or ["all"], module_setup=True)
    return {"ansible_facts": {name: value for name, value in facts.items() if _passes(name, patterns)}}


def _passes(name: str, patterns: list[str]) -> bool:
    return not patterns or any(fnmatch.fnmatch(name, start + each) for each in patterns for start in ("", "ansible_"))


def _local_facts(folder: str, environment: dict[str, str]) -> Facts:
    names = [name for name in names_in(folder) if name.endswith(".fact") and not name.startswith(".")]
    if not names:
        return {}
    from clusterctl.node.facts.local import local_fact  # Few nodes have any, and configparser is slow to import.

    return {name[: -len(".fact")]: local_fact(os.path.join(folder, name), environment) for name in names}

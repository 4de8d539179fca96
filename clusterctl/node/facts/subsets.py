"""What `gather_subset` means."""

from __future__ import annotations

# Each group of facts that is gathered as one, and the other names that select it.
_MINIMAL = {
    "apparmor": "",
    "cmdline": "",
    "date_time": "",
    "distribution": "distribution_major_version distribution_release distribution_version os_family",
    "dns": "",
    "env": "",
    "fips": "",
    "local": "",
    "lsb": "",
    "pkg_mgr": "",
    "platform": "architecture kernel kernel_version machine machine_id python_version system",
    "python": "",
    "selinux": "",
    "service_mgr": "",
    "ssh_pub_keys": "ssh_host_pub_keys ssh_host_key_dsa_public ssh_host_key_ecdsa_public ssh_host_key_ed25519_public "
    "ssh_host_key_rsa_public",
    "user": "effective_group_ids effective_user_id real_user_id user_dir user_gecos user_gid user_id "
    "user_shell user_uid",
}
_GROUPS = {
    **_MINIMAL,
    "chroot": "is_chroot",
    "hardware": "devices mounts processor processor_cores processor_count",
    "loadavg": "",
    "network": "all_ipv4_addresses all_ipv6_addresses default_ipv4 default_ipv6 interfaces",
    "virtual": "virtualization_role virtualization_type virtualization_tech_guest virtualization_tech_host",
}
_NEEDS = {
    "hardware": ("platform",),
    "network": ("platform", "distribution"),
    "pkg_mgr": ("distribution",),
    "service_mgr": ("platform", "distribution"),
}
_MEANINGS = {name: {group} for group, others in _GROUPS.items() for name in (group, *others.split())}


def chosen_groups(subsets: list[str]) -> list[str]:
    """The KeyError is for a name that selects nothing. To leave out such a name is no error."""
    wanted, unwanted, named = set(_MINIMAL), set(), set()
    for subset in map(str.strip, subsets or ["all"]):
        if subset == "all":
            wanted |= set(_GROUPS)
        elif subset in ("!all", "!min"):
            unwanted |= set(_MINIMAL) if subset == "!min" else set(_GROUPS) - set(_MINIMAL)
        elif subset.startswith("!"):
            unwanted.add(subset[1:])
        elif subset != "min":
            named |= _MEANINGS[subset]
    groups = (wanted - unwanted) | named
    return sorted(groups.union(*(_NEEDS.get(group, ()) for group in groups)))

"""Where each module's function is. Its file is imported only when a playbook names it."""

import keyword

FAMILIES = {
    "commands": "async_status command raw script shell",
    "files": "blockinfile copy fetch file find ini_file lineinfile replace slurp stat tempfile template",
    "transfers": "get_url git unarchive uri",
    "packages": "apt apt_key apt_repository deb822_repository dnf dpkg_selections package package_facts pip rpm_key "
    "yum_repository",
    "accounts": "authorized_key getent group known_hosts user",
    "system": "hostname modprobe mount reboot service service_facts setup sysctl systemd wait_for wait_for_connection",
    "control": "assert debug fail import_role import_tasks include_role include_tasks include_vars meta pause ping "
    "set_fact validate_argument_spec",
}
OTHER_NAMES = {"gather_facts": "setup", "systemd_service": "systemd", "yum": "dnf"}
# All others are in ansible.builtin.
COLLECTIONS = {
    "authorized_key": "ansible.posix",
    "ini_file": "community.general",
    "modprobe": "community.general",
    "mount": "ansible.posix",
    "sysctl": "ansible.posix",
}
_ON_CONTROLLER = (
    "assert copy debug fail fetch include_vars meta pause raw reboot script set_fact template unarchive "
    "validate_argument_spec wait_for_connection"
)
_SUBFOLDERS = {
    **dict.fromkeys(("apt", "apt_key", "apt_repository", "deb822_repository", "dpkg_selections"), "debian."),
    **dict.fromkeys(("dnf", "rpm_key", "yum_repository"), "redhat."),
}


def python_name(module: str) -> str:
    """That of the module's file and of its function."""
    return f"{module}_" if keyword.iskeyword(module) else module


HOMES = {
    name: f"clusterctl.playbook.actions.{python_name(name)}"
    if name in _ON_CONTROLLER.split()
    else f"clusterctl.node.modules.{family}.{_SUBFOLDERS.get(name, '')}{name}"
    for family, names in FAMILIES.items()
    for name in names.split()
}
HOMES |= {name: "clusterctl.playbook.actions.includes" for name in HOMES if name.endswith(("_role", "_tasks"))}
# Only for the shipped role `environment`, so the reference leaves it out.
HOMES["bootstrap_environments"] = "clusterctl.playbook.actions.bootstrap_environments"

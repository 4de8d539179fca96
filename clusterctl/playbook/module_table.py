"""Where each module's function is. Its file is imported only when a playbook names it."""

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
# Any other is in node/modules/FAMILY/NAME.py.
_FILES = {
    "playbook.actions.{}": "copy fetch include_vars template unarchive validate_argument_spec",
    "playbook.actions.commands": "raw script",
    "playbook.actions.control": "assert debug fail meta pause set_fact",
    "playbook.actions.includes": "import_role import_tasks include_role include_tasks",
    "playbook.actions.reboot": "reboot wait_for_connection",
    "node.modules.commands.command": "shell",
    "node.modules.packages.debian.{}": "apt apt_key apt_repository deb822_repository dpkg_selections",
    "node.modules.packages.redhat.{}": "dnf rpm_key yum_repository",
}
HOMES = {name: f"clusterctl.node.modules.{kind}.{name}" for kind, names in FAMILIES.items() for name in names.split()}
HOMES |= {name: f"clusterctl.{file.format(name)}" for file, names in _FILES.items() for name in names.split()}
# Only for the shipped role `environment`, so the reference leaves it out.
HOMES["bootstrap_environments"] = "clusterctl.playbook.actions.bootstrap_environments"

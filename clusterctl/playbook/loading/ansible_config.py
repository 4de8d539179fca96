"""What the user's ansible.cfg and ANSIBLE_* variables mean for a playbook. Each that matters is honoured or refused."""

import itertools
import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import located, one_of, whole_number
from clusterctl.documents.truth import truth_of
from clusterctl.errors import BadInput, Refused
from clusterctl.inventory.ansible import config_file
from clusterctl.inventory.ansible.config_file import ConfigFile, Setting, find_config_file, is_open_to_all
from clusterctl.inventory.ansible.connection import is_local_connection, parsed
from clusterctl.inventory.model import valid_user
from clusterctl.inventory.ssh_arguments import split_arguments
from clusterctl.playbook.loading.plugins import PLUGIN_FOLDERS, refuse_overrides
from clusterctl.playbook.options import Options, split_tags

_Reader = Callable[[Setting], Any]
_Ours = tuple[str, ...] | str | bool | None

# The values of these settings that mean what clusterctl does anyway.
SSH_PROGRAMS = ("ssh", "/usr/bin/ssh")
SUDO_PROGRAMS = ("sudo", "/usr/bin/sudo")
SUDO_FLAGS = tuple(
    " ".join(flags) for size in (1, 2, 3) for flags in itertools.permutations(("-H", "-S", "-n"), size) if "-H" in flags
)
FACTS_MODULES = ("smart", "setup")


def _as(parse: Callable[[str], Any]) -> _Reader:
    def read(setting: Setting) -> Any:
        with located(setting.place):
            return parsed(setting.name, setting.text, parse)

    return read


def _short(plugin: str) -> str:
    return plugin.removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")


def _strategy(name: str) -> str:
    """Mitogen changes how a task travels, and not what it does."""
    return one_of("linear", "free")(_short(name).removeprefix("mitogen_"))


def _sudo(method: str) -> str:
    if _short(method) != "sudo":
        raise ValueError("sudo")
    return "sudo"


def _ssh_line(line: str) -> str:
    return shlex.join(split_arguments(line))


_TEXT, _TRUTH, _NUMBER = _as(str), Setting.truth, _as(whole_number(0, 999_999_999))

# Each stands for a keyword, where the playbook does not have it.
KEYWORDS: dict[str, tuple[str, _Reader]] = {
    "any_errors_fatal": ("defaults.any_errors_fatal ANSIBLE_ANY_ERRORS_FATAL", _TRUTH),
    "become": ("privilege_escalation.become ANSIBLE_BECOME", _TRUTH),
    "become_method": ("privilege_escalation.become_method ANSIBLE_BECOME_METHOD", _as(_sudo)),
    "become_user": (
        "privilege_escalation.become_user sudo_become_plugin.user ANSIBLE_BECOME_USER ANSIBLE_SUDO_USER",
        _as(valid_user),
    ),
    "connection": (
        "defaults.transport ANSIBLE_TRANSPORT",
        _as(lambda kind: "local" if is_local_connection(kind) else "ssh"),
    ),
    "no_log": ("defaults.no_log ANSIBLE_NO_LOG", _TRUTH),
    "port": ("defaults.remote_port ANSIBLE_REMOTE_PORT", _as(whole_number(1, 65535))),
    "remote_user": ("defaults.remote_user ANSIBLE_REMOTE_USER", _as(valid_user)),
    "strategy": ("defaults.strategy ANSIBLE_STRATEGY", _as(_strategy)),
    "throttle": ("defaults.forks ANSIBLE_FORKS", _NUMBER),
    "timeout": ("defaults.task_timeout ANSIBLE_TASK_TIMEOUT", _NUMBER),
}
_URL_LOOKUP = "agent ca_path ciphers follow_redirects force force_basic_auth timeout unix_socket use_gssapi"
# Each stands for a variable, where nothing else sets it.
VARIABLES: dict[str, tuple[str, _Reader]] = {
    "ansible_managed": ("defaults.ansible_managed", _TEXT),
    "ansible_private_key_file": (config_file.PRIVATE_KEY_FILE, lambda setting: str(setting.path())),
    "ansible_python_interpreter": ("defaults.interpreter_python ANSIBLE_PYTHON_INTERPRETER", _TEXT),
    "ansible_shell_executable": ("defaults.executable ANSIBLE_EXECUTABLE", _TEXT),
    "ansible_ssh_args": ("ssh_connection.ssh_args ANSIBLE_SSH_ARGS", _as(_ssh_line)),
    "ansible_ssh_common_args": ("ssh_connection.ssh_common_args ANSIBLE_SSH_COMMON_ARGS", _as(_ssh_line)),
    "ansible_ssh_extra_args": ("ssh_connection.ssh_extra_args ANSIBLE_SSH_EXTRA_ARGS", _as(_ssh_line)),
    "ansible_ssh_timeout": (
        "defaults.timeout ssh_connection.timeout ANSIBLE_TIMEOUT ANSIBLE_SSH_TIMEOUT",
        _as(whole_number(1, 86400)),
    ),
    "ansible_lookup_url_unredir_headers": ("url_lookup.unredirected_headers ANSIBLE_LOOKUP_URL_UNREDIR_HEADERS", _TEXT),
    **{
        f"ansible_lookup_url_{key}": (f"url_lookup.{key} ANSIBLE_LOOKUP_URL_{key.upper()}", _TEXT)
        for key in _URL_LOOKUP.split()
    },
}
OTHERS: dict[str, tuple[str, _Reader]] = {
    "ask_become_pass": ("privilege_escalation.become_ask_pass ANSIBLE_BECOME_ASK_PASS", _TRUTH),
    "ask_pass": ("defaults.ask_pass ANSIBLE_ASK_PASS", _TRUTH),
    "ask_vault_pass": ("defaults.ask_vault_pass ANSIBLE_ASK_VAULT_PASS", _TRUTH),
    "become_password": ("sudo_become_plugin.password ANSIBLE_BECOME_PASS ANSIBLE_SUDO_PASS", _TEXT),
    "become_password_file": (config_file.BECOME_PASSWORD_FILE, Setting.path),
    "diff": ("diff.always ANSIBLE_DIFF_ALWAYS", _TRUTH),
    "force_handlers": ("defaults.force_handlers ANSIBLE_FORCE_HANDLERS", _TRUTH),
    "gathering": ("defaults.gathering ANSIBLE_GATHERING", _as(one_of("implicit", "explicit", "smart"))),
    "home": ("defaults.home ANSIBLE_HOME", Setting.path),
    "inject_facts": ("defaults.inject_facts_as_vars ANSIBLE_INJECT_FACT_VARS", _TRUTH),
    "inventory": ("defaults.inventory ANSIBLE_INVENTORY", lambda setting: setting),
    "mismatch": (
        "inventory.host_pattern_mismatch ANSIBLE_HOST_PATTERN_MISMATCH",
        _as(one_of("warning", "error", "ignore")),
    ),
    "password_file": (config_file.LOGIN_PASSWORD_FILE, Setting.path),
    "roles_path": ("defaults.roles_path ANSIBLE_ROLES_PATH", lambda setting: tuple(setting.paths(os.pathsep))),
    "skip_tags": ("tags.skip ANSIBLE_SKIP_TAGS", _TEXT),
    "tags": ("tags.run ANSIBLE_RUN_TAGS", _TEXT),
    "verbosity": ("defaults.verbosity ANSIBLE_VERBOSITY", _NUMBER),
}
PLUGIN_PATHS = {folder: f"defaults.{folder} ANSIBLE_{folder.upper()}" for folder in PLUGIN_FOLDERS}

# Each with the values that mean what clusterctl does, if there are any, and what to do instead.
FIXED: dict[str, tuple[_Ours, str]] = {
    "connection.ssh_agent ANSIBLE_SSH_AGENT": ("none", "Start an agent yourself, and add the key with ssh-add."),
    "defaults.allow_broken_conditionals ANSIBLE_ALLOW_BROKEN_CONDITIONALS": (
        False,
        "Make each condition give true or false.",
    ),
    "defaults.async_dir ANSIBLE_ASYNC_DIR": ("~/.ansible_async", ""),
    "defaults.facts_modules ANSIBLE_FACTS_MODULES": (FACTS_MODULES, "Run each of those modules as a task."),
    "defaults.force_valid_group_names ANSIBLE_TRANSFORM_INVALID_GROUP_CHARS": (
        ("never", "ignore"),
        "Name the groups as the playbooks do.",
    ),
    "defaults.hash_behaviour ANSIBLE_HASH_BEHAVIOUR": ("replace", "Merge mappings with the filter 'combine'."),
    "defaults.playbook_vars_root ANSIBLE_PLAYBOOK_VARS_ROOT": ("top", ""),
    "defaults.plugin_filters_cfg": (None, ""),
    "defaults.precedence ANSIBLE_PRECEDENCE": (
        "all_inventory,groups_inventory,all_plugins_inventory,all_plugins_play,groups_plugins_inventory,"
        "groups_plugins_play",
        "",
    ),
    "defaults.private_role_vars ANSIBLE_PRIVATE_ROLE_VARS": (False, "Use include_role, whose variables are private."),
    "defaults.python_module_rlimit_nofile ANSIBLE_PYTHON_MODULE_RLIMIT_NOFILE": ("0", "Use ulimit in the task."),
    "defaults.vars_plugins_enabled ANSIBLE_VARS_ENABLED": ("host_group_vars", "Pass those variables with -e @FILE."),
    "defaults.yaml_valid_extensions ANSIBLE_YAML_FILENAME_EXT": (".yml,.yaml,.json", ""),
    "paramiko_connection.proxy_command ANSIBLE_PARAMIKO_PROXY_COMMAND": (None, "Put '-o ProxyCommand' in ssh_args."),
    "privilege_escalation.become_allow_same_user ANSIBLE_BECOME_ALLOW_SAME_USER": (False, ""),
    "privilege_escalation.become_exe sudo_become_plugin.executable ANSIBLE_BECOME_EXE ANSIBLE_SUDO_EXE": (
        SUDO_PROGRAMS,
        "",
    ),
    "privilege_escalation.become_flags sudo_become_plugin.flags ANSIBLE_BECOME_FLAGS ANSIBLE_SUDO_FLAGS": (
        SUDO_FLAGS,
        "Give a task what it needs with 'environment'.",
    ),
    "ssh_connection.pkcs11_provider ANSIBLE_PKCS11_PROVIDER": (None, "Put '-o PKCS11Provider' in ssh_args."),
    "ssh_connection.ssh_executable ANSIBLE_SSH_EXECUTABLE": (SSH_PROGRAMS, "Use a ProxyCommand in ssh_args."),
    "sudo_become_plugin.chdir ANSIBLE_SUDO_CHDIR": (None, "Give the task 'chdir'."),
    "ANSIBLE_PRIVATE_KEY": (None, "Save the key, and name it with private_key_file."),
}
POLL_INTERVAL = "defaults.poll_interval ANSIBLE_POLL_INTERVAL"

SETTINGS = (
    *(names for table in (KEYWORDS, VARIABLES, OTHERS) for names, _ in table.values()),
    *PLUGIN_PATHS.values(),
    *FIXED,
    POLL_INTERVAL,
    config_file.VAULT_PASSWORD_FILE,
    config_file.VAULT_IDENTITIES,
)


@dataclass(frozen=True)
class AnsibleConfig:
    """The fields that have defaults come from `OTHERS`."""

    settings: dict[str, Any]
    variables: dict[str, Any]
    vault_files: tuple[Path, ...]
    warnings: tuple[str, ...]
    ask_become_pass: bool = False
    ask_pass: bool = False
    ask_vault_pass: bool = False
    become_password: str | None = None
    become_password_file: Path | None = None
    diff: bool = False
    force_handlers: bool = False
    gather_facts: bool = True
    hosts_must_match: bool = False
    inject_facts: bool = True
    inventory: Setting | None = None
    password_file: Path | None = None
    roles_path: tuple[Path, ...] = ()
    skip_tags: str = ""
    tags: str = ""
    verbosity: int = 0

    def applied_to(self, flags: Options) -> Options:
        """The flags outrank these settings, or add to them."""
        return replace(
            flags,
            settings=self.settings | flags.settings,
            configured_variables=self.variables,
            tags=flags.tags | split_tags([self.tags]),
            skip_tags=flags.skip_tags | split_tags([self.skip_tags]),
            roles_path=(*flags.roles_path, *self.roles_path),
            diff=flags.diff or self.diff,
            force_handlers=flags.force_handlers or self.force_handlers,
            verbosity=flags.verbosity or self.verbosity,
            gather_facts=self.gather_facts,
            inject_facts=self.inject_facts,
            hosts_must_match=self.hosts_must_match,
        )


def read_ansible_config(environment: Mapping[str, str]) -> AnsibleConfig:
    file = find_config_file(environment)
    if refusals := _refusals(file):
        raise Refused(refusals)

    def read(table: dict[str, tuple[str, _Reader]]) -> dict[str, Any]:
        return {key: reader(setting) for key, (names, reader) in table.items() if (setting := file.get(names))}

    found, vault_sources = read(OTHERS), file.vault_sources()
    home = found.pop("home", None) or Path.home() / ".ansible"
    for kind, names in PLUGIN_PATHS.items():
        usual = home / "plugins" / PLUGIN_FOLDERS[kind]
        for folder in setting.paths(os.pathsep) if (setting := file.get(names)) else [usual]:
            refuse_overrides(kind, folder)
    found.setdefault("roles_path", (home / "roles", Path("/usr/share/ansible/roles"), Path("/etc/ansible/roles")))
    found["ask_vault_pass"] = found.get("ask_vault_pass", False) or None in vault_sources
    found["gather_facts"] = found.pop("gathering", None) != "explicit"
    found["hosts_must_match"] = found.pop("mismatch", None) == "error"
    settings = {keyword: value for keyword, value in read(KEYWORDS).items() if value}
    vault_files, warnings = tuple(filter(None, vault_sources)), tuple(_warnings(file, environment))
    return AnsibleConfig(settings, read(VARIABLES), vault_files, warnings, **found)


def _refusals(file: ConfigFile) -> list[BadInput]:
    refusals = []
    for names, (ours, instead) in FIXED.items():
        if (setting := file.get(names)) and not _is_one_of(setting.text, ours):
            variable = next((name for name in reversed(names.split()) if "." not in name), None)
            passing_over = f"If this playbook does not depend on it, run with {variable}= (empty)." if variable else ""
            # Not its value, which may be a key.
            problem = f"clusterctl cannot honour '{setting.name}', which changes what a playbook does"
            refusals.append(BadInput(problem, f"{instead} {passing_over}".strip() or "Take it out.", setting.place))
    if (setting := file.get(POLL_INTERVAL)) and setting.text == "0":
        problem = f"clusterctl cannot honour '{setting.name}' of 0"
        refusals.append(BadInput(problem, "Give 'poll: 0' to the tasks that are not waited for.", setting.place))
    return refusals


def _is_one_of(text: str, ours: _Ours) -> bool:
    if ours is None or isinstance(ours, bool):
        return ours is not None and truth_of(text) is ours
    return ",".join(_short(item.strip()) for item in text.split(",")) in ((ours,) if isinstance(ours, str) else ours)


def _warnings(file: ConfigFile, environment: Mapping[str, str]) -> list[str]:
    """Of what Ansible passes over too."""
    known = [name for names in SETTINGS for name in names.split() if "." in name]
    section_of = {name.partition(".")[2]: name.partition(".")[0] for name in reversed(known)}
    sections = {name.partition(".")[0] for name in known} - {"paramiko_connection"}
    warnings = []
    for name in sorted(file.written().keys() - known):
        section, _, key = name.rpartition(".")
        if key in section_of and {section.lower(), f"{section.lower()}s"} & sections:
            warnings.append(f"{file.path}: '{key}' has no effect under [{section}]. It belongs in [{section_of[key]}].")
    if is_open_to_all(Path()) and os.path.isfile("ansible.cfg") and not environment.get("ANSIBLE_CONFIG"):
        warnings.append(
            "anyone may write to this folder, so its ansible.cfg is not read. Set ANSIBLE_CONFIG=. to trust it."
        )
    return warnings

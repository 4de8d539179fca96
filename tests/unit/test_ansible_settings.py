"""ansible.cfg and the ANSIBLE_* variables, with plays on this machine."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput
from clusterctl.inventory.ansible.assembly import with_logins
from clusterctl.inventory.loader import load_inventory
from clusterctl.playbook.loading import ansible_config
from clusterctl.playbook.loading.ansible_config import read_ansible_config
from harness import FIXTURES

# Settings that cannot change what a playbook does under clusterctl, by reason.
HARMLESS = {
    "display and logs": r"colors\..*|.*(warn|callback|cow|colou?r|log_|display_|syslog|verbos|stats|retry_files).*"
    r"|defaults\.(debug|docsite_root_url|editor|pager|max_diff_size|check_mode_markers|show_.*)|diff\.context|.*JUNIT.*"
    r"|privilege_escalation\.agnostic_become_prompt|defaults\.(enable_task_debugger|task_debugger_ignore_errors)",
    "how Ansible's own modules travel": r"(persistent|paramiko|netconf)_connection\..*|.*pipelining|connection\.retries"
    r"|ssh_connection\.(control_path.*|s(cp|ftp)_.*|transfer_method|usetty|password_mechanism|sshpass_prompt)"
    r"|defaults\.(admin_users|allow_world_readable_tmpfiles|common_remote_group|(local|remote)_tmp|system_tmpdirs"
    r"|keep_remote_files|module_compression|internal_poll_interval|use_persistent_connections|module_strict_utf8.*)"
    r"|ANSIBLE_WORKER_.*|_ANSIBLE_.*|connection\.ssh_agent_.*|ANSIBLE_PRIVATE_KEY_PASSPHRASE|selinux\..*",
    "only other tools, systems or older versions": r"galaxy.*|ANSIBLE_GALAXY.*|.*(su|runas)_become_plugin\..*"
    r"|defaults\.(su|module_args"
    r"|module_name|playbook_dir|vault_encrypt_.*|vault_identity|win_.*|network_group_modules|jinja2_native"
    r"|error_on_undefined_vars|allow_unsafe_lookups|null_representation)|jinja2\..*"
    r"|inventory\.export|.*psrp.*|.*winrm.*|powershell\..*",
    "what they allow is refused where used": r"defaults\.(\w+_plugins|collections_.*|module_utils|jinja2_extensions"
    r"|module_ignore_exts|old_plugin_cache_clear|error_on_missing_handler|invalid_task_attribute_failed"
    r"|validate_action_group_metadata)|inventory_plugin.*|inventory\.cache.*",
    "they only make Ansible refuse more": r"defaults\.(allow_embedded_templates|duplicate_dict_key|vault_id_match"
    r"|inventory_ignore_.*)|inventory\.(\w*unparsed_is_failed|enable_plugins|ignore_.*)",
    "the same as with an empty cache": r"defaults\.fact_caching.*|vars_host_group_vars\.stage",
    "the SSH configuration decides, and .netrc is never read": r".*host_key_checking|url_lookup\.use_netrc",
}
HERE = "{name} ansible_connection=local\n"


@pytest.fixture
def configured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, **environment):
        Path("ansible.cfg").write_text(text)
        return read_ansible_config(environment)

    return read


def test_each_of_ansibles_settings_is_honoured_refused_or_harmless(tmp_path):
    argv = [Path(sys.executable).with_name("ansible-config"), "list", "--type", "all", "--format", "json"]
    environment = os.environ | {"ANSIBLE_HOME": str(tmp_path), "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH": "0"}
    listed = json.loads(subprocess.run(argv, input="", capture_output=True, text=True, env=environment).stdout)
    plugins = [plugin for kind in listed.pop("PLUGINS").values() for plugin in kind.values()]
    theirs = [
        [f"{each['section']}.{each['key']}" for each in setting.get("ini") or ()]
        + [each["name"] for each in setting.get("env") or ()]
        for table in (listed, *plugins)
        for setting in table.values()
    ]
    ours = [names.split() for names in ansible_config.SETTINGS]
    assert [names for names in ours if names not in theirs] == []
    known = {name for names in ours for name in names}
    harmless = re.compile("|".join(HARMLESS.values()))
    assert {names[0] for names in theirs if names and not harmless.fullmatch(names[0])} - known == set()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[defaults]\nhash_behaviour = merge", ":2: clusterctl cannot honour 'hash_behaviour'"),
        ("[defaults]\nprivate_role_vars = yes", ":2: clusterctl cannot honour 'private_role_vars'"),
        ("[defaults]\nvars_plugins_enabled = host_group_vars, community.sops.sops", "cannot honour 'vars_plugins"),
        ("[defaults]\npoll_interval = 0", ":2: clusterctl cannot honour 'poll_interval'"),
        ("[privilege_escalation]\nbecome_flags = -i", ":2: clusterctl cannot honour 'become_flags'"),
        ("[privilege_escalation]\nbecome_method = su", ":2: 'become_method' must be sudo"),
        ("[ssh_connection]\nssh_executable = tsh", ":2: clusterctl cannot honour 'ssh_executable'"),
        ("[defaults]\nstrategy = host_pinned", ":2: 'strategy' must be linear or free"),
        ("[defaults]\ntransport = docker", ":2: the connection type 'docker' is not supported"),
        ("[defaults]\nforce_handlers = ture", ":2: 'force_handlers' must be true or false"),
        (
            "[privilege_escalation]\nbecome = True # always",
            ":2: to Ansible, the '#' after 'become' is part of its value",
        ),
        ("[defaults]\ninventory = a\ninventory = b", ":3: 'inventory' is given twice"),
        ("[defaults]\nnocows = 1\n  inventory = a", ":3: this line is indented further than 'nocows'"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_refused(configured, text, expected):
    with pytest.raises(BadInput) as refusal:
        configured(text)
    assert expected in str(refusal.value)


def test_a_variable_is_refused_too_and_an_empty_one_unsets(configured):
    with pytest.raises(BadInput, match=r"\$ANSIBLE_HASH_BEHAVIOUR: clusterctl cannot honour"):
        configured("", ANSIBLE_HASH_BEHAVIOUR="merge")
    assert configured("[defaults]\nhash_behaviour = merge", ANSIBLE_HASH_BEHAVIOUR="").warnings == ()


def test_an_ordinary_projects_settings(configured, tmp_path):
    text = """
[defaults]
host_key_checking = False  # not read, so this is no matter
forks = 50
remote_port = 2222
timeout = 30
strategy = mitogen_linear
gathering = smart
fact_caching = jsonfile
stdout_callback = yaml
private_key_file = keys/id
ansible_managed = Managed # do not edit
vault_identity_list = dev@dev.txt, prod@prompt
become = True
[privilege_escalation]
become_flags = -H -S -n
[ssh_connection]
pipelining = True
ssh_args = -o ControlMaster=auto
    -o ProxyJump=gate
"""
    config = configured(text, ANSIBLE_SSH_TIMEOUT="9")
    assert config.settings == {"port": 2222, "strategy": "linear", "throttle": 50}
    assert config.variables == {
        "ansible_managed": "Managed # do not edit",
        "ansible_private_key_file": str(tmp_path / "keys/id"),
        "ansible_ssh_args": "-o ControlMaster=auto -o ProxyJump=gate",
        "ansible_ssh_timeout": 9,
    }
    assert (config.vault_files, config.ask_vault_pass) == ((tmp_path / "dev.txt",), True)
    assert config.warnings == (
        "ansible.cfg: 'become' has no effect under [defaults]. It belongs in [privilege_escalation].",
    )


def play(user, tasks, *arguments, status=0, env=None, **keywords):
    user.write("site.yml", [{"hosts": "all", "gather_facts": False, "tasks": tasks} | keywords])
    done = user("play", "site.yml", "--json", *arguments, status=status, env=env)
    return done.stderr if status else list(json.loads(done.stdout)["nodes"])


def test_play_runs_where_it_was_told_to_and_nowhere_else(user):
    tasks = [{"assert": {"that": "stage == 'staging'"}}]
    last = user.write("production.ini", HERE.format(name="production"))
    user.write(user.home / "state/clusterctl/last-inventory", str(last))
    assert f"last bootstrapped is {last}" in play(user, tasks, status=2)

    user.write("staging/hosts", HERE.format(name="staging"))
    user.write("staging/group_vars/all.yml", {"stage": "staging"})
    user.write("ansible.cfg", "[defaults]\ninventory = staging\n")
    assert play(user, tasks) == ["staging"]
    assert play(user, [{"ping": None}], env={"ANSIBLE_INVENTORY": "production.ini"}) == ["production"]
    assert "names 2 inventories" in play(user, tasks, status=2, env={"ANSIBLE_INVENTORY": "staging,production.ini"})

    user.write("inventory.yaml", HERE.format(name="training"))
    assert "other commands use inventory.yaml" in play(user, tasks, status=2)
    assert play(user, tasks, "-i", "staging") == ["staging"]
    user.write("staging/more", HERE.format(name="more"))
    assert "is a folder with hosts, more in it" in play(user, tasks, "-i", "staging", status=2)


def test_settings_reach_the_tasks(user):
    user.write("inventory.yaml", "one\ntwo\n")
    user.write("password", "hunter2\n")
    user.write("sealed.yml", (FIXTURES / "vault/values.yml").read_text())
    user.write("shell.sh", 'echo "$BASH"\n')
    settings = "transport = local\nexecutable = /bin/bash\ninject_facts_as_vars = no\ntask_timeout = 600\nforks = 1\n"
    user.write("ansible.cfg", f"[defaults]\n{settings}vault_identity_list = dev@password\n")
    tasks = [
        {"shell": "mkdir busy && sleep 0.2 && rmdir busy && echo $0", "register": "shell"},
        {"script": "shell.sh", "register": "script"},
        {"setup": {"gather_subset": "min"}},
        {"assert": {"that": ["shell.stdout == '/bin/bash'", "'bash' in script.stdout", "sealed is string"]}},
        {"assert": {"that": ["ansible_facts.hostname is defined", "ansible_hostname is undefined"]}},
    ]
    assert play(user, tasks, vars_files=["sealed.yml"]) == ["one", "two"]
    assert "timeout of 1 s" in play(user, [{"pause": {"seconds": 60}}], status=1, env={"ANSIBLE_TASK_TIMEOUT": "1"})
    assert "tree" in play(user, [], hosts="one,tree", status=2, env={"ANSIBLE_HOST_PATTERN_MISMATCH": "error"})


def test_a_variable_that_cannot_be_honoured_stops_its_task(user):
    user.write("inventory.yaml", "here ansible_connection=local ansible_become_flags=-i\n")
    tasks = [{"command": "touch ran", "become": True, "ignore_errors": True}]
    assert "cannot honour the variable ansible_become_flags" in play(user, tasks, status=1)
    assert not (user.cwd / "ran").exists()


def test_a_variable_chooses_the_package_manager(user):
    user.write("inventory.yaml", "here ansible_connection=local ansible_package_use=pacman\n")
    assert "'use' must be one of" in play(user, [{"package": {"name": "bash"}}], "--check", status=1)


def test_a_rule_of_a_role_that_is_not_checked_is_refused(user):
    user.write("inventory.yaml", HERE.format(name="here"))
    rules = {"type": "dict", "options": {"a": {}, "b": {}}, "mutually_exclusive": [["a", "b"]]}
    task = {"validate_argument_spec": {"argument_spec": {"disk": rules}}, "vars": {"disk": {"a": 1, "b": 2}}}
    assert "the rule 'mutually_exclusive' of 'disk' is not supported" in play(user, [task], status=1)


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("library/ping.py", "", "takes the place of Ansible's own 'ping'"),
        ("shelf/ping.py", "", "takes the place of Ansible's own 'ping'"),
        ("roles/a/filter_plugins/f.py", "def filters(self):\n return {'to_json': 0}", "Ansible's own 'to_json'"),
        ("vars_plugins/cmdb.py", "", "is a plugin that gives variables"),
    ],
)
def test_a_plugin_that_would_change_the_playbook_unnamed_is_refused(user, file, content, expected):
    user.write("inventory.yaml", HERE.format(name="here"))
    user.write("ansible.cfg", "[defaults]\nlibrary = shelf\n")
    user.write("roles/a/library/own.py", "")
    user.write(file, content)
    assert expected in play(user, [{"ping": None}], roles=["a"], status=2)


def test_a_node_whose_address_is_in_the_vault_is_never_dialled_by_its_name(user):
    sealed = (FIXTURES / "vault/values.yml").read_text()
    user.write("group_vars/all.yml", sealed + "ansible_host: \"{{ '127.0.0.2' if sealed else '' }}\"\n")
    user.write("inventory.yaml", "localhost ansible_port=1\n")
    assert "ansible_host needs a playbook or a Vault password" in user("exec", "true", status=1).stderr
    user.write("password", "hunter2\n")
    user.write("ansible.cfg", "[defaults]\nvault_password_file = password\n")
    assert user.json("inventory")["nodes"][0]["address"] == "127.0.0.2"


@pytest.mark.parametrize(
    ("file", "line", "missing"),
    [
        ("group_vars/all/vault.yml", "gpu1", "ansible_user and ansible_port"),
        ("group_vars/gpus.yml", "gpu1 ansible_ssh_user=ann", "ansible_port"),
        ("group_vars/gpus.yml", "gpu1:2222 ansible_connection=ssh", "ansible_user"),
        ("host_vars/gpu1.yml", "ann@gpu1:22", "ansible_host"),
        ("group_vars/gpus.yml", "gpu1\n[all:vars]\nansible_user=ann\nansible_port=22", None),
        ("group_vars/gpus.yml", "gpu1 ansible_connection=local", None),
        ("group_vars/others.yml", "gpu1", None),
    ],
)
def test_no_default_stands_in_for_what_an_encrypted_file_may_set(tmp_path, file, line, missing):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text((FIXTURES / "vault/vars.yml").read_text())
    (tmp_path / "hosts").write_text(f"[gpus]\n{line}\n")
    inventory = load_inventory(tmp_path / "hosts")
    reason = missing and f"{tmp_path / file} is encrypted, and may set its {missing}"
    assert inventory.nodes[0].login.unresolved == reason
    assert with_logins(inventory, Vault([b"hunter2"])).nodes[0].login.unresolved is None


def test_what_a_playbook_does_not_use_does_not_stop_it(user):
    user.write("inventory.yaml", HERE.format(name="here"))
    settings = "[defaults]\nfacts_modules = setup\n[ssh_connection]\nssh_args = -R 8080:gate:80\n"
    user.write("ansible.cfg", f"{settings}[privilege_escalation]\nbecome_flags = -H -n -S\n[url_lookup]\nciphers = x\n")
    assert play(user, [{"command": "true"}]) == ["here"]
    fetching = [{"debug": {"msg": "{{ lookup('url', 'http://127.0.0.1:1') }}"}}]
    assert "cannot honour ansible_lookup_url_ciphers" in play(user, fetching, status=1)


def test_facts_are_not_gathered_by_another_module_than_was_chosen(user):
    user.write("inventory.yaml", "here ansible_connection=local ansible_facts_modules=package_facts\n")
    assert "cannot honour the variable ansible_facts_modules" in play(user, [], gather_facts=True, status=1)
    assert play(user, [{"setup": {"gather_subset": "min"}}]) == ["here"]

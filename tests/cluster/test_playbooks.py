import os
import shutil
import signal
import socket
import stat

import pytest

from oracle import CASES


def play(ctl, tasks, *arguments, status=0, **keys):
    path = ctl.write("play.yml", [{"hosts": "all", "gather_facts": False, **keys, "tasks": tasks}])
    return ctl("play", path, *arguments, status=status)


def counts(ctl, *arguments, status=0):
    nodes = ctl.json("play", "play.yml", *arguments, status=status)["nodes"]
    return {name: {key: count for key, count in numbers.items() if count} for name, numbers in nodes.items()}


FILE_TASKS = """
- hosts: node1
  vars: {base: "{{ ansible_env.HOME }}/files", port: 22}
  tasks:
    - file: {path: "{{ base }}/etc", state: directory, mode: "0750"}
    - copy: {dest: "{{ base }}/etc/a", content: "on {{ inventory_hostname }}\\n", mode: 0640}
      notify: note
    - template: {src: b.j2, dest: "{{ base }}/etc/b"}
      notify: note
    - lineinfile: {path: "{{ base }}/c", regexp: "^port=", line: "port={{ port }}", create: true}
    - blockinfile: {path: "{{ base }}/d", block: "x\\ny", create: true}
    - copy: {src: tree/, dest: "{{ base }}/tree"}
    - command: touch made
      args: {chdir: "~", creates: made}
  handlers:
    - name: note
      shell: echo once >> {{ base | quote }}/handled
"""


def test_file_tasks_in_check_mode_then_for_real_then_again(ctl, lab):
    ctl.write("play.yml", FILE_TASKS)
    ctl.write("templates/b.j2", "{% for name in groups.all %}\n{{ name }}\n{% endfor %}\n")
    ctl.write("files/tree/deep/small", "small")
    large = os.urandom(2 * 1024 * 1024)
    (ctl.cwd / "files/tree/large").write_bytes(large)
    base = lab.home("node1") / "files"

    assert "+port=22" in ctl("play", "play.yml", "--check", "--diff").stderr
    assert not base.exists()
    assert counts(ctl) == {"node1": {"ok": 9, "changed": 8}}
    assert counts(ctl) == {"node1": {"ok": 8}}
    assert counts(ctl, "-e", "port=23") == {"node1": {"ok": 8, "changed": 1}}
    assert {name: (base / name).read_text() for name in ("etc/a", "etc/b", "c", "d", "handled", "tree/deep/small")} == {
        "etc/a": "on node1\n",
        "etc/b": "node1\nnode2\n",
        "c": "port=23\n",
        "d": "# BEGIN ANSIBLE MANAGED BLOCK\nx\ny\n# END ANSIBLE MANAGED BLOCK\n",
        "handled": "once\n",
        "tree/deep/small": "small",
    }
    assert (base / "tree/large").read_bytes() == large
    assert [stat.S_IMODE((base / name).stat().st_mode) for name in ("etc", "etc/a")] == [0o750, 0o640]


def test_items_that_travel_together_are_done_in_order_and_each_has_its_own_result(ctl, lab):
    home = lab.home("node1")
    ctl.write("large", "large\n" * 50_000)
    ctl.write("small", "small")
    lines = {"lineinfile": {"path": "~/numbers", "line": "{{ item }}", "create": True}, "loop": list(range(70))}
    copies = {"copy": {"src": "{{ item[0] }}", "dest": "~/{{ item[1] }}"}, "register": "copied", "ignore_errors": True}
    copies["loop"] = [["small", "a"], ["large", "a"], ["small", "no/such"], ["large", "b"], ["small", "b"]]
    summary = {"copy": {"content": "{{ copied.results | map(attribute='failed') | list }} ", "dest": "~/told"}}
    play(ctl, [lines, copies, summary], hosts="node1")
    assert (home / "numbers").read_text().split() == list(map(str, range(70)))
    assert [(home / name).read_text()[:5] for name in "ab"] == ["large", "small"]
    assert (home / "told").read_text() == "[False, False, True, False, False] "


def test_an_item_that_asks_for_the_result_before_it_is_given_that(ctl, lab):
    touch = {"copy": {"content": "", "dest": "~/first-{{ item }}"}, "loop": ["no/such", *"bcd"], "register": "last"}
    touch |= {"when": "not done", "vars": {"done": "{{ last.changed | default(false) }}"}, "ignore_errors": True}
    play(ctl, [touch], hosts="node1")
    assert sorted(path.name for path in lab.home("node1").glob("first-*")) == ["first-b", "first-d"]


def test_a_refused_item_ends_its_loop_after_the_items_before_it(ctl, lab):
    touch = {"file": {"path": "~/before-{{ index }}", "state": "touch"}, "loop": ["node1", "nowhere", "node1"]}
    play(ctl, [touch | {"delegate_to": "{{ item }}", "loop_control": {"index_var": "index"}}], status=1, hosts="node1")
    assert [path.name for path in lab.home("node1").glob("before-*")] == ["before-0"]


def test_a_plays_login_variables_are_checked_like_an_inventorys(ctl):
    for variables, output in (
        ({"ansible_port": 99999}, "'ansible_port' must be"),
        ({"ansible_ssh_common_args": "-C stray"}, "belongs to no flag"),
    ):
        assert output in play(ctl, [{"ping": {}}], status=1, vars=variables).stderr


def test_a_key_that_gives_a_list_is_an_error_with_a_place(ctl):
    assert "a key gives a list" in play(ctl, [{"set_fact": {"{{ [1] }}": 1}}], status=1).stderr


def test_an_edit_keeps_the_rest_of_the_file_its_mode_and_its_link(ctl, lab):
    real = lab.home("node1") / "real"
    real.write_bytes(b"caf\xe9\r\nno newline")
    real.chmod(0o604)
    (lab.home("node1") / "link").symlink_to(real)
    play(ctl, [{"lineinfile": {"path": "~/link", "line": "new"}}], "--limit", "node1")
    assert (real.read_bytes(), stat.S_IMODE(real.stat().st_mode)) == (b"caf\xe9\r\nno newline\nnew\n", 0o604)
    assert (lab.home("node1") / "link").is_symlink()


def test_a_failed_node_drops_out_and_the_counts_are_ansibles(ctl):
    tasks = [
        {"command": "false", "ignore_errors": True},
        {"name": "Break", "shell": "echo it broke >&2; exit 3", "when": "inventory_hostname == 'node2'"},
        {"debug": {"msg": "{{ item }}"}, "loop": [1, 2]},
    ]
    output = play(ctl, tasks, status=1).stderr
    assert "Break: node2 failed" in output
    assert "it broke" in output
    assert counts(ctl, status=1) == {
        "node1": {"ok": 2, "changed": 1, "ignored": 1, "skipped": 1},
        "node2": {"ok": 1, "changed": 1, "ignored": 1, "failed": 1},
    }


def test_output_from_a_node_is_never_a_template(ctl):
    tasks = [
        {"shell": "printf '%s%s 7*7 }}' { {", "register": "said"},
        {"set_fact": {"kept": "{{ said.stdout }}"}},
        {"debug": {"msg": "<{{ hostvars.node2.kept }}>"}},
    ]
    assert "<{{ 7*7 }}>" in play(ctl, tasks).stderr


def test_no_log_hides_diffs_and_errors(ctl):
    tasks = [
        {"copy": {"dest": "~/hidden", "content": "hunter2"}, "no_log": True},
        {"shell": "cat hidden; exit 1", "no_log": True},
    ]
    done = play(ctl, tasks, "--diff", status=1)
    assert "hunter2" not in done.stdout + done.stderr


def test_paths_and_arguments_expand_in_the_tasks_own_environment(ctl, lab, tmp_path):
    for home in (lab.home("node1"), tmp_path / "other"):
        (home / "cache").mkdir(parents=True)
    tasks = [
        {"file": {"path": "$HOME/cache", "state": "absent"}},
        {"command": "echo ~/x ${WORD}", "register": "results"},
        {"debug": {"var": "results.stdout"}},
        {"debug": {"var": "results"}},
        {"file": {"path": "$EMPTY", "state": "absent"}},
    ]
    environment = {"HOME": str(tmp_path / "other"), "WORD": "word", "EMPTY": ""}
    output = play(ctl, tasks, "--limit", "node1", environment=environment, status=1).stderr
    assert ((lab.home("node1") / "cache").exists(), (tmp_path / "other/cache").exists()) == (True, False)
    assert f'results.stdout: "{tmp_path}/other/x word"' in output
    assert "the path is empty" in output


def test_a_command_takes_stdin_and_may_leave_a_daemon(ctl, lab):
    tasks = [
        {"shell": {"cmd": "wc -c; sleep 500 & echo $! > daemon", "stdin": "x" * 200_000}, "register": "said"},
        {"assert": {"that": "said.stdout | int == 200001"}},
    ]
    play(ctl, tasks, "--limit", "node1")
    os.kill(int((lab.home("node1") / "daemon").read_text()), signal.SIGKILL)


def test_a_play_that_fails_everywhere_ends_the_playbook(ctl):
    ctl.write("play.yml", [{"hosts": "node1", "tasks": [{"fail": None}]}, {"hosts": "node2"}])
    assert counts(ctl, status=1) == {"node1": {"ok": 1, "failed": 1}}


def test_precedence(ctl, lab):
    lab.admit(ctl, vars=dict.fromkeys("bcdefg", "inventory"))
    ctl.write("roles/r/defaults/main.yml", dict.fromkeys("abcdefg", "default"))
    ctl.write("roles/r/vars/main.yml", dict.fromkeys("defg", "role"))
    show = {"debug": {"msg": "{{ [a, b, c, d, e, f, g] | join(' ') }}"}, "vars": dict.fromkeys("efg", "task")}
    ctl.write("roles/r/tasks/main.yml", [{"set_fact": dict.fromkeys("fg", "fact")}, show])
    output = play(ctl, [], "-e", "g=extra", roles=["r"], vars=dict.fromkeys("cdefg", "play")).stderr
    assert "default inventory play role task fact extra" in output


def test_run_once_delegation_and_tags(ctl):
    tasks = [
        {"command": "pwd", "delegate_to": "localhost", "run_once": True, "register": "here", "tags": "always"},
        {"assert": {"that": f"here.stdout == '{ctl.cwd}'"}, "tags": "wanted"},
        {"fail": None},
    ]
    play(ctl, tasks, "--tags", "wanted")
    assert counts(ctl, "--tags", "wanted") == {"node1": {"ok": 2, "changed": 1}, "node2": {"ok": 1}}
    assert "Did you mean 'wanted'?" in play(ctl, tasks, "--tags", "wantd", status=2).stderr


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ({"debug": {"msg": "{{ nmae }}"}, "vars": {"name": 1}}, "'nmae' is undefined"),
        ({"debug": {"msg": "{{ a }}"}, "vars": {"a": "{{ b }}", "b": "{{ a }}"}}, "a -> b -> a"),
        ({"debug": None, "when": "'text'"}, "not true or false"),
        ({"file": {"path": "", "state": "absent"}}, "the path is empty"),
        ({"file": {"path": "x", "state": "{{ 'gone' }}"}}, "must be one of"),
        ({"command": "id", "become": True, "become_user": "nobody"}, "sudo to nobody failed"),
    ],
)
def test_a_task_that_cannot_work_fails_with_its_line(ctl, task, expected):
    output = play(ctl, [task], status=1).stderr
    assert expected in output
    assert "play.yml:4" in output


def test_an_unsupported_task_stops_the_playbook_before_any_node_is_touched(ctl, lab):
    output = play(ctl, [{"command": "touch touched"}, {"k8s": None}, {"cron": None}], status=2).stderr
    assert "play.yml:5: 'k8s' is not" in output and "play.yml:6: 'cron' is not" in output
    assert not (lab.home("node1") / "touched").exists()


def test_an_unsupported_task_behind_a_condition_fails_who_reaches_it_whatever_is_ignored(ctl):
    guarded = {"k8s": None, "when": "inventory_hostname == 'node2'", "ignore_errors": True}
    output = play(ctl, [{"block": [guarded], "rescue": [{"debug": None}], "always": [{"ping": None}]}], status=1).stderr
    assert "warning: " in output and "node2 failed: " in output
    assert counts(ctl, status=1) == {"node1": {"ok": 1, "skipped": 1}, "node2": {"ok": 1, "failed": 1}}


def test_an_include_that_never_ends_is_refused(ctl):
    ctl.write("again.yml", [{"include_tasks": "{{ 'again' }}.yml"}] * 2)
    assert "again.yml -> again.yml" in play(ctl, [{"include_tasks": "again.yml"}], status=1).stderr


def test_a_node_cannot_steer_its_tasks_or_have_an_expression_run(ctl, lab):
    (lab.home("node1") / "facts").mkdir()
    (lab.home("node1") / "facts/a.fact").write_text('{"name": "lookup(\'pipe\', \'touch ran\')", "b": "{{ 7*7 }}"}')
    tasks = [{"debug": {"msg": "<{{ ansible_local.a.b }}>"}}, {"debug": {"var": "{{ ansible_local.a.name }}"}}]
    output = play(ctl, tasks, "-l", "node1", gather_facts=True, fact_path="~/facts", status=1).stderr
    assert "<{{ 7*7 }}>" in output and "'var' takes the name of a variable" in output
    assert not (ctl.cwd / "ran").exists()


def test_vault_files_beside_the_inventory_and_a_roles_path(ctl):
    shutil.copytree(CASES / "language/vault", ctl.cwd / "group_vars/all")
    ctl.write("shelf/r/tasks/main.yml", [{"assert": {"that": "[from_vault_file, vault_value] == ['file', 'value']"}}])
    ctl.write("ansible.cfg", "[defaults]\nroles_path = shelf\n")
    assert "--vault-password-file" in play(ctl, [], roles=["r"], status=2).stderr
    ctl.write("password.sh", f"#!/bin/sh\ncat {CASES}/vault-password\n").chmod(0o700)
    assert counts(ctl, "--vault-password-file", "password.sh") == {"node1": {"ok": 1}, "node2": {"ok": 1}}


def test_an_unreachable_node_is_not_rescued_but_can_be_ignored(ctl):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ctl.write("host_vars/node2.yml", {"ansible_port": closed.getsockname()[1]})
        tasks = [{"ping": None, "ignore_unreachable": True}, {"block": [{"ping": None}], "rescue": [{"debug": None}]}]
        assert "node2 unreachable: the connection to port" in play(ctl, tasks, status=1).stderr
        assert counts(ctl, status=1) == {"node1": {"ok": 2}, "node2": {"ok": 1, "ignored": 1, "unreachable": 1}}


def test_nodes_that_a_failed_batch_kept_from_their_turn_are_in_the_retry(ctl):
    output = play(ctl, [{"fail": None}], serial=1, status=1).stderr
    assert "had more to do on node2" in output and output.endswith("--limit 'node[1-2]'\n")


def test_throttle(ctl, tmp_path):
    play(ctl, [{"shell": f"mkdir {tmp_path}/turn && sleep .3 && rmdir {tmp_path}/turn", "throttle": 1}])
    assert counts(ctl) == {"node1": {"ok": 1, "changed": 1}, "node2": {"ok": 1, "changed": 1}}


def test_edits_that_many_nodes_delegate_to_one_are_all_kept(user):
    user.write("inventory.yaml", {"nodes": [{"name": "n[1-64]", "address": "192.0.2.[1-64]"}]})
    task = {"lineinfile": "path=hosts line={{ inventory_hostname }} create=yes", "delegate_to": "localhost"}
    play(user, [task])
    assert len((user.cwd / "hosts").read_text().split()) == 64


def test_ansible_cfg_is_heeded_and_handlers_that_did_not_run_are_named(ctl):
    ctl.write("ansible.cfg", "[defaults]\nno_log = True\n[tags]\nskip = wipe\n")
    tasks = [
        {"debug": {"msg": "hunter2"}, "changed_when": True, "notify": "Restart"},
        {"fail": None, "tags": "wipe"},
        {"fail": None, "when": "inventory_hostname == 'node2'"},
    ]
    output = play(ctl, tasks, handlers=[{"name": "Restart", "ping": None}], status=1).stderr
    assert "hunter2" not in output and "Restart: node1 ok" in output
    assert "the handler 'Restart' was notified on node2 and did not run" in output


def test_a_role_included_again_while_another_node_runs_its_handlers(ctl, tmp_path):
    ctl.write("roles/r/tasks/main.yml", [{"ping": None, "changed_when": True, "notify": ["one", "two"]}])
    waiting = {"name": "one", "shell": f"touch {tmp_path}/began; until [ -e {tmp_path}/again ]; do sleep .05; done"}
    ctl.write("roles/r/handlers/main.yml", [waiting, {"name": "two", "ping": None}])
    late = {"when": "inventory_hostname == 'node2'"}
    tasks = [
        {"wait_for": {"path": f"{tmp_path}/began"}, **late},
        {"include_role": {"name": "r"}},
        {"command": f"touch {tmp_path}/again", **late},
    ]
    output = play(ctl, tasks, strategy="free").stderr
    assert "two: node[1-2] ok" in output or output.count("two: node") == 2


def test_nodes_that_too_many_failures_stop_still_clean_up(ctl):
    block = {
        "block": [{"fail": None, "when": "inventory_hostname == 'node1'"}, {"ping": None}],
        "always": [{"ping": None}],
    }
    play(ctl, [block, {"ping": None}], max_fail_percentage=0, status=1)
    assert counts(ctl, status=1) == {"node1": {"ok": 1, "failed": 1}, "node2": {"ok": 1, "skipped": 1}}


def test_every_node_is_rescued_from_a_failure_that_ran_once(ctl):
    rescue = [{"assert": {"that": "ansible_failed_result.msg == 'why'"}}]
    play(ctl, [{"block": [{"fail": {"msg": "why"}, "run_once": True}], "rescue": rescue}])
    assert counts(ctl) == {"node1": {"ok": 1, "rescued": 1}, "node2": {"ok": 1}}

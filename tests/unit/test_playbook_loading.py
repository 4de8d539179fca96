import contextlib
import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.cli.render.play_summary import retry_command
from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput
from clusterctl.patterns import match_hosts
from clusterctl.playbook.execution.schedule import batches
from clusterctl.playbook.loading import preflight
from clusterctl.playbook.loading.ansible_config import read_ansible_config
from clusterctl.playbook.loading.extra_variables import read_extra_variables
from clusterctl.playbook.loading.key_value import split_arguments
from clusterctl.playbook.loading.loader import load_playbook
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.model import is_selected
from clusterctl.playbook.options import Options
from clusterctl.playbook.reference import reference
from harness import REPOSITORY


def examine(folder, tasks, files=(), **options):
    """The refusals that are certain, and those that are only possible."""
    for name, text in {"play.yml": f"- hosts: all\n  tasks:\n  {tasks}\n", **dict(files)}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    sources = Sources(Options(**options))
    try:
        findings = preflight.check(load_playbook(folder / "play.yml", sources), sources)
    except BadInput as error:
        return str(error), ""
    return "\n".join(map(str, findings.certain)), "\n".join(map(str, findings.possible))


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("cpy: {}", ":3: 'cpy' is not a supported module or keyword\n  Did you mean 'copy'?"),
        ("other.collection.copy: {}", "'other.collection.copy' is not a supported module"),
        ("include: a.yml", "Use include_tasks"),
        ("copy:\n      dest: a\n      contnt: b", ":5: copy has no parameter 'contnt' in clusterctl\n  Did you mean"),
        ("copy: {content: a}", ":3: copy needs 'dest'"),
        ("file: path=a state=gone", ":3: 'state' of file must be one of"),
        ("file: path=a b", ":3: file cannot tell which parameter 'b' is for"),
        ("shell: echo 'a", ":3: a ' in the arguments is never closed"),
        ("command: make warn=no", "command has no parameter 'warn'"),
        ("command: true", "Put quotes around it"),
        ("debug:\n    registr: a", ":4: 'registr' is not a supported module or keyword\n  Did you mean 'register'?"),
        ("debug:\n    register: a-b", ":4: 'a-b' cannot be the name of a variable"),
        ("debug:\n    become_method: su", ":4: 'become_method' must be one of sudo"),
        ("debug:\n    with_itmes: []", ":4: 'with_itmes' is not supported\n  Did you mean 'with_items'?"),
        ("debug:\n    loop: [1]\n    loop_control: {loopvar: a}", ":5: 'loopvar' is not supported in loop_control"),
        ("debug:\n    listen: a", ":4: 'listen' is not supported in a task"),
        ("debug: {msg: '{{ a | no_such_filter }}'}", "no_such_filter"),
        ("debug:\n    notify: nobody", "there is no handler called 'nobody'"),
        ("copy: {dest: a, content: b}\n    async: 5", "copy cannot run with 'async'"),
        ("block: []\n    loop: []", ":4: 'loop' is not supported in a block"),
        ("include_tasks: a.yml\n    become: true", ":4: 'become' is not supported in include_tasks"),
        ("include_tasks: missing.yml", ":3: there is no file 'missing.yml'"),
        ("include_role: {name: missing}", ":3: there is no role 'missing'"),
        ("meta: refresh_inventory", "must be one of"),
        ("meta: end_role", "there is no role here"),
        ("apt: {name: a}\n    state: absent", ":4: 'state' is a parameter of apt"),
        ("apt: {name: a, become: true}", "'become' is a keyword of the task"),
        ("debug: {msg: '{{ r | changed }}'}", "write 'is changed'"),
        ("name: nothing", "names one module"),
    ],
)
def test_what_cannot_run_is_refused_at_once_unless_it_is_behind_a_condition(tmp_path, task, expected):
    assert expected in examine(tmp_path, f"- {task}")[0]
    certain, possible = examine(tmp_path, f"- {task}\n    when: wanted")
    assert not certain and expected in possible
    assert examine(tmp_path, f"- {task}\n    tags: a", skip_tags=frozenset("a")) == ("", "")


@pytest.mark.parametrize(
    ("tasks", "is_certain"),
    [
        ("- {block: [], always: [k8s: ]}", True),
        ("- {block: [], rescue: [k8s: ]}", False),
        ("- {block: [k8s: ], when: a}", False),
        ("- {k8s: , loop: [1]}", True),
        ("- {k8s: , loop: '{{ perhaps_empty }}'}", False),
        ("- {meta: end_host, when: a}\n  - k8s:", False),
        ("- include_tasks: inner.yml", True),
        ("- {include_tasks: inner.yml, when: a}", False),
        ("- {import_tasks: inner.yml, when: a}", False),
        ("- {debug: , when: [a | k8s, b]}", True),
        ("- {debug: , when: [b, a | k8s]}", False),
    ],
)
def test_what_is_sure_to_run(tmp_path, tasks, is_certain):
    certain, possible = examine(tmp_path, tasks, {"inner.yml": "- k8s:"})
    assert ("k8s" in certain, "k8s" in possible) == (is_certain, not is_certain)


DOUBLING = {f"{n}.yml": f"- import_tasks: {n + 1}.yml\n" * 2 for n in range(40)} | {"40.yml": "- debug:"}


@pytest.mark.parametrize(
    ("tasks", "files", "expected"),
    [
        (
            "- import_tasks: a.yml",
            {"a.yml": "- import_tasks: b.yml", "b.yml": "- import_tasks: a.yml"},
            "a.yml -> b.yml",
        ),
        ("- include_tasks: a.yml", {"a.yml": "- include_tasks: a.yml"}, "go round in a circle: a.yml -> a.yml"),
        ("- include_role: name=a", {"roles/a/tasks/main.yml": "- include_role: name=a"}, "go round in a circle"),
        ("- import_role: name=a", {"roles/a/tasks/main.yml": "- import_role: name=a"}, "go round in a circle"),
        ("- import_role: name=a", {"roles/a/meta/main.yml": "dependencies: [a]"}, "go round in a circle: a -> a"),
        ("\n- import_playbook: play.yml", {}, "go round in a circle"),
        ("- import_tasks: 0.yml", DOUBLING, "more than 20,000 tasks"),
        ("- import_tasks: '{{ fact }}.yml'", {}, "Use an include"),
        ("- import_role: '{{ fact }}'", {}, "Use an include"),
        ("- import_role: '{{ 1 }}'", {}, ":3: expected a mapping"),
        ("- import_role: '{{ omit }}'", {}, ":3: expected a mapping"),
        ("- import_role: '{{ dict(nme=1) }}'", {}, ":3: import_role has no parameter 'nme'"),
        ("- import_role: {name: '{{ omit }}'}", {}, ":3: import_role needs 'name'"),
        ("- import_tasks: '{{ y | default(omit) }}'", {}, ":3: import_tasks needs 'file'"),
        ("\n  vars_prompt: []", {}, ":4: 'vars_prompt' is not supported in a play"),
        ("\n  vars_files: [missing.yml]", {}, ":4: there is no file of variables 'missing.yml'"),
    ],
)
def test_playbooks_that_cannot_be_read(tmp_path, tasks, files, expected):
    assert expected in examine(tmp_path, tasks, files)[0]


@pytest.mark.parametrize(
    "task",
    [
        "import_role: '{{ x }}'\n    vars: {x: {name: a}}",
        "meta:\n    args: '{{ x }}'",
        "block: [include_role: {}]\n    module_defaults: {include_role: {name: a}}",
    ],
)
def test_arguments_that_are_not_written_in_the_task(tmp_path, task):
    assert examine(tmp_path, f"- {task}", {"roles/a/tasks/main.yml": "- ping:"}) == ("", "")


SCRAPS = st.sampled_from(
    ["", "a", "{{ a }}", "{{", "a=b", "'", 1, True, None, [], {}, [None], [[1]], {1: 2}, [{"a": 1}]]
)
TASK_KEYS = (
    "action args block debug import_role import_tasks include_role include_tasks local_action loop loop_control "
)
TASK_KEYS += (
    "meta module_defaults name notify register retries shell tags until vars when with_items environment listen"
)
PLAY_KEYS = "gather_facts handlers hosts import_playbook name roles serial strategy tags vars vars_files"


@given(
    st.dictionaries(st.sampled_from(PLAY_KEYS.split()), SCRAPS, max_size=2),
    st.dictionaries(st.sampled_from(TASK_KEYS.split()), SCRAPS, max_size=3),
)
def test_any_playbook_is_read_or_refused_with_a_place(tmp_path_factory, play, task):
    path = tmp_path_factory.getbasetemp() / "any.yml"
    path.write_text(json.dumps([{"hosts": "all", "tasks": [task], **play}]))
    sources = Sources(Options())
    try:
        findings = preflight.check(load_playbook(path, sources), sources)
    except BadInput as error:
        findings = preflight.Findings([error])
    assert all(error.place for error in findings.certain + findings.possible)


@given(st.dictionaries(st.from_regex(r"[a-z_]{1,5}", fullmatch=True), st.text("ab =\n{}'#", max_size=8), max_size=4))
def test_quoted_pairs_come_back(pairs):
    pairs = {key: value.replace("{", "{a") for key, value in pairs.items()}
    assert split_arguments(" ".join(f'{key}="{value}"' for key, value in pairs.items())) == (pairs, "")


@given(st.text("ab= \n\t{}%'\"\\", max_size=30))
def test_a_command_without_options_stays_as_it_is(line):
    try:
        assert split_arguments(line, only=["chdir"]) == ({}, line)
    except BadInput as error:
        assert "never closed" in error.problem


@given(st.integers(0, 40), st.lists(st.sampled_from(["-1", "0", "1", "7", "1%", "30%", "200%"]), max_size=3))
def test_batches_take_each_node_once(count, serial):
    taken = batches(list(range(count)), serial)
    assert all(taken) and [node for batch in taken for node in batch] == list(range(count))


GROUPS = {"all": ["gpu1", "gpu2", "gpu3", "2001:db8::1"], "gpu": ["gpu1", "gpu2", "gpu3"]}


@pytest.mark.parametrize(
    ("pattern", "in_a_play", "on_the_command_line"),
    [
        ("gpu[1]", "gpu2", "gpu1"),
        ("g*[0]", "gpu1", "gpu1"),
        ("gpu[0]", "gpu1", "gpu1"),
        ("gpu[1-2]", "gpu1 gpu2", "gpu1 gpu2"),
        ("2001:db8::1,gpu3", "2001:db8::1 gpu3", "2001:db8::1 gpu3"),
        ("all:!gpu", "2001:db8::1", "2001:db8::1"),
        ("!2001:db8::1, &gpu[2,3]", "gpu2 gpu3", "gpu2 gpu3"),
    ],
)
def test_patterns_beside_ranges_and_addresses(pattern, in_a_play, on_the_command_line):
    assert " ".join(match_hosts(pattern, GROUPS)) == in_a_play
    assert " ".join(match_hosts(pattern, GROUPS, strict=True)) == on_the_command_line


@given(st.text("gpu12[]:,!&~*-( ", max_size=12))
def test_any_pattern_gives_nodes_or_a_refusal(pattern):
    with contextlib.suppress(BadInput):
        assert set(match_hosts(pattern, GROUPS)) <= set(GROUPS["all"])


@pytest.mark.parametrize(
    ("written", "variables"),
    [
        ("a=1 b='two words'", {"a": "1", "b": "two words"}),
        ("packages=torch==2.13.0 numpy==2", {"packages": "torch==2.13.0 numpy==2"}),
        ("flags=--index-url URL", {"flags": "--index-url URL"}),
        ("note=it's", {"note": "it's"}),
        ("empty=", {"empty": ""}),
        ('{"a": [1, true]}', {"a": [1, True]}),
    ],
)
def test_extra_variables(written, variables):
    assert read_extra_variables(written, Vault()) == variables


def test_ansible_cfg(tmp_path):
    text = "[defaults]\r\n  roles_path = 'a:/b' ; two\r\nforks = 5\r\nhash_behaviour=replace\r\n"
    text += "[privilege_escalation]\r\nbecome=True"
    (tmp_path / "ansible.cfg").write_text(text, encoding="utf-8-sig")
    config = read_ansible_config({"ANSIBLE_CONFIG": str(tmp_path)})
    assert (config.roles_path, config.settings) == ((tmp_path / "a", Path("/b")), {"become": True, "throttle": 5})
    (tmp_path / "ansible.cfg").write_text("[defaults]\nroles_path\n")
    with pytest.raises(BadInput, match=r"ansible\.cfg:2"):
        read_ansible_config({"ANSIBLE_CONFIG": str(tmp_path)})


def test_the_retry_command_has_a_new_limit_and_no_secret():
    given = shlex.split("play 'my site.yml' -l gpu --limit=a '-ea=1 db_pw=hunter2' --extra-vars=size=1 --check")
    expected = "clusterctl play 'my site.yml' -e '<as before>' -e size=1 --check --limit 'gpu[1-2]'"
    assert retry_command(given, "gpu[1-2]") == expected
    with pytest.raises(BadInput, match="stands for a secret"):
        read_extra_variables("<as before>", Vault())


def test_extra_variables_in_the_home_of_nobody():
    with pytest.raises(BadInput, match="~no-such-user/x"):
        read_extra_variables("@~no-such-user/x", Vault())


def test_the_reference_is_up_to_date():
    assert (REPOSITORY / "docs/reference.md").read_text() == reference(), "see its first paragraph"


@pytest.mark.parametrize(
    ("tags", "only", "skip", "selected"),
    [
        ("", "", "", True),
        ("", "a", "", False),
        ("a b", "a", "b", False),
        ("always", "a", "", True),
        ("always", "", "always", False),
        ("never a", "", "", False),
        ("never a", "a", "", True),
        ("", "untagged", "", True),
    ],
)
def test_tags(tags, only, skip, selected):
    assert is_selected(*(frozenset(each.split()) for each in (tags, only, skip))) == selected

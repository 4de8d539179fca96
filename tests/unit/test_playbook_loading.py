import pytest

from clusterctl.documents.values import Text
from clusterctl.errors import BadInput, Place
from clusterctl.playbook.loader import load_playbook
from clusterctl.playbook.model import is_selected
from clusterctl.templating.ansible import playbook_scope


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("- cpy: {}", ":3: 'cpy' is not a supported module or keyword\n  Did you mean 'copy'?"),
        ("- copy:\n      dest: a\n      contnt: b", ":5: copy has no parameter 'contnt'"),
        ("- copy: {content: a}", "copy needs 'dest'"),
        ("- file: {path: a, state: touch}", ":3: 'state' of file must be one of"),
        ("- file: path=a state=absent", "key=value arguments are not supported"),
        ("- command: make creates=a.out", "key=value arguments are not supported"),
        ("- block: []\n    rescue: []", ":4: 'rescue' is not supported in a block"),
        ("- debug:\n    when: a ==", ":4: the template is not valid"),
        ("- debug: {msg: '{{ a | no_such_filter }}'}", "no_such_filter"),
        ("- debug:\n    notify: nobody", "there is no handler called 'nobody'"),
        ("- name: nothing", "names one module"),
        ("- import_tasks: circle.yml", "go round in a circle"),
    ],
)
def test_what_is_not_supported_is_refused_with_its_line(tmp_path, task, expected):
    (tmp_path / "circle.yml").write_text("- import_tasks: circle.yml")
    (tmp_path / "play.yml").write_text(f"- hosts: all\n  tasks:\n  {task}\n")
    with pytest.raises(BadInput) as refusal:
        load_playbook(tmp_path / "play.yml")
    assert expected in str(refusal.value)


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("{{ [1, 2] | map('string') }}", ["1", "2"]),
        ("{{ version }}", "12.10"),
        ("{{ 1 }}{{ 2 }}", "12"),
        ("{{ missing.deeper | default(3) }}", 3),
        ("{{ broken | default('fallback') }}", "fallback"),
        (r"{{ 'ab' | regex_replace('(a)', '\1\1') }}", "aab"),
        ("{% if true %}\nyes\n{% endif %}\n", "yes\n"),
        ("a {{- ' b' }}\n", "a b\n"),
    ],
)
def test_templates(template, value):
    scope = playbook_scope({"version": "12.10", "broken": Text("{{ missing }}", Place("vars"))})
    assert scope.resolve(Text(template, Place("play"))) == value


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

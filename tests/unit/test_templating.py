"""What the differential cases cannot show: errors, limits, laziness, and what is never rendered."""

import copy
import subprocess
import sys
import time
from collections.abc import Mapping

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.documents.values import Text
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.templating.ansible import check_condition, check_syntax, evaluate, playbook_scope, render_file
from clusterctl.templating.errors import UnknownName
from clusterctl.templating.scope import OMIT, UndefinedVariable

HERE = Place("play.yml", 7)


def text(source):
    return Text(source, HERE)


def scope_of(source, **more):
    return playbook_scope(parse_yaml(source, "vars.yml") | more)


def holds_text(value):
    parts = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []
    return isinstance(value, Text) or any(map(holds_text, parts))


@pytest.mark.parametrize(
    "expression",
    [
        "said",
        "said | trim",
        "[said] | first",
        "lookup('vars', 'said')",
        "lookup('list', said)",
        "lookup('list', '{{ said }}')",
        "lookup('first_found', said, skip=true) or said",
        "([said] | to_yaml | from_yaml)[0]",
        "alias",
        "hostvars.other.alias",
        "(keyed | list)[0]",
    ],
)
def test_data_is_never_rendered(expression):
    variables = {"said": "{{ 7 * 7 }}", "alias": text("{{ said }}"), "keyed": {text("{{ 7 * 7 }}"): 1}}
    scope = playbook_scope(variables | {"hostvars": {"other": playbook_scope(variables)}})
    result = scope.resolve(text("{{ " + expression + " }}"))
    assert (result, type(result)) == ("{{ 7 * 7 }}", str)


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "d",
            "d.copy()",
            "dict(d)",
            "dict(**d)",
            "d.values()",
            "d.items()",
            "d.pop('k')",
            "d.popitem()",
            "d.get('k')",
        ),
        *("d.setdefault('k')", "d | combine(d)", "{'x': 1} | combine(d)", "d | to_json", "d | tojson", "d | string"),
        *("l + l", "[0] + l", "l + [0]", "l * 2", "2 * l", "l[:1]", "l | reverse", "l | last", "l.pop()", "l.copy()"),
        *("','.join(l)", "l | sort", "l ~ ''", "'%s' % l", "l | to_yaml", "[l] | sum(start=[])", "l | pprint"),
    ],
)
def test_every_way_into_a_container_resolves_its_items(expression):
    lazy = evaluate(expression, scope_of("{d: {k: '{{ w }}'}, l: ['{{ w }}', a], w: b}"), HERE)
    assert lazy == evaluate(expression, playbook_scope({"d": {"k": "b"}, "l": ["b", "a"]}), HERE)
    assert "{{" not in str(lazy)
    assert not holds_text(lazy)


def test_changes_do_not_reach_the_stored_variable():
    stored = {"result": {"lines": ["a"], "pairs": ({"k": 1},)}}
    before = copy.deepcopy(stored)
    scope = playbook_scope(stored | {"hostvars": {"other": playbook_scope(stored)}})
    changes = ["result.lines.append(1)", "result.pairs[0].clear()", "hostvars.other.result.clear()"]
    changes += ["lookup('vars', 'result').lines.clear()", "vars.result.clear()"]
    source = "".join("{% set _ = " + change + " %}" for change in changes) + "{{ result }}"
    assert scope.resolve(text(source)) == {"lines": ["a", 1], "pairs": [{}]}
    assert stored == before


class Unwalkable(Mapping):
    def __init__(self, **entries):
        self.entries = entries

    def __getitem__(self, key):
        return self.entries[key]

    def __iter__(self):
        pytest.fail("walked")

    def __len__(self):
        return len(self.entries)


def test_only_what_is_read_is_touched(tmp_path):
    other = playbook_scope(Unwalkable(vault=text("{{ port }}"), port=22))
    variables = Unwalkable(hostvars=Unwalkable(other=other), big={"rc": 0, "rest": [Unwalkable()]})
    (tmp_path / "inner.j2").write_text("{{ hostvars.other.vault }} {{ big.rc }} {{ n }}")
    (tmp_path / "outer.j2").write_text("{% for n in [1] %}{% include 'inner.j2' %}{% endfor %}")
    assert render_file(tmp_path / "outer.j2", playbook_scope(variables)) == "22 0 1"


def test_omit():
    scope = scope_of("gone: '{{ nothing | default(omit) }}'")
    assert scope.resolve({"a": text("{{ gone }}"), "b": [1, text("{{ omit }}")]}) == {"b": [1]}
    assert scope.resolve(text("{{ gone }}")) is OMIT


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("a: '{{ b }}'\nb: '{{ a | default(1) }}'", "vars.yml:1: a variable is defined by itself: a -> b -> a"),
        ("a: ['{{ a }}', '{{ a }}']", "nested more than"),
        ("a: \"{{ lookup('vars', 'a') }}\"", "defined by itself"),
    ],
)
def test_recursive_variables(variables, message):
    with pytest.raises(BadInput, match=message):
        scope_of(variables)["a"]


def test_recursion_through_scopes_that_are_made_anew():
    class HostVars(Unwalkable):
        def __getitem__(self, name):
            return playbook_scope(variables)

    variables = {"a": text("{{ hostvars.me.a }}"), "hostvars": HostVars()}
    with pytest.raises(BadInput, match="nested"):
        playbook_scope(variables)["a"]


@pytest.mark.parametrize("use", ["v0", "v0 ~ ''", "v0 | flatten", "v0 | default(1) | to_json"])
@pytest.mark.parametrize(
    ("step", "last"),
    [
        ("'{{ V }}{{ V }}'", "x"),
        ("'{{ V ~ V }}'", "x"),
        ("'{{ V }}{{ W }}'", "''"),
        ("['{{ V }}', '{{ V }}']", "x"),
        ("'{{ [V, V] }}'", "x"),
        ("'{{ V + V }}'", "[x]"),
    ],
)
def test_variables_that_unfold_exponentially(step, last, use):
    lines = [
        f"{name}{n}: {step}".replace("V", f"v{n + 1}").replace("W", f"w{n + 1}") for n in range(30) for name in "vw"
    ]
    scope = scope_of("\n".join([*lines, f"v30: {last}", f"w30: {last}"]))
    started = time.process_time()
    with pytest.raises(BadInput, match="too large"):
        evaluate(use, scope, HERE)
    assert time.process_time() - started < 3
    assert evaluate("v28 is defined", scope, HERE)


def test_a_wide_loop_is_not_taken_for_an_explosion():
    chain = {f"v{n}": text(f"{{{{ v{n + 1} }}}}") for n in range(10)}
    hostvars = {n: playbook_scope(chain | {"v10": n}) for n in range(1000)}
    assert evaluate("hostvars | map('extract', hostvars, 'v0') | sum", playbook_scope(locals()), HERE) == 499500


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{% if x %}\n{{ x | to_jsno }}{% endif %}", r"play.yml:8: the filter 'to_jsno'.*\n.*'to_json'"),
        ("{{ 1 if x is verison('1') else 2 }}", r"the test 'verison'.*\n.*'version'"),
        ("{{ x | map('basenam') }}", r"the filter 'basenam'.*\n.*'basename'"),
        ("{{ x | selectattr('a', 'matsh') }}", r"the test 'matsh'.*\n.*'match'"),
        ("{{ query('ansible.builtin.flie', x) }}", r"the lookup 'ansible.builtin.flie'.*\n.*'file'"),
        ("{{ x | community.general.json_query('a') }}", "'community.general.json_query' is not supported"),
    ],
)
def test_unknown_names_are_found_before_running(source, message):
    with pytest.raises(UnknownName, match=message):
        check_syntax({"a": [text(source)]})


def test_an_unknown_filter_in_a_branch_waits_until_it_is_taken():
    condition = text("x | nope if x else true")
    with pytest.raises(UnknownName):
        check_condition(condition)
    assert evaluate(condition, playbook_scope({"x": 0}), HERE) is True
    with pytest.raises(BadInput, match=r"play.yml:7.*'nope'"):
        evaluate(condition, playbook_scope({"x": 1}), HERE)


def test_undefined_errors_say_where_and_suggest():
    scope = scope_of("version: 1\nurl: 'a/{{ verison }}'\ntable: {a: 1}")
    with pytest.raises(UndefinedVariable, match=r"vars.yml:2: 'verison' is undefined\n  Did you mean 'version'"):
        scope.resolve(text("{{ url | upper }}"))
    with pytest.raises(UndefinedVariable, match=r"play.yml:7: 'dict object' has no attribute 'b'"):
        scope.resolve(text("{{ table.b }}"))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a\n{{ missing | lower }}\n", r"main.j2:2: 'missing' is undefined"),
        ("a\n\n{{ [missing] }}\n", r"main.j2:3: 'missing' is undefined"),
        ("#jinja2: trim_blocks: False\na\n{{ 1 / 0 }}", r"main.j2:3: .*division by zero"),
        ("#jinja2: trim_blocks: False\na\n{% if %}", r"main.j2:3: the template is not valid"),
        ("#jinja2: trim_block: False\n", r"main.j2:1: .*'trim_blocks'"),
        ("a\n{{ 1 | to_jsno }}", r"main.j2:2: the filter 'to_jsno'"),
        ("{% include 'part.j2' %}", r"part.j2:3: 'missing' is undefined"),
        ("a\n{% include 'absent.j2' %}", r"main.j2:2: cannot find the template 'absent.j2'"),
        ("{% include 'main.j2' %}", r"nested too deeply"),
        ("{{ lookup('template', 'main.j2') }}", r"nested"),
        ("{{ ''.__class__.__mro__ }}", r"main.j2:1: .*unsafe"),
    ],
)
def test_errors_in_template_files(tmp_path, source, message):
    (tmp_path / "main.j2").write_text(source)
    (tmp_path / "part.j2").write_text("a\nb\n{{ missing }}\n")
    with pytest.raises(BadInput, match=message):
        render_file(tmp_path / "main.j2", playbook_scope({"ansible_search_path": [str(tmp_path)]}))


def test_a_template_file_keeps_its_bytes_and_takes_options(tmp_path):
    (tmp_path / "a.j2").write_bytes(b"caf\xe9\r\n  <% if true %>\r\n{{ 1 }}\r\n<% endif %>\r\n")
    options = {"block_start_string": "<%", "block_end_string": "%>", "lstrip_blocks": True, "trim_blocks": None}
    assert render_file(tmp_path / "a.j2", playbook_scope({}), **options) == "caf\udce9\n1\n"


def test_nothing_is_remembered_from_one_node_to_the_next(tmp_path):
    (tmp_path / "shared.j2").write_text("{% set name = lookup('vars', 'node') %}")
    (tmp_path / "main.j2").write_text("{% import 'shared.j2' as shared %}{{ shared.name }}")
    assert [render_file(tmp_path / "main.j2", playbook_scope({"node": node})) for node in "ab"] == ["a", "b"]
    assert len({playbook_scope({}).resolve(text("{{ range(20) | shuffle | join }}")) for _ in range(3)}) == 3


PIECES = ["{{", "}}", "{%", "%}", "{#", "if", "endif", "raw", " ", "\n", "x", "'", '"', "\\", "|", "(", ")", "[", "]"]
PIECES += ["lookup('list', ", "#jinja2:", "trim_blocks:", "newline_sequence:", "1", ".", ",", "omit", "default", "é"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_gives_data_or_an_error_with_a_place(source):
    scope = playbook_scope({"x": [1]})
    for attempt in (check_syntax, check_condition, scope.resolve):
        try:
            assert not holds_text(attempt(text(source)))
        except BadInput as error:
            assert error.place.file == HERE.file


def test_importing_leaves_out_what_few_playbooks_need():
    program = "import sys, clusterctl.templating.ansible; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"cryptography", "passlib", "packaging", "urllib.request", "configparser"} & set(loaded)

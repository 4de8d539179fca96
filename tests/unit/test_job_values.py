"""A job's values reach the ranks as the user meant them: numbers in quotes, and paths in the home folder."""

import json

import pytest

from clusterctl.doctor.job_paths import named_paths
from clusterctl.documents.spelling import with_spelled_scalars
from clusterctl.documents.values import Text
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.loader import load_inventory
from clusterctl.runs.job.model import load_job
from clusterctl.runs.planning.allocation import allocate_nodes
from clusterctl.runs.planning.node_facts import NodeFacts
from clusterctl.runs.planning.plan import make_plan
from clusterctl.templating.substitution import JobScope
from harness import FIXTURES
from unit.test_container_plans import DOCKER
from unit.test_plan import plan as plan

VARIABLES = 'vars: {steps: "1000", warm: "200", lr: "1e-4", n: 2, fast: "false", size: 10k, cuda: 12.10, name: gpt}'


@pytest.fixture
def value(tmp_path):
    def value(expression, **settings):
        (tmp_path / "nodes.yaml").write_text("nodes: [198.51.100.1]\nvars: {shared: '8'}")
        (tmp_path / "job.yaml").write_text(f"{VARIABLES}\ncommand: [x, {json.dumps('{{ ' + expression + ' }}')}]")
        job = load_job(tmp_path / "job.yaml", load_inventory(tmp_path / "nodes.yaml"), settings, ())
        return job.program()["command"][1]

    return value


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("steps * 2", "2000"),
        ("n * steps", "2000"),
        ("shared * 2", "16"),
        ("lr * 2", "0.0002"),
        ("steps + 1", "1001"),
        ("steps - warm", "800"),
        ("steps // warm", "5"),
        ("steps % 3", "1"),
        ("-steps", "-1000"),
        ("lookup('env', 'UNSET_HERE', '4') * 2", "8"),
        ("'2,3'.split(',')[1] * 2", "6"),
        ("steps == 1000", "True"),
        ("steps != 1000", "False"),
        ("steps in [500, 1000]", "True"),
        ("1 < warm < 300", "True"),
        ("[steps, warm] | max", "1000"),
        ("[steps, warm] | sort | join(',')", "200,1000"),
        ("n == '2'", "True"),
        ("cuda in ['12.10']", "True"),
        ("cuda == '12.1'", "False"),
        ("'a' if fast else 'b'", "b"),
        ("'a' if not fast and n else 'b'", "a"),
        ("fast | ternary('a', 'b')", "b"),
        ("fast == false", "True"),
    ],
)
def test_text_that_spells_a_number_calculates_as_one(value, expression, expected):
    assert value(expression) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'0' * 3", "000"),
        ("name * 2", "gptgpt"),
        ("steps ~ warm", "1000200"),
        ("steps + '.' + warm", "1000.200"),
        ("name + steps", "gpt1000"),
        ("'%s' % lr", "1e-4"),
        ("steps == '1000'", "True"),
        ("'00' in steps", "True"),
        ("fast or 'true'", "false"),
        ("cuda is version('12.9', '>')", "True"),
    ],
)
def test_text_that_is_used_as_text_stays_text(value, expression, expected):
    assert value(expression) == expected


def test_the_text_false_is_false_in_a_steps_condition(tmp_path):
    steps = [{"name": word, "when": f"{{{{ fast {word} n }}}}", "run": ["x"]} for word in ("and", "or")]
    (tmp_path / "job.yaml").write_text(f"{VARIABLES}\ncommand: [x]\nbefore: {json.dumps(steps)}")
    job = load_job(tmp_path / "job.yaml", load_inventory(FIXTURES / "format-1/inventory.yaml"), {}, ())
    assert [step["name"] for step in job.program()["before"] if step["command"]] == ["or"]


@pytest.mark.parametrize(
    ("expression", "settings", "expected"),
    [("arguments | last", {}, "{{ b }}"), ("arguments", {"arguments": "own"}, "own"), ("arguments | d('-')", {}, "-")],
)
def test_a_job_can_read_what_follows_the_dashes(tmp_path, expression, settings, expected):
    (tmp_path / "job.yaml").write_text(f'command: [x]\nenv: {{A: "{{{{ {expression} }}}}"}}')
    job = load_job(tmp_path / "job.yaml", load_inventory(FIXTURES / "format-1/inventory.yaml"), settings, ["{{ b }}"])
    assert job.program()["env"]["A"] == expected


def test_a_null_is_false_and_keeps_its_spelling():
    scope = JobScope(with_spelled_scalars(parse_yaml("{load: null, fast: no}", "job.yaml", as_written=True)))
    source = "{{ load }} {{ 'a' if load else 'b' }} {{ load is none }} {{ [load, fast] | tojson }} {{ fast is false }}"
    assert scope.resolve(Text(source, Place("job.yaml"))) == "null b True [null, false] True"


@pytest.mark.parametrize("text", ["command: [x,\u00a0--lr]", "command: [x]\nenv:\n\u00a0\u00a0A: b"])
def test_a_pasted_space_does_not_become_part_of_a_word(tmp_path, text):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(BadInput, match=r"job.yaml:\d: has a non-breaking"):
        load_job(tmp_path / "job.yaml", load_inventory(FIXTURES / "format-1/inventory.yaml"), {}, ())


def test_a_setting_from_the_command_line_equals_its_spelling(value):
    assert value("mode == 'no'", mode="no") == "True"
    assert value("steps * 2", steps=" 50") == "100"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("steps + warm", "'1000' and '200' are both text"),
        ("steps < warm", "'1000' and '200' are both text"),
        ("size * 2", "'10k' is used in a calculation, but is not a number"),
    ],
)
def test_what_could_be_meant_either_way_is_refused(value, expression, message):
    with pytest.raises(BadInput, match=f"job.yaml:2: {message}"):
        value(expression)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("~/models/x", "/home/me/models/x"),
        ("--model=~/my models", "--model=/home/me/my models"),
        ("+data.files=[~/a,~/b]", "+data.files=[/home/me/a,/home/me/b]"),
        ("/opt/lib:~/lib", "/opt/lib:/home/me/lib"),
        ("\\~/literal", "~/literal"),
        *((same, same) for same in ("~key", "a~/b", "host:~/x", "/bin/rsync x host:~/x", "https://example.org/~/x")),
    ],
)
def test_a_tilde_is_the_nodes_home_in_arguments_variables_and_steps(plan, written, expected):
    node = plan(command=["x", written], env={"WHERE": written}, before=[["x", written]], after=[["x", written]])[0]
    steps = [node[part][0]["command"][1] for part in ("before", "after")]
    assert [node["command"][1], node["env"]["WHERE"], *steps] == [expected] * 4


def test_doctor_looks_at_the_path_that_the_rank_gets(plan):
    node = plan(command=["x", "~/first", "--data", "~/data", "--vocab=\\~/literal"])[0]
    assert list(named_paths(node).values()) == ["/home/me/first", "/home/me/data"]


def test_a_tilde_in_a_rendered_configuration(plan, tmp_path):
    (tmp_path / "t.j2").write_text("a: {{ data }}\nb: {{ [data] | to_json }}\nc: host:~/x\nd: see ~/x\n")
    files = plan(vars={"data": "~/d"}, files={"a.yaml": "t.j2", "a.sh": "t.j2"})[0]["files"]
    assert files["a.yaml"] == 'a: /home/me/d\nb: ["/home/me/d"]\nc: host:~/x\nd: see ~/x\n'
    assert "/home/me" not in files["a.sh"]


@pytest.mark.parametrize(("user", "inside"), [("login", "/home/me/clusterctl/container-home"), ("root", "/root")])
def test_in_a_container_a_tilde_is_the_logins_home_where_that_is_mounted(tmp_path, user, inside):
    keys = {
        "container": {"image": "x", "mounts": ["~/data"], "user": user},
        "command": ["x", "~/data/a", "~/clusterctl/b", "~/database"],
        "before": [{"run": ["x", "~/data/done"], "creates": "~/data/done"}],
    }
    (tmp_path / "job.yaml").write_text(json.dumps(keys))
    (tmp_path / "nodes").write_text("198.51.100.1\n")
    inventory = load_inventory(tmp_path / "nodes")
    job, node = load_job(tmp_path / "job.yaml", inventory, {}, ()), inventory.nodes[0]
    survey = {"python": "python3", "home": "/home/me", "work_root": "/work", "workdir": None, "path": "", "preset": []}
    survey |= {"accelerators": {"kind": "cpu", "ids": []}}
    node_facts = NodeFacts(node, survey, node.name, "eth1", engine=DOCKER | {"home": "/home/me"})
    planned = make_plan("run", job, allocate_nodes(job, inventory, None), {node.name: node_facts}).nodes[node.name]
    assert planned["command"][1:] == ["/home/me/data/a", "/home/me/clusterctl/b", f"{inside}/database"]
    assert planned["before"][0]["creates"] == planned["before"][0]["command"][1]


def test_a_secrets_value_may_not_be_written_into_the_job(plan, monkeypatch):
    monkeypatch.setenv("TOKEN", "hf_0123456789abcdef")
    with pytest.raises(BadInput, match="the value of the secret TOKEN is in the job's command") as refusal:
        plan(secrets=["TOKEN"], command=["x", "--token={{ lookup('env', 'TOKEN') }}"])
    assert "hf_0" not in str(refusal.value)
    assert plan(secrets=["TOKEN"], command=["x", "$TOKEN"])[0]["command"] == ["x", "$TOKEN"]

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.documents.values import Text
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.loader import load_inventory
from clusterctl.runs.job.job_file import find_job
from clusterctl.runs.job.model import load_job
from clusterctl.runs.planning.allocation import allocate_nodes
from clusterctl.templating.substitution import JobScope
from harness import FIXTURES

INVENTORY = load_inventory(FIXTURES / "format-1/inventory.yaml")


def load(tmp_path, text, **settings):
    (tmp_path / "train.yaml").write_text(text)
    return load_job(tmp_path / "train.yaml", INVENTORY, settings, ())


def test_format_1():
    job = load_job(FIXTURES / "format-1/job.yaml", INVENTORY, {}, ["more"])
    assert job.program()["command"] == ["train.py", "--steps", "100", "--cuda", "12.10", "more"]
    assert (job.name, job.launcher, job.nodes, job.procs_per_node) == ("stored", "deepspeed", 2, 8)
    assert (job.sync, job.python) == (FIXTURES / "format-1", "/opt/env/bin/python")
    assert (job.program()["env"], job.secrets) == ({"NCCL_DEBUG": "WARN"}, ("HF_TOKEN",))
    assert (job.recovery.stop_grace, job.recovery.failure_timeout, job.log_size) == (120, 30, 2 * 1024**3)
    cast = allocate_nodes(job, INVENTORY, None)
    assert [node.name for node in cast.members] == ["198.51.100.11", "198.51.100.12", "gpu5"]
    assert (len(cast.workers), cast.coordinator.name) == (2, "gpu5")


def test_variables_calculate_as_numbers_and_print_as_written(tmp_path):
    text = """
        vars: {rate: 1e-4, n: 010, double: "{{ n * 2 }}", fast: no, quoted: "no"}
        nodes: "{{ double // 10 }}"
        command: [x, "{{ rate }}", "{{ n }}", "{{ double + 1 }}", "{{ fast }}", "{{ 'a' if fast else 'b' }}",
                  "{{ {'k': {'j': fast}} | to_json }}", "{{ '{{' }}", "{{ given }}"]
    """
    job = load(tmp_path, text, given="{{ n }}")
    assert job.program()["command"][1:] == ["1e-4", "010", "21", "no", "b", '{"k": {"j": false}}', "{{", "{{ n }}"]
    assert job.nodes == 2
    assert load(tmp_path, text, given="", n="15").program()["command"][3] == "31"


@given(st.text().filter(lambda text: "{{" not in text and not text.endswith("{")))
def test_all_but_double_braces_is_left_alone(text):
    template = Text(f"{text}{{{{ name }}}}{text}.", Place("job"))
    assert JobScope({"name": "{{ x }}"}).resolve(template) == f"{text}{{{{ x }}}}{text}."


def test_a_script_beside_the_job_is_synced_without_being_asked(tmp_path):
    assert load(tmp_path, "command: [train.py]").sync is None
    (tmp_path / "train.py").touch()
    assert load(tmp_path, "command: [train.py]").sync == tmp_path
    assert load(tmp_path, "command: [python3, -u, train.py]").sync == tmp_path
    assert load(tmp_path, "command: [train.py]\nworkdir: /code").sync is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("command: [x]\nlaucher: direct", ":2: unknown key 'laucher' in the job\n  Did you mean 'launcher'?"),
        ("command: [x]\nlauncher: torchrn", ":2: there is no launcher 'torchrn'\n  Did you mean 'torchrun'?"),
        ("launcher: direct", "the job has no command"),
        ("", "the job has no command"),
        ("- x", "must be a mapping"),
        ("command: [train.py --lr 3]", "no shell will split it"),
        ("command: python train.py", "no shell will split it"),
        ("vars: {steps: 1}\ncommand:\n- x\n- '{{ stepz }}'", ":4: 'stepz' is undefined\n  Did you mean 'steps'?"),
        ("command:\n- x\n- {{ steps }}", ":3: a key is itself a mapping"),
        ("command: [x, '{{ 1 +']", "never closed"),
        ("command: [x, '{{ 1 / 0 }}']", "division by zero"),
        ("command: [x, \"{{ ''.__class__ }}\"]", "unsafe"),
        ('command: [x, "a\\0"]', "NUL"),
        ('command: [x, "\\ud800"]', "not valid"),
        ("command: [x]\nenv:\n  CONFIG: {a: 1}", ":3: the value of CONFIG is not a single value"),
        ("command: [x]\nenv: {RANK: 0}", "RANK is set by clusterctl"),
        ("command: [x]\nsync: missing", ":2: the folder to sync"),
        ("command: [x]\nsync: .\nworkdir: /a", "both 'sync' and 'workdir'"),
        ("command: [x]\nnodes: gpu6", ":2: no node or group is called 'gpu6'"),
        ("command: [x]\nnodes: 0", "'nodes' must be a whole number from 1"),
        ("command: [x]\nstop_grace: soon", "must be a duration"),
        ("command: [x]\nvenv: a\nconda: b", ":3: the job has both 'venv' and 'conda'"),
        ("command: [x]\nslurm_variables: true", "Add 'launcher: node'"),
        ("command: [x]\nlauncher: mpirun\ncontainer: image", ":3: mpirun cannot start its ranks in containers"),
        ("command: [x]\nnetwork: ib", "'network' must be ethernet, infiniband, efa or hccl"),
        ("command: [x]\nnodes: '{{ world_size }}'", ":2: 'world_size' comes from the plan"),
        ("command: [x]\nprepend: {PATH: '/opt/bin:$PATH'}", "no shell will expand"),
        ("command: [x]\nbefore: [python, prepare.py]", ":2: 'python' is not a step"),
        ("command: [x]\nbefore:\n- run: make data", ":3: 'run' has several words"),
        ("command: [x]\nbefore:\n- {run: [x], were: first}", "Did you mean 'where'?"),
        ("command: [x]\nbefore:\n- {run: [x], share: data}", "Add 'where: first'"),
        ("command: [x]\nafter:\n- {name: x}", ":3: the step has no 'run'"),
        ("command: [x]\nafter:\n- {run: [x], when: a > 1}", 'when: "{{ a > 1 }}"'),
        ("command: [x]\nrequire:\n- that: '{{ 1 }} > 4'", 'as one expression: that: "{{ 1 > 4 }}"'),
        ("command: [x]\nrequire:\n- else: No.\n  that: >\n    {{ 1 > 4 }}\n", ":4: No"),
        ("command: [x]\nbefore:\n- {run: [x], creates: $HOME/done}", ":3: no shell will expand the '$' in $HOME/done"),
        ("command: [x]\noutputs: ['*.pt']", ":2: no shell will expand the '*' in *.pt"),
        ("command: [x]\noutputs: [a/best, b/best/]", ":2: the outputs a/best and b/best have the same name"),
        ("command: [x]\noutputs: {upload: [x]}", "'outputs' has no 'paths'"),
        ("command: [x]\nfiles: {../x: train.yaml}", "not inside the working directory"),
        ("command: [x]\nfiles: {x: absent.j2}", "absent.j2 does not exist"),
        ("command: [x]\nrequire:\n- {that: '{{ 1 > 2 }}', else: It is not. Mend it.}", ":3: It is not\n  Mend it."),
        ("command: [x]\nenv: {A: '{{ [1] }}'}", "gives a list where a single value belongs"),
        ("extends: pretrain", ":1: there is no job 'pretrain' to extend\n  Did you mean 'pretrain-gpt'?"),
        ("command: [x]\nrestarts: always", ":2: 'restarts' must be a whole number"),
        ("command: [x]\nprogress: 'step ('", ":2: 'progress' must be a regular expression"),
        ("command: [x]\nstall_timeout: 1s", "at least 3s"),
        ("command: [x]\nsave_signal: KILL", "must be SIGUSR1, "),
        ("command: [x]\nsave_time: 1m", "'save_time' goes with 'save_signal'"),
        ("extends: train.yaml", "leads back to this job"),
    ],
)
def test_a_bad_job_gets_its_place_and_a_reason(tmp_path, text, expected):
    with pytest.raises(BadInput) as refusal:
        load(tmp_path, text)
    assert str(refusal.value).startswith(str(tmp_path / "train.yaml"))
    assert expected in str(refusal.value)


def test_a_misspelt_setting_or_job_name_is_refused(tmp_path):
    with pytest.raises(BadInput, match="Did you mean 'steps'"):
        load(tmp_path, "vars: {steps: 1}\ncommand: [x]", step="2")
    with pytest.raises(BadInput, match="Did you mean 'pretrain-gpt'"):
        find_job("pretrain")
    with pytest.raises(BadInput, match="needs 4 of the nodes, and only 3"):
        allocate_nodes(load(tmp_path, "command: [x]\nnodes: 4"), INVENTORY, None)


def test_an_expression_that_gives_a_list_is_spliced_in(tmp_path):
    text = "vars: {half: no}\ncommand: [x, \"{{ ['--fp16', 2] if half else [] }}\", last]"
    assert load(tmp_path, text).program()["command"] == ["x", "last"]
    assert load(tmp_path, text, half="yes").program()["command"] == ["x", "--fp16", "2", "last"]


def test_a_name_with_a_default_is_the_jobs_own_though_the_plan_has_it_too(tmp_path):
    text = """
        nodes: "{{ nnodes | default(2) }}"
        command: [x, "{{ home | default('/data') }}", "{{ home }}"]
    """
    job = load(tmp_path, text)
    assert (job.nodes, job.program({"home": "/home/a"})["command"]) == (2, ["x", "/data", "/home/a"])
    assert load(tmp_path, text, nnodes="3").nodes == 3


def test_an_upload_is_given_a_path_that_needs_no_shell(tmp_path):
    job = load(tmp_path, "command: [x]\noutputs: {paths: [~/model, '*.pt'], upload: [send, '{{ output }}']}")
    uploads = job.program({"home": "/home/a"})["after"]
    assert [step["command"] for step in uploads] == [["send", "/home/a/model"], ["send", "*.pt"]]


def test_a_job_extends_another_whose_paths_stay_its_own(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/config.j2").write_text("{{ steps }} {{ lr }}")
    (tmp_path / "base/job.yaml").write_text("""
        name: base
        sync: .
        venv: theirs
        nodes: 2
        vars: {steps: 1, lr: 2}
        env: {KEPT: a, CHANGED: b, GONE: c}
        files: {config: config.j2}
        command: [train.py]
    """)
    job = load(tmp_path, "extends: base\nconda: mine\nnodes:\nvars: {lr: 3}\nenv: {CHANGED: d, GONE: null, NEW: e}")
    assert (job.name, job.sync, job.venv, job.conda, job.nodes) == ("train", tmp_path / "base", None, "mine", None)
    assert job.program()["env"] == {"KEPT": "a", "CHANGED": "d", "NEW": "e"}
    assert job.program()["files"] == {"config": "1 3"}
    assert load(tmp_path, "extends: base/job.yaml\nworkdir: /code").sync is None


def test_a_job_may_take_the_name_of_the_built_in_one_that_it_extends(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs").mkdir()
    (tmp_path / "jobs/hello.yaml").write_text("extends: hello\nvars: {greeting: Hi}")
    assert load_job(find_job("hello"), INVENTORY, {}, ()).program()["command"] == ["hello.py", "--greeting", "Hi"]


def test_a_job_with_restarts_gives_up_on_a_silent_node_sooner(tmp_path):
    assert [load(tmp_path, f"command: [x]\nrestarts: {n}").recovery.failure_timeout for n in (0, 1)] == [600, 15]


@pytest.mark.parametrize("value", [[1], {"a": 1}])
def test_a_key_must_give_a_single_value(value):
    with pytest.raises(BadInput, match=r"job:2: the key '\{\{ x \}\}' gives a"):
        JobScope({"x": value}).resolve({Text("{{ x }}", Place("job", 2)): 1})

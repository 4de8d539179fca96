"""A job that is given as a Python dict."""

import json
import signal
from datetime import timedelta
from pathlib import Path

import pytest

from clusterctl.errors import BadInput
from clusterctl.inventory.native import parse_native
from clusterctl.runs.job.model import load_job
from clusterctl.runs.job.stored_job import as_stored, from_stored, read_again

INVENTORY = parse_native("nodes: [a, b]", Path("inventory.yaml"))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").touch()
    Path("config.j2").write_text("lr={{ lr }}")


def load(job, **settings):
    return load_job(job, INVENTORY, settings, ())


def test_python_values_mean_what_they_do_in_python(tmp_path):
    job = load(
        {
            "command": (Path("train.py"), 1e-5, True, "{{ n * 2 }}", "{{ 'y' if half else 'n' }}", "{{ tags }}"),
            "vars": {"n": 4, "half": False, "tags": ("no", "null", "007"), "seed": None},
            "env": {"A": "{{ seed or 'unseeded' }}", "B": 0, "C": None, "D": ""},
            "nodes": 2,
            "workdir": None,
            "container": {"image": None},
            "save_signal": signal.SIGUSR1,
            "save_time": timedelta(minutes=10),
        }
    )
    assert job.program()["command"] == ["train.py", "1e-05", "true", "8", "n", "no", "null", "007"]
    assert job.program()["env"] == {"A": "unseeded", "B": "0", "D": ""}
    assert (job.name, job.nodes, job.sync) == ("job", 2, tmp_path.resolve())
    assert (job.recovery.save_signal, job.recovery.save_time) == ("SIGUSR1", 600)


def test_it_extends_a_file_whose_paths_stay_its_own(tmp_path):
    Path("base").mkdir()
    Path("base/job.yaml").write_text("{command: [a, '{{ n }}'], sync: ., vars: {n: 1}, env: {A: 1, B: 2}, restarts: 3}")
    job = load({"extends": "base", "vars": {"n": 5}, "env": {"A": None, "C": None}, "restarts": None})
    assert (job.program()["command"], job.program()["env"]) == (["a", "5"], {"B": "2"})
    assert (job.sync, job.recovery.restarts) == (tmp_path.resolve() / "base", 0)


def test_it_is_restarted_from_elsewhere_without_its_files(tmp_path, monkeypatch):
    job = load({"command": ["train.py", "{{ lr }}"], "files": {"a/config": "config.j2"}, "vars": {"lr": 0.5}})
    stored = json.loads(json.dumps(as_stored(job)))
    Path("config.j2").unlink()
    monkeypatch.chdir("/")
    spec = {"job": job.name, "signatures": [], "node_template": {"container": None}}
    again = from_stored(stored, spec, INVENTORY, {"lr": "2"})
    assert (again.program()["command"], again.program()["files"]) == (["train.py", "2"], {"a/config": "lr=2"})
    assert again.sync == tmp_path.resolve()
    (tmp_path / "config.j2").write_text("rate={{ lr }}")
    synced = read_again(as_stored(read_again(stored, INVENTORY, {})), INVENTORY, {})
    assert (synced.program()["files"], synced.sync) == ({"a/config": "rate=0.5"}, tmp_path.resolve())


ENDLESS = []
ENDLESS.append(ENDLESS)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"comand": 1}, "<job>['comand']: unknown key 'comand' in the job\n  Did you mean 'command'?"),
        ({"before": [["a"], {"name": "b"}]}, "<job>['before'][1]: the step has no 'run'"),
        ({"command": ["a", None]}, "<job>['command'][1]: a list has None"),
        ({"command": "python train.py"}, "<job>['command']: 'command' has several words in one string"),
        ({"command": ["a", "{{ 1 // 0 }}"]}, "<job>['command'][1]: the template failed"),
        ({"secrets": {"A"}}, "<job>['secrets']: a value of type set cannot be used here"),
        ({"env": {"TOKEN=hunter2": 1}}, "<job>['env']: this is not the name of an environment variable"),
        ({"sync": Path("absent")}, "Its path is relative to the current folder."),
        ({"vars": {"a": ENDLESS}}, "<job>: has more than 500,000 values or 100 levels"),
    ],
)
def test_an_error_names_the_way_to_the_value(keys, message):
    with pytest.raises(BadInput) as raised:
        load({"command": ["a"], **keys})
    assert message in str(raised.value)

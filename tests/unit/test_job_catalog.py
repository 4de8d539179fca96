"""`clusterctl jobs` and `clusterctl init --job`, neither of which needs an inventory."""

import ast
from dataclasses import replace

import pytest
import yaml

from clusterctl import shipped
from clusterctl.documents.comments import Comments
from clusterctl.runs.job.catalog import summarize
from clusterctl.runs.job.job_copy import copy_job
from clusterctl.runs.job.job_file import jobs_in

BUILT_IN = jobs_in(shipped.JOBS)


def listed(user):
    return {job["name"]: job for job in user.json("jobs")["jobs"]}


def test_the_list_has_built_in_and_own_jobs_and_survives_broken_files(user):
    user.write("jobs/mine/job.yaml", {"description": "My own\nrun", "launcher": "direct", "command": ["a.py"]})
    user.write("jobs/mine/environment.yaml", {"packages": ["numpy"]})
    user.write("jobs/ddp.yml", {"command": ["{{ undefined }}"]})
    user.write("jobs/unclosed.yaml", "command: [a.py\n")
    user.write("jobs/misspelt.yaml", "comand: [a.py]\n")
    user.write("jobs/list.yaml", "- a\n")
    (user.cwd / "jobs/binary.yaml").write_bytes(b"\x7fELF\0\0\0")
    (user.cwd / "jobs/folder.yaml").mkdir()
    jobs = listed(user)
    assert set(jobs) == {*BUILT_IN, "mine", "unclosed", "misspelt", "list", "binary"}
    assert {name for name, job in jobs.items() if job["error"]} == {"unclosed", "misspelt", "list", "binary"}
    assert jobs["mine"] == {
        "name": "mine",
        "path": str(user.cwd / "jobs/mine/job.yaml"),
        "built_in": False,
        "launcher": "direct",
        "description": "My own run",
        "environment": "mine",
        "error": None,
    }
    assert [(jobs[name]["built_in"], jobs[name]["launcher"]) for name in ("ddp", "pretrain-gpt")] == [
        (False, "torchrun"),
        (True, "deepspeed"),
    ]
    done = user("jobs")
    assert ["mine", "*", "./jobs", "direct", "My", "own", "run"] in map(str.split, done.stdout.splitlines())
    assert "jobs/misspelt.yaml:1: unknown key 'comand'" in done.stderr
    assert "jobs/unclosed.yaml:1: is not valid YAML" in user("jobs", "unclosed", status=2).stderr
    assert "Did you mean 'fsdp'" in user("jobs", "fdsp", status=2).stderr


def test_one_job_shows_its_variables_as_written(user):
    user.write("jobs/mine/environment.yaml", "{}")
    user.write(
        "jobs/mine/job.yaml",
        "command: [a.py]\nvars:\n  lr: 1e-4  # At its peak.\n  # Data\n  sizes: [1, 2]\n  key: ''\n",
    )
    assert user.json("jobs", "mine")["variables"] == [
        {"name": "lr", "default": "1e-4", "comment": "At its peak.", "heading": ""},
        {"name": "sizes", "default": ["1", "2"], "comment": "", "heading": "Data"},
        {"name": "key", "default": "", "comment": "", "heading": ""},
    ]
    shown = user("jobs", "mine").stdout
    assert "clusterctl bootstrap -e clusterctl_jobs=mine" in shown
    assert ["lr", "1e-4", "At", "its", "peak."] in map(str.split, shown.splitlines())


def test_an_extending_job_shows_what_it_inherits(user):
    user.write("jobs/base/environment.yaml", "{}")
    user.write("jobs/base/job.yaml", "launcher: direct\nconda: '{{ a }}'\nvars:\n  a: 1  # First.\n  b: 2\n")
    user.write("jobs/larger.yaml", "extends: base\nvars:\n  b: 3  # Second.\n")
    job = user.json("jobs", "larger")
    assert (job["launcher"], job["environment"]) == ("direct", "base")
    assert [tuple(each.values())[:3] for each in job["variables"]] == [("a", "1", "First."), ("b", "3", "Second.")]


def test_a_comment_belongs_to_its_key_and_a_hash_in_a_value_is_none():
    source = """\
vars:                # Of the whole.
  quoted: "a # b"
  # Above,
  url: http://a/#b   # beside,
                     # and below.
  block: |
    # Content.
  bare:
  tab: 1\t# After a tab.
"""
    comments = Comments(source)
    assert [comments.beside(line) for line in (2, 4, 6, 8, 9)] == ["", "beside, and below.", "", "", "After a tab."]
    assert [comments.above(line) for line in (2, 4, 6, 8, 9)] == ["", "Above,", "", "", ""]


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_copy_is_the_same_job_and_stands_alone(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = copy_job(name, "# A first line").resolve()
    assert list((tmp_path / "jobs").iterdir()) == [folder]
    original, copy = summarize(BUILT_IN[name]), summarize(folder / "job.yaml")
    assert original.description and replace(copy, path=original.path) == original
    assert "../" not in yaml.safe_dump(yaml.safe_load((folder / "job.yaml").read_text()))
    our_modules = {path.stem for path in shipped.JOBS.glob("*/*.py")}
    statements = [node for file in folder.glob("*.py") for node in ast.walk(ast.parse(file.read_text()))]
    imported = {node.module for node in statements if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in statements if isinstance(node, ast.Import) for alias in node.names}
    assert imported & our_modules <= {path.stem for path in folder.glob("*.py")}


def test_init_copies_one_job_and_replaces_nothing(user):
    assert "Did you mean 'fsdp'" in user("init", "198.51.100.1", "--job", "fdsp", status=2).stderr
    assert list(user.cwd.iterdir()) == []
    user("init", "--job", "fsdp")
    assert [path.name for path in user.cwd.iterdir()] == ["jobs"]
    programs = {path.name for path in (user.cwd / "jobs/fsdp").iterdir()} & {"ddp.py", "fsdp.py", "train.py"}
    assert programs == {"fsdp.py"}

    mine = [user.write(name, "mine") for name in ("jobs/fsdp/model.py", "jobs/ddp.yaml", "jobs/job.schema.json")]
    assert "jobs/fsdp exists already" in user("init", "--job", "fsdp", status=2).stderr
    assert "jobs/ddp.yaml exists already" in user("init", "--job", "ddp", status=2).stderr
    said = user("init", "198.51.100.1", "--job", "pretrain-gpt").stderr
    assert "clusterctl schema job > jobs/job.schema.json" in said
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert len(user.json("inventory")["nodes"]) == 1 and not (user.cwd / "jobs/hello").exists()

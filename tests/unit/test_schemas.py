"""The JSON Schemas, held to what the loaders take."""

import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator

from clusterctl import shipped
from clusterctl.cli.commands.schema import KINDS, schema_text
from clusterctl.errors import BadInput
from clusterctl.inventory import keys as inventory_keys
from clusterctl.inventory import native
from clusterctl.node.run.planning.launchers import LAUNCHERS
from clusterctl.runs.job import keys as job_keys
from clusterctl.runs.job.job_file import jobs_in
from clusterctl.runs.job.model import load_job
from clusterctl.runs.job.networks import NETWORKS
from clusterctl.runs.job.reference import reference
from harness import FIXTURES, REPOSITORY

SCHEMAS = {kind: json.loads(schema_text(kind)) for kind in KINDS}


def complaints(kind, text):
    return [error.message for error in Draft7Validator(SCHEMAS[kind]).iter_errors(yaml.safe_load(text))]


def load(kind, text, folder):
    inventory = native.parse_native(text if kind == "inventory" else "nodes: [a, b]", folder / "inventory.yaml")
    if kind == "job":
        (folder / "job.yaml").write_text(text)
        load_job(folder / "job.yaml", inventory, {}, ())


@pytest.mark.parametrize(
    ("kind", "definition", "keys"),
    [
        ("job", None, job_keys.JOB),
        ("job", "step", job_keys.STEP),
        ("job", "outputs", job_keys.OUTPUTS),
        ("job", "requirement", job_keys.REQUIREMENT),
        ("job", "container", job_keys.CONTAINER),
        ("job", "signature", job_keys.SIGNATURE),
        ("job", "notify", job_keys.NOTIFY),
        ("inventory", "inventory", inventory_keys.INVENTORY),
        ("inventory", "node", inventory_keys.NODE),
        ("inventory", "ssh", inventory_keys.SSH),
    ],
)
def test_the_keys_are_the_loaders_own_and_each_is_described(kind, definition, keys):
    Draft7Validator.check_schema(SCHEMAS[kind])
    schema = SCHEMAS[kind]["definitions"][definition] if definition else SCHEMAS[kind]
    assert set(schema["properties"]) == set(keys) and schema["additionalProperties"] is False
    assert all(each["description"] for each in schema["properties"].values())


@pytest.mark.parametrize(("key", "choices"), [("launcher", LAUNCHERS), ("network", NETWORKS)])
def test_the_choices_are_the_loaders_own(key, choices):
    assert set(SCHEMAS["job"]["properties"][key]["anyOf"][0]["enum"]) == set(choices)


def test_the_page_of_job_keys_is_current():
    assert (REPOSITORY / "docs/job-keys.md").read_text() == reference(), "see its second paragraph"


def test_what_is_shipped_is_valid():
    for file in (*jobs_in(shipped.JOBS).values(), FIXTURES / "format-1/job.yaml"):
        assert complaints("job", file.read_text()) == [], file
    for file in (REPOSITORY / "inventories/cluster.yaml", FIXTURES / "format-1/inventory.yaml"):
        assert complaints("inventory", file.read_text()) == [], file


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("job", "{command: a.py, nodes: [a, b], secrets: TOKEN, env: {A: 1, B: no, C: }, log_size: 1 GB, sync: }"),
        ("job", "{command: [a], vars: {n: 2, l: direct}, launcher: '{{ l }}', procs_per_node: '{{ n }}'}"),
        ("job", "{command: [a], vars: {n: 2}, stop_grace: '{{ n }}m', failure_timeout: 1h30m}"),
        ("job", "{extends: ddp, launcher: null, network: '', vars: {steps: 1}, require: {that: true}}"),
        ("job", "{command: [a], before: [[b, 1], {run: c, when: false}, {share: d, where: first}], outputs: e}"),
        ("job", "{command: [a], outputs: {paths: [b], upload: '{{ [1] }}'}, prepend: {PATH: [c], PYTHONPATH: d}}"),
        ("job", "{command: [a], container: {image: b, memlock: -1, mounts: ['/c:ro', {source: /d}], pull: ''}}"),
        ("job", "{command: [a], container: b}"),
        ("job", "{command: [a], signatures: [{name: b, pattern: [c, d]}], notify: {command: [e], events: finish}}"),
        ("inventory", "[a, 'b[1-2]', {name: c, slots: '0', local: 'yes', groups: g}]"),
        ("inventory", "{nodes: a, ssh: {port: 22, connect_timeout: 1.5, options: [-4, -C]}, vars: {a: {b: [1]}}}"),
    ],
)
def test_schema_and_loader_both_take(kind, text, tmp_path):
    load(kind, text, tmp_path)
    assert complaints(kind, text) == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("job", "{launcher: direct}"),
        ("job", "{command: [a], comand: [a]}"),
        ("job", "{command: [a, [b]]}"),
        ("job", "{command: [a], launcher: torchrum}"),
        ("job", "{command: [a], procs_per_node: 0}"),
        ("job", "{command: [a], env: [A=1]}"),
        ("job", "{command: [a], stop_grace: soon}"),
        ("job", "{command: [a], log_size: large}"),
        ("job", "{command: [a], before: [b]}"),
        ("job", "{command: [a], after: [{run: [b], where: last}]}"),
        ("job", "{command: [a], after: [{name: b}]}"),
        ("job", "{command: [a], require: [{that: 1 > 0}]}"),
        ("job", "{command: [a], outputs: {upload: [b]}}"),
        ("job", "{command: [a], container: {image: b, gpus: all}}"),
        ("job", "{command: [a], container: {image: b, mounts: [{target: /c}]}}"),
        ("job", "{command: [a], procs_per_node: ''}"),
        ("job", "{command: [a], after: [{run: [b], when: ''}]}"),
        ("job", "{command: [a], checkpoints: {path: b, rate: true}}"),
        ("inventory", "{nodes: [a], ssh: {port: ''}}"),
        ("inventory", "{nodes: [a], ssh: ''}"),
        ("inventory", "{name: a}"),
        ("inventory", "{nodes: [{slots: 1}]}"),
        ("inventory", "{nodes: [{name: a, slot: 1}]}"),
        ("inventory", "{nodes: [a], ssh: {port: 70000}}"),
        ("inventory", "{nodes: [a], ssh: {password: b}}"),
        ("inventory", "{nodes: [a], work_root: relative}"),
    ],
)
def test_schema_and_loader_both_refuse(kind, text, tmp_path):
    with pytest.raises(BadInput):
        load(kind, text, tmp_path)
    assert complaints(kind, text)


def test_init_points_its_files_at_the_schemas_that_the_command_prints(user):
    user("init")
    for kind, file in (("inventory", user.cwd / "inventory.yaml"), ("job", user.cwd / "jobs/hello/job.yaml")):
        named = re.match(r"# yaml-language-server: \$schema=(\S+)\n", file.read_text())[1]
        assert json.loads((file.parent / named).read_text()) == json.loads(user("schema", kind).stdout) == SCHEMAS[kind]
        assert complaints(kind, file.read_text()) == []

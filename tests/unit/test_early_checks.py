"""Bad arguments are refused before any password is asked for, and before any node is dialled."""

import re

import pytest

from clusterctl.api import BadInput, Cluster, Run

NODE = "127.0.0.1:1,"


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("push absent there", "absent does not exist"),
        ("pull node1:/a here", "give only the path"),
        ("doctor absent", "there is no job"),
        ("drain absent", "no node or group"),
        ("bootstrap -e clusterctl_absent=1", "has no variable"),
        ("launch job.yaml", "ABSENT_TOKEN"),
    ],
)
def test_a_command_checks_its_arguments_before_it_asks(user, words, problem):
    user.write("job.yaml", {"command": ["true"], "secrets": ["ABSENT_TOKEN"]})
    assert problem in user(*words.split(), "--ask-pass", "-i", NODE, status=2).stderr


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("inventory", lambda cluster: Cluster(["a"]).nodes()),
        ("job", lambda cluster: cluster.launch(None)),
        ("variables", lambda cluster: cluster.launch("hello", variables=["a"])),
        ("limit", lambda cluster: cluster.exec("true", limit=["a"])),
        ("source", lambda cluster: cluster.push("a\0", "b")),
        ("tags", lambda cluster: cluster.play("a.yml", tags=[1])),
        ("name", lambda cluster: cluster.run(3)),
        ("grep", lambda cluster: list(Run(cluster, "a").logs(grep=re.compile("a")))),
    ],
)
def test_the_api_refuses_an_argument_of_the_wrong_type(monkeypatch, tmp_path, name, call):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "inventory.yaml").write_text("nodes: [{name: here, local: true}]")
    with Cluster(tmp_path / "inventory.yaml") as cluster, pytest.raises(BadInput, match=f"{name}: .* is not valid"):
        call(cluster)

"""The fixtures were written by ansible-vault 2.19, with the password `hunter2`."""

import codecs
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.documents.values import Text
from clusterctl.documents.vault import Vault, is_encrypted
from clusterctl.documents.yaml_file import YamlWarning, read_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.templating.ansible import evaluate, playbook_scope, render_file

FIXTURES = Path(__file__).parents[1] / "fixtures/vault"
VAULT = Vault([b"wrong", b"hunter2"])
HERE = Place("play.yml", 1)


def test_an_encrypted_file_holds_templates():
    assert playbook_scope(read_yaml(FIXTURES / "vars.yml", VAULT))["token"] == "s3cret-2"


@pytest.mark.parametrize(
    "mangle",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: b"\n    " + data.replace(b"\n", b"\n    "),
    ],
)
def test_survives_editors(mangle):
    data = mangle((FIXTURES / "secret.j2").read_bytes())
    assert is_encrypted(data)
    assert VAULT.decrypt(data, HERE) == b"token={{ token }}\n"


def test_says_that_a_password_is_wrong():
    with pytest.raises(BadInput, match="does not fit"):
        read_yaml(FIXTURES / "vars.yml", Vault([b"wrong"]))


@pytest.mark.parametrize("vault", [None, Vault()])
def test_says_how_to_give_the_password(vault):
    with pytest.raises(BadInput, match=r"(?s)vars.yml.*--vault-password-file or --ask-vault-pass"):
        read_yaml(FIXTURES / "vars.yml", vault)


def test_an_error_does_not_quote_what_was_encrypted():
    with pytest.raises(BadInput, match=r"invalid.yml:2") as raised:
        read_yaml(FIXTURES / "invalid.yml", VAULT)
    assert "s3cret" not in str(raised.value)


def test_a_value_is_decrypted_only_when_used_and_is_no_template():
    variables = {"both": read_yaml(FIXTURES / "values.yml", Vault())}
    assert evaluate("both.open", playbook_scope(variables), HERE) == 1
    with pytest.raises(BadInput, match=r"values.yml:2.*no password"):
        evaluate("both.sealed | default('')", playbook_scope(variables), HERE)
    assert evaluate("both.sealed", playbook_scope(variables, VAULT), HERE) == "{{ version }} x"


def test_templates_and_lookups_open_encrypted_files():
    scope = playbook_scope({"token": 7, "ansible_search_path": [str(FIXTURES)]}, VAULT)
    assert render_file(FIXTURES / "secret.j2", scope) == "token=7\n"
    assert evaluate("lookup('file', 'secret.j2')", scope, HERE) == "token={{ token }}"


@given(st.integers(0, 400), st.integers(0, 40), st.binary(max_size=3))
def test_damage_is_refused_or_harmless(start, length, inserted):
    data = (FIXTURES / "secret.j2").read_bytes()
    try:
        content = Vault([b"hunter2"]).decrypt(data[:start] + inserted + data[start + length :], HERE)
    except BadInput as error:
        assert error.place == HERE
    else:
        assert content == b"token={{ token }}\n"


def test_ansibles_tags_and_repeated_keys_are_for_playbooks_only(tmp_path):
    path = tmp_path / "vars.yml"
    path.write_text("a: 1\nb: !unsafe {c: ['{{ x }}']}\na: 2\n")
    with pytest.warns(YamlWarning, match=r"vars.yml:3: 'a' is given twice, first on line 1"):
        values = read_yaml(path, Vault())
    assert values == {"a": 2, "b": {"c": ["{{ x }}"]}}
    assert not isinstance(values["b"]["c"][0], Text)
    with pytest.raises(BadInput, match="!unsafe is not supported"):
        read_yaml(path)

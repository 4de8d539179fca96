"""A secret stays out of the log however it is printed, and the log stays readable."""

import base64
import html
import itertools
import json
import random
import shlex
import subprocess
import textwrap
from urllib.parse import quote, quote_plus, urlencode

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.documents.values import Text
from clusterctl.documents.vault import Vault
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import Place
from clusterctl.node.run.logs.lines import MAX_LINE_BYTES, LineCutter
from clusterctl.templating.ansible import playbook_scope
from harness import FIXTURES

TOKEN = "hf_" + "".join(random.Random(1).choices("abcdefghijkLMNOPQRSTUVW0123456789", k=100))
KEY = "-----BEGIN KEY-----\n" + base64.encodebytes(random.Random(2).randbytes(115)).decode() + "-----END KEY-----\n"


def logged(text, *secrets):
    cutter = LineCutter([secret.encode() for secret in secrets])
    return (cutter.feed(text.encode()) + cutter.finish()).decode().removesuffix("\n")


def by_bash(script):
    return lambda secret: subprocess.check_output(["bash", "-c", script, "bash", secret], text=True).strip()


WAYS = {
    "as it is": str,
    "JSON": json.dumps,
    "JSON in UTF-8": lambda secret: json.dumps(secret, ensure_ascii=False),
    "JSON in JSON": lambda secret: json.dumps(json.dumps(secret)),
    "repr": repr,
    "repr of bytes": lambda secret: repr(secret.encode()),
    "repr of JSON": lambda secret: repr(json.dumps(secret)),
    "URL": lambda secret: f"https://me:{quote(secret, safe='')}@example.org",
    "path": quote,
    "query": lambda secret: urlencode({"key": secret}),
    "URL in a URL": lambda secret: quote_plus(quote_plus(secret)),
    "HTML": html.escape,
    "YAML": lambda secret: yaml.safe_dump({"key": secret}, allow_unicode=True).strip(),
    "shlex": shlex.quote,
    "export": by_bash("TOKEN=$1; declare -p TOKEN"),
}


@pytest.mark.parametrize("secret", ["Zq\"7'\\ é/X+&J=", "Zq\\7 \"XJ/Zq7%XJ'Zq7é&XJ", 'Z"q7'])
@pytest.mark.parametrize("way", WAYS)
def test_a_secret_is_hidden_however_it_is_escaped(way, secret):
    line = logged(f"before {WAYS[way](secret)} after", secret)
    assert (line[:7], line.count("***"), line[-6:]) == ("before ", 1, " after")
    assert not set(line) & set("ZqXJ")


@pytest.mark.parametrize("user", ["", "a", "ab", "abc"])
@pytest.mark.parametrize("secret", [TOKEN, "hunter2?>", "x7z"])
def test_a_basic_header(user, secret):
    encoded = base64.b64encode(f"{user}:{secret}".encode()).decode()
    shown = logged(f"Authorization: Basic {encoded}", secret).removeprefix("Authorization: Basic ")
    assert shown.endswith("***")
    assert len(shown.removesuffix("***")) <= (len(user) + 1) * 4 // 3 + 1


@pytest.mark.parametrize("way", [str, json.dumps, repr, quote, lambda key: textwrap.indent(key, "  ")])
def test_a_secret_of_several_lines(way):
    assert not any(map(str.isalnum, logged(way(KEY), KEY).replace("\\n", "").replace("%0A", "")))


def test_a_secret_that_is_wrapped_cut_short_or_coloured():
    assert logged(f"{TOKEN[:70]}\n{TOKEN[70:]}\n'{TOKEN[:20]}...'", TOKEN) == "***\n***\n'***...'"
    assert logged("\x1b[1mok\x1b[0m\nhun\x1b[36mter\x1b[0m2", "hunter2") == "\x1b[1mok\x1b[0m\n***"


def test_what_a_program_takes_out_of_a_secret():
    assert logged("password p@ss/word for db", "postgres://me:p%40ss%2Fword@db/x") == "password *** for db"
    account = json.dumps({"type": "account", "private_key": KEY}, indent=1)
    assert not set(KEY.split("\n")[1:3]) & set(logged(KEY, account).split("\n"))
    assert logged("{\n}", account) == "{\n}"


@pytest.mark.parametrize(
    ("secret", "printed", "expected"),
    [
        ("ab12", "using ab12, not slab123", "using ***, not slab123"),
        ("k9z", "{'TOKEN': 'k9z'} k9z", "{'TOKEN': '***'} ***"),
        ("1000", "step 1000/1000 loss 0.1000 pin 1000", "step 1000/1000 loss 0.1000 pin ***"),
        ("loss", "step 3 loss 0.5\nit is loss", "step 3 loss 0.5\nit is ***"),
        ("1", "rank 1 step 1/9 loss 1 line 1", "rank 1 step 1/9 loss 1 line 1"),
        ("42", "42\nTOKEN=42 '42' ftp://me:42@host in 42 s", "***\nTOKEN=*** '***' ftp://me:***@host in 42 s"),
        ("", "nothing", "nothing"),
    ],
)
def test_a_short_secret_is_hidden_and_the_figures_are_not(secret, printed, expected):
    assert logged(printed, secret) == expected


@given(st.sampled_from([TOKEN, "Zq7'X J\"", "Zq7X"]), st.sampled_from([str, json.dumps, quote]), st.data())
def test_no_read_or_redraw_shows_a_piece_of_it(secret, way, data):
    stream = f"\r10% {way(secret)} |\r20% {way(secret)} |\n".encode()
    cuts = [0, *sorted(data.draw(st.sets(st.integers(0, len(stream)), max_size=8))), len(stream)]
    cutter, lines = LineCutter([secret.encode()]), b""
    for start, end in itertools.pairwise(cuts):
        lines += cutter.feed(stream[start:end])
        assert set(cutter.unfinished()) <= set(b'120% *|"')
    assert lines.replace(b'"', b"") == b"20% *** |\n"


@pytest.mark.parametrize("arrived", [5, 20, 40, 70])
def test_a_secret_where_an_endless_line_is_split(arrived):
    cutter = LineCutter([TOKEN.encode()])
    lines = cutter.feed(b"." * MAX_LINE_BYTES + TOKEN[:arrived].encode()) + cutter.feed(f"{TOKEN[arrived:]}\n".encode())
    assert lines.replace(b"\n", b"") == b"." * MAX_LINE_BYTES + b"***"


@pytest.mark.parametrize("value", ["secret", "alias", "fact", "table.key", "secret | default(1) | string"])
def test_yaml_has_a_vault_values_ciphertext_and_json_its_text_as_in_ansible(value):
    ciphertext = (FIXTURES / "vault/secret.j2").read_text()
    source = "alias: '{{ secret }}'\ntable: {key: '{{ secret }}'}\nsecret: !vault |\n"
    variables = parse_yaml(source + textwrap.indent(ciphertext, "  "), "vars.yml", as_ansible=True)
    scope = playbook_scope(variables, Vault([b"hunter2"]))
    scope = scope.with_variables({"fact": scope["secret"]})

    def through(filters):
        return scope.resolve(Text(f"{{{{ {{'k': {value}}} | {filters} }}}}", Place("play.yml", 1)))

    assert through("to_yaml") == "k: !vault |\n" + textwrap.indent(ciphertext, "  ")
    assert through("to_nice_yaml") == "k: !vault |\n" + textwrap.indent(ciphertext, "    ")
    assert json.loads(through("to_json")) == {"k": "token={{ token }}\n"}
    assert yaml.safe_load(through("to_json | from_json | to_yaml")) == {"k": "token={{ token }}\n"}

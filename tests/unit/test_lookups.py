"""Lookups that leave files behind or use the network, and lookups as `with_NAME` calls them."""

import base64
import http.server
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.templating.ansible import evaluate, playbook_scope
from clusterctl.templating.lookups import LOOKUP_NAMES, LookupWarning, find_lookup, run_lookup


def value_of(expression, **variables):
    return evaluate(expression, playbook_scope(variables), Place("play.yml", 1))


def test_every_name_has_a_function():
    assert all(callable(find_lookup(f"ansible.builtin.{name}")) for name in LOOKUP_NAMES)
    assert find_lookup("community.general.nope") is None


def test_all_nodes_get_one_password_that_others_cannot_read(tmp_path):
    def ask(_):
        return value_of("lookup('password', 'secrets/db length=12')", playbook_dir=str(tmp_path))

    with ThreadPoolExecutor(8) as pool:
        (password,) = set(pool.map(ask, range(32)))
    (kept,) = (tmp_path / "secrets").iterdir()
    assert (len(password), kept.read_text()) == (12, password + "\n")
    assert (kept.stat().st_mode & 0o777, kept.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_a_hashed_password_keeps_its_salt(tmp_path):
    (tmp_path / "db").write_text("chosen by hand\n")
    hashes = {value_of("lookup('password', 'db', encrypt='md5_crypt')", playbook_dir=str(tmp_path)) for _ in range(2)}
    password, salt = (tmp_path / "db").read_text().rstrip().split(" salt=")
    assert hashes == {value_of("password | password_hash('md5', salt)", password=password, salt=salt)}
    assert value_of("lookup('password', 'db')", playbook_dir=str(tmp_path)) == "chosen by hand"


def test_first_found_skips_undefined_names_and_looks_in_the_modules_folder(tmp_path):
    (tmp_path / "vars").mkdir()
    (tmp_path / "vars/Debian.yml").touch()
    variables = {"ansible_search_path": [str(tmp_path)], "clusterctl_lookup_folder": "vars", "family": "Debian"}
    names = "['{{ missing }}.yml', absent.yml, '{{ family }}.yml']"
    for terms in (
        names,
        f"[{{files: {names}}}]",
        f"{{files: {names}, paths: [nowhere, .]}}",
        "'{{ [family ~ \".yml\"] }}'",
    ):
        found = run_lookup("first_found", parse_yaml(terms, "play.yml"), playbook_scope(variables))
        assert found == [str(tmp_path / "vars/Debian.yml")]
    with pytest.raises(BadInput, match=r"play.yml:1: first_found found none of: absent.yml"):
        run_lookup("first_found", parse_yaml("[absent.yml]", "play.yml"), playbook_scope(variables))


def test_an_unknown_option_is_refused_even_where_errors_are_ignored():
    with pytest.raises(BadInput, match=r"no option 'rstirp'\n.*'rstrip'"):
        value_of("lookup('file', 'a', rstirp=false, errors='ignore')")
    with pytest.warns(LookupWarning, match="status 3"):
        assert value_of("lookup('pipe', 'exit 3', errors='warn')") is None


@pytest.mark.parametrize(
    ("pattern", "names"), [("all,w:!a", "bc"), ("c a", "ca"), ("w[0]", "a"), ("!w", "c"), ("nobody", ""), ("", "abc")]
)
def test_inventory_hostnames_reads_patterns_as_a_play_does(pattern, names):
    groups = {"all": ["a", "b", "c"], "w": ["a", "b"]}
    assert value_of("q('inventory_hostnames', pattern)", pattern=pattern, groups=groups) == list(names)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        login = self.headers.get("Authorization", "")
        status, headers, body = {
            "/keys": (200, {}, b"a\nb\n"),
            "/echo": (200, {}, f"[{login}{self.headers.get('X-Note', '')}]".encode()),
            "/moved": (302, {"Location": "/echo"}, b""),
            "/away": (302, {"Location": f"http://localhost:{self.server.server_port}/echo"}, b""),
            "/short": (200, {"Content-Length": "9"}, b"a"),
            "/private": (200, {}, login.encode()) if login else (401, {"WWW-Authenticate": 'Basic realm="a"'}, b""),
        }.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def fetch():
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield lambda path, login="", variables=(), **options: value_of(
            "lookup('url', url, use_proxy=false, **options)",
            url=f"http://{login}127.0.0.1:{server.server_port}{path}",
            options=options,
            **dict(variables),
        )
        server.shutdown()


def test_variables_give_the_url_lookups_defaults(fetch):
    login = {"username": "a", "password": "b", "variables": {"ansible_lookup_url_force_basic_auth": "yes"}}
    assert (fetch("/echo", **login), fetch("/echo", force_basic_auth=False, **login)) == ("[Basic YTpi]", "[]")
    with pytest.raises(BadInput, match="cannot honour ansible_lookup_url_follow_redirects"):
        fetch("/moved", variables={"ansible_lookup_url_follow_redirects": "none"})


def test_url(fetch):
    assert [fetch("/keys"), fetch("/keys", wantlist=True), fetch("/keys", split_lines=False)] == [
        "a,b",
        ["a", "b"],
        "a\nb\n",
    ]
    basic = "Basic " + base64.b64encode(b"ann:s3cret").decode()
    assert fetch("/private", username="ann", password="s3cret") == fetch("/private", "ann:s3cret@") == basic
    assert fetch("/echo", "ann:s3cret@", force_basic_auth=True) == f"[{basic}]"
    assert fetch("/moved", "ann:s3cret@", force_basic_auth=True, headers={"X-Note": "n"}) == f"[{basic}n]"


def test_url_gives_another_server_neither_the_login_nor_the_headers(fetch):
    assert fetch("/away", "ann:s3cret@", force_basic_auth=True, headers={"X-Note": "s3cret"}) == "[]"


@pytest.mark.parametrize(
    ("path", "message"), [("/no?s3cret", "404"), ("/short", "8 bytes before the end"), ("x/?s3cret", "malformed")]
)
def test_url_errors_leave_secrets_out(fetch, path, message):
    with pytest.raises(BadInput, match=message) as raised:
        fetch(path, "ann:s3cret@")
    assert "s3cret" not in str(raised.value)

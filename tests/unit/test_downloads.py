"""get_url, uri and the client beneath them, against real servers on loopback."""

import base64
import contextlib
import hashlib
import http.server
import re
import select
import socket
import ssl
import subprocess
import threading
from urllib.parse import quote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusterctl.node.environments import conda
from clusterctl.node.environments.runner import Runner
from clusterctl.node.modules.task import Failed, Task
from clusterctl.node.modules.transfers import response, urls
from clusterctl.node.modules.transfers.checksums import listed_digest
from clusterctl.node.modules.transfers.get_url import get_url
from clusterctl.node.modules.transfers.http import download, read_url
from clusterctl.node.modules.transfers.uri import uri
from clusterctl.node.refusal import Refusal


def task(**environment):
    direct = {"http_proxy": "", "https_proxy": "", "no_proxy": "", "NETRC": "/dev/null"}
    return Task(check=False, diff=False, environment=direct | environment)


def answer(status=200, body=b"new", **headers):
    lines = [f"{name.replace('_', '-')}: {value}" for name, value in ({"Content_Length": len(body)} | headers).items()]
    return "\r\n".join([f"HTTP/1.0 {status} X", *lines, "", ""]).encode() + body


def tunnel(request):
    host, port = request.path.split(":")
    with socket.create_connection((host, int(port))) as far:
        request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while data := (source := select.select([far, request.connection], [], [])[0][0]).recv(65536):
            (request.connection if source is far else far).sendall(data)
    return b""


@pytest.fixture
def serve():
    """Starts a server that sends the given bytes, or what a function makes of the request."""
    with contextlib.ExitStack() as stack:

        def start(reply, tls=None):
            class Handler(http.server.BaseHTTPRequestHandler):
                def respond(self):
                    server.seen.append(self.headers)
                    self.wfile.write(reply(self) if callable(reply) else reply)

                do_GET = do_CONNECT = respond

            server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
            server.seen, server.url = [], f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}/file"
            threading.Thread(target=server.serve_forever, args=[0.01]).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    pem = str(tmp_path_factory.mktemp("tls") / "own.pem")
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{pem}.key"]
    subprocess.run(["openssl", "req", "-x509", *subject, *key, "-out", pem], check=True, capture_output=True)
    return pem


@pytest.fixture
def tls(certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, f"{certificate}.key")
    return context


@pytest.mark.parametrize(
    "reply",
    [
        answer(Content_Length=99),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nnew\r\n",
        answer(body=b"\x1f\x8b\x08\0\0\0\0\0\0\xff\xcb", Content_Encoding="gzip"),
        answer(206),
        b"not HTTP",
    ],
)
def test_a_download_that_is_not_whole_leaves_the_old_file(serve, tmp_path, reply):
    dest = tmp_path / "file"
    dest.write_text("old")
    url = serve(reply).url
    with pytest.raises(Failed, match="cannot fetch"):
        get_url(task(), url=url, dest=str(dest), force=True)
    with pytest.raises(Failed, match="cannot fetch"):
        download(task(), url, dest)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_silent_server_times_out(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Failed, match="timed out"):
        get_url(task(), url=f"http://127.0.0.1:{silent.getsockname()[1]}/", dest=str(tmp_path), timeout=1)


def test_credentials_stay_with_the_first_server(serve, tmp_path):
    other = serve(lambda request: answer(401, WWW_Authenticate='Basic realm="x"'))
    first = serve(answer(302, Location=other.url))
    login = {"url_username": "ann", "url_password": "sesame", "force_basic_auth": True, "headers": {"X-Token": "t"}}
    for more in ({}, {"checksum": f"sha1:{other.url}"}):
        with pytest.raises(Failed, match="401"):
            get_url(task(), url=first.url, dest=str(tmp_path), **login, **more)
    assert [(seen["Authorization"], seen["X-Token"]) for seen in first.seen] == [("Basic YW5uOnNlc2FtZQ==", "t")]
    assert [(seen["Authorization"], seen["X-Token"]) for seen in other.seen] == [(None, None)] * 2


def test_chosen_headers_are_not_redirected_even_to_the_same_server(serve):
    server = serve(lambda request: answer(302, Location="/next") if request.path == "/file" else answer())
    uri(task(), url=server.url, headers={"A": "1", "B": "2"}, unredirected_headers=["a"])
    assert [(seen["A"], seen["B"]) for seen in server.seen] == [("1", "2"), (None, "2")]


def test_a_redirect_cannot_lead_to_a_local_file_or_go_on_for_ever(serve, tmp_path):
    (tmp_path / "local").write_text("private")
    with pytest.raises(Failed, match="other than a server"):
        read_url(task(), serve(answer(302, Location=f"file://{tmp_path}/local")).url)
    with pytest.raises(Failed, match="too many redirects"):
        read_url(task(), serve(answer(302, Location="/file")).url)


@pytest.mark.parametrize("password", ["sesame", "ses@ame", "ses/ame", "ses#ame", "ses%2Fame"])
def test_no_failure_shows_the_password_of_a_url(serve, tmp_path, password):
    url = serve(answer(404)).url.replace("://", f"://ann:{password}@")
    with pytest.raises(Failed) as failure:
        get_url(task(), url=url, dest=str(tmp_path / "x"), checksum=f"sha1:{url}")
    assert not re.search(r"\bses|ame\b", f"{failure.value.problem} {failure.value.values} {uri(task(), url=url)}")


def test_netrc_gives_the_login(serve, tmp_path):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password sesame\n")
    server = serve(answer())
    for use_netrc in (True, False):
        uri(task(NETRC=str(tmp_path / "netrc")), url=server.url, use_netrc=use_netrc)
    assert [seen["Authorization"] for seen in server.seen] == ["Basic YW5uOnNlc2FtZQ==", None]


def test_a_digest_challenge_is_answered(serve):
    def md5(text):
        return hashlib.md5(text.encode()).hexdigest()

    proof = md5(f"{md5('ann:r:sesame')}:n:{md5('GET:/file')}")
    challenge = answer(401, WWW_Authenticate='Digest realm="r", nonce="n"')
    server = serve(lambda request: answer() if proof in request.headers.get("Authorization", "") else challenge)
    assert uri(task(), url=server.url, url_username="ann", url_password="sesame")["status"] == 200


def test_the_tasks_proxy_is_used_unless_it_is_turned_off(serve):
    server, proxy = serve(answer(body=b"direct")), serve(lambda request: answer(body=request.path.encode()))
    address = f"ann:sesame@{urlsplit(proxy.url).netloc}"
    assert read_url(task(http_proxy=address), server.url) == server.url.encode()
    assert base64.b64decode(proxy.seen[0]["Proxy-Authorization"].split()[1]) == b"ann:sesame"
    assert read_url(task(http_proxy=address, no_proxy="a, 127.0.0.0/8"), server.url) == b"direct"
    assert uri(task(http_proxy=address), url=server.url, use_proxy=False, return_content=True)["content"] == "direct"


def test_https_goes_through_a_tunnel_and_keeps_the_proxys_login_from_the_server(serve, tls, certificate):
    server, proxy = serve(answer(), tls), serve(tunnel)
    address = f"http://ann:sesame@{urlsplit(proxy.url).netloc}"
    assert read_url(task(https_proxy=address, SSL_CERT_FILE=certificate), server.url) == b"new"
    assert ["Proxy-Authorization" in each.seen[0] for each in (proxy, server)] == [True, False]


@pytest.mark.parametrize("scheme", ["", "http://", "https://"])
@pytest.mark.parametrize("site", ["http", "https"])
def test_conda_packages_come_through_any_proxy_that_urllib_takes(serve, tls, certificate, tmp_path, site, scheme):
    server = serve(answer(), tls if site == "https" else None)
    proxy = serve(tunnel) if site == "https" else serve(answer(), tls if scheme == "https://" else None)
    variables = {f"{site}_proxy": scheme + urlsplit(proxy.url).netloc, "SSL_CERT_FILE": certificate}
    runner = Runner(task(**variables), {"logins": []}, tmp_path, {})
    conda.download(server.url, tmp_path / "package", hashlib.sha256(b"new").hexdigest(), runner)
    assert (tmp_path / "package").read_bytes() == b"new"
    assert len(proxy.seen) == 1


def test_a_password_for_an_https_proxy_is_not_sent_in_plain_text(serve, tls, tmp_path):
    server, proxy = serve(answer(), tls), serve(tunnel)
    runner = Runner(task(https_proxy=f"https://ann:sesame@{urlsplit(proxy.url).netloc}"), {"logins": []}, tmp_path, {})
    with pytest.raises(Refusal, match="would travel without TLS"):
        conda.download(server.url, tmp_path / "package", hashlib.sha256(b"new").hexdigest(), runner)
    assert not proxy.seen


def test_certificates_are_checked_both_ways(serve, tls, certificate):
    url = serve(answer(), tls).url
    with pytest.raises(Failed, match="certificate verify failed"):
        read_url(task(), url)
    assert read_url(task(), url, validate_certs=False) == b"new"
    tls.verify_mode = ssl.CERT_REQUIRED
    own = {"client_cert": certificate, "client_key": f"{certificate}.key"}
    assert [uri(task(), url=url, ca_path=certificate, **more)["status"] for more in ({}, own)] == [-1, 200]


def test_mode_is_set_on_a_file_that_has_not_changed(serve, tmp_path):
    (tmp_path / "file").write_text("old")
    result = get_url(task(), url=serve(answer(304, b"")).url, dest=str(tmp_path / "file"), mode="0600")
    assert (result["changed"], result["mode"]) == (True, "0600")


def test_a_download_tells_of_its_progress(serve, tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(response, "_PROGRESS_SECONDS", 0)
    monkeypatch.setattr(Task, "report", lambda self, text: said.append(text))
    get_url(task(), url=serve(answer(body=bytes(2 << 20))).url, dest=str(tmp_path))
    assert said[-1].endswith("/file: 2 of 2 MiB")


def test_headers_cannot_steer_the_play(serve):
    result = uri(task(), url=serve(answer(Failed="1", Changed="1", Ansible_Facts="x", Status="500")).url)
    assert (result["changed"], result["status"], result.keys() & {"failed", "ansible_facts"}) == (False, 200, set())


@pytest.mark.parametrize(
    ("later", "shared"),
    [("http://a:80/x", True), ("https://a/", True), ("http://a:81/", False), ("http://b/", False), ("ftp://a/", False)],
)
def test_who_counts_as_the_same_server(later, shared):
    assert urls.may_share_credentials("http://a/", later) is shared
    assert not urls.may_share_credentials("https://a/", "http://a/")


@pytest.mark.parametrize(
    ("no_proxy", "exempt"), [(".b.test", True), ("a.b.test:81", True), ("*", True), ("est", False), ("", False)]
)
def test_no_proxy(no_proxy, exempt):
    proxy = urls.proxy_for("http://a.b.test:81/", {"http_proxy": "old"}, {"HTTP_PROXY": "new", "no_proxy": no_proxy})
    assert proxy == (None if exempt else "http://new")


@given(st.text(min_size=1))
def test_any_escaped_password_is_read_and_hidden(password):
    url = f"https://ann:{quote(password, safe='')}@host:1/a@b"
    assert urls.split_login(url) == ("https://host:1/a@b", ("ann", password))
    assert urls.without_password(url) == "https://ann:********@host:1/a@b"
    assert urls.without_password(url.replace("ann:", "")) == "https://********@host:1/a@b"


@given(
    st.text("abc -_1", min_size=1).map("x{}.gz".format),
    st.sampled_from(["{0}  {1}", "{0} *{1}", "{0}  ./{1}", "SHA256 ({1}) = {0}"]),
)
def test_a_files_own_line_is_found_in_a_list_of_checksums(name, form):
    listing = "\r\n".join(["# Sums", form.format("aa", f"other-{name}"), form.format("bb", name)])
    assert (listed_digest(listing, name), listed_digest(listing, "missing")) == ("bb", None)

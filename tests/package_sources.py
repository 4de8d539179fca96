"""A tiny package index, conda channel and git server, in one folder that is served on loopback with a password."""

import base64
import ensurepip
import functools
import hashlib
import http.server
import io
import json
import os
import subprocess
import tarfile
import threading
import zipfile
from pathlib import Path
from urllib.parse import urlsplit

from clusterctl.node.modules.task import Task

QUIET_TASK = Task(check=False, diff=False, environment={})
PASSWORD = "open/sesame"
_LOGIN = "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
PIP_WHEEL = next(Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl"), None) or next(
    Path("/usr/share/python-wheels").glob("pip-*.whl")
)

# Also the build backend of the projects here, which therefore need no setuptools.
BACKEND = """
import os, zipfile

def wheel(folder, name, version, code="", requires=()):
    file, info = f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\\n" for each in requires)
    with zipfile.ZipFile(os.path.join(folder, file), "w") as archive:
        archive.writestr(f"{name}.py", f"VERSION = {version!r}\\n{code}")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\\nName: {name}\\nVersion: {version}\\n{needs}")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        archive.writestr(f"{info}/RECORD", "")
    return file
"""
exec(BACKEND, _backend := {})


def project(name, imports, build_requires=(), requires=()):
    """The files of one that can be built only where `imports` is installed."""
    build = (
        f"import {imports}\n    return wheel(folder, {name!r}, '1.0', 'BUILT_WITH = ' + {imports}.VERSION, {requires})"
    )
    return {
        "pyproject.toml": f"[build-system]\nrequires = {list(build_requires)}\nbuild-backend = 'backend'\n"
        f"backend-path = ['.']\n[project]\nname = {name!r}\nversion = '1.0'\ndependencies = {list(requires)}\n",
        "backend.py": f"{BACKEND}\ndef build_wheel(folder, *settings, **more):\n    {build}\n",
        "PKG-INFO": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
    }


def _archive(path, mode, files, links=()):
    with tarfile.open(path, mode, compresslevel=1) as tar:
        for name, content in files.items():
            member, data = tarfile.TarInfo(name), content.encode() if isinstance(content, str) else content
            member.size, member.mtime = len(data), 1e9
            tar.addfile(member, io.BytesIO(data))
        for name, target in links:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)


class _Guarded(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        self.server.requests.append(self.path)
        if self.path.startswith("http://"):  # It is asked as a proxy, and plays the far server too.
            if self.headers["Proxy-Authorization"] != _LOGIN:
                return self._challenge(407, "Proxy-Authenticate")
            self.path = urlsplit(self.path).path
        if self.headers["Authorization"] == _LOGIN:
            del self.headers["If-Modified-Since"]
            return super().send_head()
        return self._challenge(401, "WWW-Authenticate")

    def _challenge(self, status, header):
        self.send_response(status)
        self.send_header(header, 'Basic realm="packages"')
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def controller_variables(cache):
    """This machine's own indexes may have a real torch. And each start of pip would ask rustc for its version."""
    path = os.pathsep.join(each for each in os.environ["PATH"].split(os.pathsep) if not each.endswith(".cargo/bin"))
    return {"XDG_CACHE_HOME": str(cache), "PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": "", "PATH": path}


class Sources:
    def __init__(self, folder):
        self.folder = folder
        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_Guarded, directory=folder))
        self.requests = self._server.requests = []
        self.url = f"http://me:{PASSWORD.replace('/', '%2F')}@127.0.0.1:{self._server.server_port}"
        self._conda = {}
        (self._shelf("pip") / PIP_WHEEL.name).write_bytes(PIP_WHEEL.read_bytes())

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()

    def variables(self, proxied=False):
        # The server does not listen there, so only a request by way of the proxy gets an answer.
        url = self.url.replace("127.0.0.1", "127.0.0.2") if proxied else self.url
        return {
            "clusterctl_packages": [],
            "clusterctl_proxy": self.url if proxied else "",
            "clusterctl_pip_index": f"{url}/simple",
            "clusterctl_conda_mirror": f"{url}/conda",
            "clusterctl_git_mirrors": {"https://git.invalid/": f"{url}/git/"},
        }

    def _shelf(self, name):
        (shelf := self.folder / "simple" / name).mkdir(parents=True, exist_ok=True)
        return shelf

    def wheel(self, name, version, *requires):
        _backend["wheel"](self._shelf(name), name, version, requires=requires)

    def source_package(self, name, files):
        _archive(self._shelf(name) / f"{name}-1.0.tar.gz", "w:gz", {f"{name}-1.0/{k}": v for k, v in files.items()})

    def commit(self, name, files, submodules=None):
        """To https://git.invalid/NAME/.git, which only the mirror has."""
        (folder := self.folder / "git" / name).mkdir(parents=True, exist_ok=True)

        def git(*words):
            argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org", *words]
            return subprocess.run(argv, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()

        git("init")
        submodules = submodules or {}
        listed = "".join(f'[submodule "{n}"]\npath = {n}\nurl = https://git.invalid/{n}/.git\n' for n in submodules)
        for path, text in (files | ({".gitmodules": listed} if listed else {})).items():
            (folder / path).write_text(text)
            git("add", path)
        for path, commit in submodules.items():
            git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        git("commit", "--message", "Change")
        git("update-server-info")
        return {"name": name, "repo": f"https://git.invalid/{name}/.git", "commit": git("rev-parse", "HEAD")}

    def conda_package(self, name, version, files, links=()):
        subdir = "linux-64" if os.uname().machine == "x86_64" else f"linux-{os.uname().machine}"
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": [], "subdir": subdir}
        listing = "".join(f"{path}\n" for path in (*files, *dict(links)))
        for each in (subdir, "noarch"):
            (self.folder / "conda/conda-forge" / each).mkdir(parents=True, exist_ok=True)
        path = self.folder / "conda/conda-forge" / subdir / f"{name}-{version}-0.tar.bz2"
        _archive(path, "w:bz2", files | {"info/index.json": json.dumps(index), "info/files": listing}, links)
        sums = {kind: hashlib.new(kind, path.read_bytes()).hexdigest() for kind in ("md5", "sha256")}
        self._conda[path.name] = index | sums | {"size": path.stat().st_size}
        (path.parent / "repodata.json").write_text(json.dumps({"info": {"subdir": subdir}, "packages": self._conda}))
        (path.parent.with_name("noarch") / "repodata.json").write_text('{"packages": {}}')

    def conda_python(self, program, version):
        """A `python` package that borrows the node's own interpreter, and a real pip."""
        settings = f"home = {Path(program).parent}\ninclude-system-site-packages = false\n"
        self.conda_package("python", f"{version}.0", {"pyvenv.cfg": settings}, [("bin/python", program)])
        with zipfile.ZipFile(PIP_WHEEL) as pip:
            files = {f"lib/python{version}/site-packages/{name}": pip.read(name) for name in pip.namelist()}
        self.conda_package("pip", PIP_WHEEL.name.split("-")[1], files)

"""Launchpad's personal package archives."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from clusterctl.node.modules.packages.debian.apt_key import apt_key
from clusterctl.node.modules.packages.openpgp import read_source
from clusterctl.node.modules.task import Failed, Task
from clusterctl.node.system_files import assignments, read

API = "https://api.launchpad.net/1.0"
KEYSERVER = "hkps://keyserver.ubuntu.com"


class Ppa(NamedTuple):
    owner: str
    name: str
    codename: str

    @classmethod
    def parse(cls, repo: str, codename: str | None) -> Ppa:
        if not (match := re.fullmatch(r"ppa:([\w.+-]+)(?:/ubuntu(?=/))?(?:/([\w.+-]+))?", repo)):
            raise Failed(f"'{repo}' is not of the form ppa:owner/name")
        return cls(match[1], match[2] or "ppa", codename or _own_codename())

    @property
    def source(self) -> str:
        return f"deb https://ppa.launchpadcontent.net/{self.owner}/{self.name}/ubuntu {self.codename} main"

    @property
    def file_stem(self) -> str:
        return "_".join(re.findall("[A-Za-z0-9]+", " ".join(["ppa", *self])))

    def trust(self, task: Task, validate_certs: bool) -> None:
        answer = read_source(task, f"{API}/~{self.owner}/+archive/{self.name}", validate_certs)
        try:
            fingerprint = str(json.loads(answer)["signing_key_fingerprint"])
        except (ValueError, KeyError, TypeError):
            raise Failed(f"Launchpad names no signing key for ppa:{self.owner}/{self.name}") from None
        apt_key(task, id=fingerprint, keyserver=KEYSERVER, validate_certs=validate_certs)


def _own_codename() -> str:
    if not (codename := assignments(read("/etc/os-release")).get("VERSION_CODENAME")):
        raise Failed("this system's release has no code name: give 'codename'")
    return codename

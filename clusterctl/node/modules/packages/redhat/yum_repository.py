from __future__ import annotations

import configparser
from typing import Any, Literal

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.file_writer import text_of, write_or_remove
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_ALIASES = {
    "ca_cert": "sslcacert",
    "client_cert": "sslclientcert",
    "client_key": "sslclientkey",
    "excludepkgs": "exclude",
    "validate_certs": "sslverify",
}
_NOT_SETTINGS = ("task", "name", "description", "state", "file", "reposdir", "mode", "owner", "group")


@module(_ALIASES, diff=True, secrets=("password", "proxy_password"), edits=True)
def yum_repository(
    task: Task,
    *,
    name: str,
    description: str | None = None,
    state: Literal["present", "absent"] = "present",
    file: str | None = None,
    reposdir: str = "/etc/yum.repos.d",
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    baseurl: list[str] | None = None,
    metalink: str | None = None,
    mirrorlist: str | None = None,
    enabled: bool | None = None,
    gpgcheck: bool | None = None,
    repo_gpgcheck: bool | None = None,
    gpgkey: list[str] | None = None,
    exclude: list[str] | None = None,
    includepkgs: list[str] | None = None,
    priority: str | None = None,
    cost: str | None = None,
    bandwidth: str | None = None,
    throttle: str | None = None,
    retries: str | None = None,
    timeout: str | None = None,
    countme: bool | None = None,
    enablegroups: bool | None = None,
    failovermethod: Literal["roundrobin", "priority"] | None = None,
    ip_resolve: Literal["4", "6", "IPv4", "IPv6", "whatever"] | None = None,
    metadata_expire: str | None = None,
    module_hotfixes: bool | None = None,
    skip_if_unavailable: bool | None = None,
    username: str | None = None,
    password: str | None = None,
    proxy: str | None = None,
    proxy_username: str | None = None,
    proxy_password: str | None = None,
    sslcacert: str | None = None,
    sslclientcert: str | None = None,
    sslclientkey: str | None = None,
    sslverify: bool | None = None,
) -> Result:
    """Add or remove a repository for dnf. As in Ansible, the file is written anew, without its comments."""
    settings = {key: value for key, value in locals().items() if key not in _NOT_SETTINGS and value is not None}
    if state == "present" and (description is None or not (baseurl or metalink or mirrorlist)):
        raise Failed("a repository needs 'description', and one of 'baseurl', 'metalink' and 'mirrorlist'")
    if "\n" in name or not name:
        raise Failed("'name' must be one line")
    folder = task.path(reposdir)
    if not folder.is_dir():
        raise Failed(f"there is no folder {folder}: is the task meant for another kind of system?")
    path = folder / f"{file or name}.repo"
    parser = configparser.RawConfigParser()
    try:
        parser.read_string(text_of(path))
    except configparser.Error as error:
        # Its own message would quote the line, which may hold a password.
        raise Failed(f"{path} is not a valid repository file ({type(error).__name__})") from None
    before = {section: dict(parser[section]) for section in parser.sections()}
    own = {key: _value(key, value) for key, value in sorted({**settings, "name": description}.items())}
    sections = {**before, name: own}
    if state == "absent":
        del sections[name]
    attributes = Attributes.parse(task, mode, owner, group)
    if sections == before:
        result = {"changed": path.exists() and attributes.apply(task, path)}
    else:
        result = write_or_remove(task, path, _written(sections), attributes)
    return {**result, "repo": name, "state": state}


def _value(key: str, value: Any) -> str:
    if isinstance(value, list):
        return ("\n" if key in ("baseurl", "gpgkey") else " ").join(value)
    return str(int(value) if isinstance(value, bool) else value)


def _written(sections: dict[str, dict[str, str]]) -> str:
    text = ""
    for section, settings in sections.items():
        lines = (f"{key} = {value}".replace("\n", "\n\t") for key, value in settings.items())
        text += "\n".join([f"[{section}]", *lines, "", ""])
    return text

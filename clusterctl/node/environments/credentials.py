"""Passwords are taken out of URLs and given to programs in private files, so that no argv or message holds one."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from clusterctl.node.environments.model import Access

# pip fills in a ${VARIABLE} itself.
_LOGIN = re.compile(r"(https?://)((?:(?!\$\{)[^/\s])+)@([^/\s@]+)")
_CONDA_TOKEN = re.compile(r"/t/[\w-]+(?=/)")


def without_logins(text: str, logins: list[str]) -> str:
    for scheme, login, host in _LOGIN.findall(text):
        user, _, password = login.partition(":")
        # A token can stand alone, but a netrc file must have a password.
        words = (quote(unquote(word), safe="") for word in (user, password or "x-oauth-basic"))
        logins.append(f"{scheme}{':'.join(words)}@{host}")
    return _LOGIN.sub(r"\1\3", text)


def public(text: str) -> str:
    """For what is shown or kept."""
    return _CONDA_TOKEN.sub("", _LOGIN.sub(r"\1\3", text))


def login_for(url: str, access: Access) -> tuple[str, str] | None:
    for login in map(urlsplit, access["logins"]):
        if login.hostname == urlsplit(url).hostname:
            return unquote(login.username or ""), unquote(login.password or "")
    return None


def netrc_variables(access: Access, env: dict[str, str], private: Path) -> dict[str, str]:
    """pip, conda and micromamba all read this file."""
    if not access["logins"]:
        return {}
    theirs = Path(env.get("NETRC") or Path.home() / ".netrc")
    text = theirs.read_text(errors="replace") if theirs.is_file() else ""
    ours = ""
    for url in access["logins"]:
        user, password = map(_netrc_word, login_for(url, access) or ())
        ours += f"machine {urlsplit(url).hostname} login {user} password {password}\n"
    # curl takes a host's first entry, and Python its last.
    (private / "netrc").write_text(f"{ours}{text}\n{ours}")
    return {"NETRC": str(private / "netrc")}


def _netrc_word(word: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"' if re.search(r'[\s"\\]', word) else word


def git_options(access: Access, private: Path) -> list[str]:
    settings = [f"url.{mirror}.insteadOf={usual}" for usual, mirror in access["git_mirrors"].items()]
    if access["logins"]:
        store = private / "git-credentials"
        store.write_text("".join(f"{login}\n" for login in access["logins"]))
        for site in map(public, access["logins"]):
            # The empty value drops the user's own helpers, which would otherwise keep the password.
            settings += [f"credential.{site}.helper={each}" for each in ("", f"store --file={shlex.quote(str(store))}")]
    return [word for setting in settings for word in ("-c", setting)]

"""Which files hold credentials, and so stay on this machine unless the user asks for them."""

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

import platformdirs

from clusterctl.errors import BadInput
from clusterctl.inventory.ansible.config_file import ConfigFile, find_config_file
from clusterctl.inventory.model import Inventory
from clusterctl.node.blobs import is_source
from clusterctl.node.files import read_json, write_json

KEY, VAULT_PASSWORD, CREDENTIALS = "a private key", "a Vault password", "credentials"
INVENTORY = "an inventory's passwords"
_VARIABLES = "environment variables"

# Each is matched against the end of a path, from the start of a name.
_BY_PATH = {
    _VARIABLES: r"\.env(?![^/]*\.(?:example|sample|template|dist|j2)\Z)(?:[.-][^/]*)?",
    VAULT_PASSWORD: r"\.?(?:ansible[._-])?vault[._-]?(?:pass(?:word|wd|phrase)?|pwd?|key|secret)"
    r"(?:[._-]\w+)?(?:\.txt)?",
    CREDENTIALS: r"[._]netrc|\.git-credentials|\.pypirc|\.pgpass|\.s3cfg|\.passwd-s3fs|\.boto|\.vault-token"
    r"|rclone\.conf|kaggle\.json|\.docker/config\.json|\.kube/config"
    r"|\.?huggingface/(?:token|stored_tokens)|[^/]*\.(?:p12|pfx)",
}
_PATHS = {kind: re.compile(rf"(?i)(?:^|/)(?:{pattern})\Z") for kind, pattern in _BY_PATH.items()}
_FOLDERS = re.compile(r"(?:^|/)(?:\.ssh|\.aws|\.gnupg|\.config/gcloud)\Z")
# Packages are published, with the keys of their tests.
_INSTALLED = re.compile(r"/(?:site-packages|dist-packages|node_modules)/")

# A value that is a template, a variable of the shell's, encrypted or empty gives nothing away.
_IS_SET = r"""["']?[ \t]*[=:][ \t]*["']?(?!\{\{|!vault|null\b|none\b|true\b|false\b)[^\s"'$<#~]"""
# A kind, a text that every match has, and the pattern. To look for the text first is much faster.
_BY_CONTENT = (
    (KEY, "PRIVATE KEY", r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\n)+(?:[\w+/]{40}|[\w-]+: )"),
    (KEY, "PuTTY-User-Key", r"PuTTY-User-Key-File-\d: "),
    (KEY, "AGE-SECRET-KEY", r"AGE-SECRET-KEY-1[0-9A-Z]{50}"),
    (KEY, "client-key-data", r"client-key-data: *[\w+/]{40}"),
    (INVENTORY, "ansible_", rf"ansible_(?:ssh_|become_|sudo_|su_)?pass(?:word)?{_IS_SET}"),
    (CREDENTIALS, "aws_secret_access_key", r"""aws_secret_access_key["']? *[=:] *["']?[\w+/]{40}"""),
    (CREDENTIALS, "AWS_SECRET_ACCESS_KEY", r"""AWS_SECRET_ACCESS_KEY["']? *[=:] *["']?[\w+/]{40}"""),
    (CREDENTIALS, ":_authToken=", r":_authToken=\w"),
    (CREDENTIALS, '"refresh_token"', r'"refresh_token": *"1//'),
    (CREDENTIALS, "", r"\A\s*(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-)[\w-]{20,}\s*\Z"),
)
_CONTENTS = [(kind, text.encode(), re.compile(pattern.encode())) for kind, text, pattern in _BY_CONTENT]
# Elsewhere a word such as `eos_token` is an ordinary setting.
_ANY_SECRET = re.compile(
    rf"(?i)(?:pass(?:word|wd)|_pass|secret|token|(?:api|secret|access)_?key){_IS_SET}|://[^/\s:@]+:[^/\s@$]+@".encode()
)
_SETS_VARIABLES = re.compile(r"(?:\.env|/\.envrc|/\.git/config|/pip\.conf|/\.?secrets(?:\.(?:ya?ml|toml|json))?)\Z")
_IS_INVENTORY = re.compile(r"/(?:group|host)_vars/|/(?:inventory|hosts)(?:\.(?:ini|ya?ml))?\Z")

# A repeated push of a data set should not have to read it. No key is larger than this, and no inventory than the next.
_KEY_BYTES = 16 * 1024
_SETTINGS_BYTES = 4 * 1024**2
_SETTINGS = (".ini", ".yaml", ".yml")
_DATA = (".flac", ".gif", ".jpeg", ".jpg", ".md", ".mp3", ".npy", ".npz", ".png", ".pt", ".rst", ".wav", ".webp")


class SecretFiles:
    def __init__(self, inventory: Inventory | None = None, folder: Path | None = None) -> None:
        """`folder` is the one that is being sent, which may have Ansible's settings in it."""
        keys = {node.login.key for node in inventory.nodes if node.login.key} if inventory else set()
        self._named = dict.fromkeys(map(os.path.realpath, _named_by_ansible(folder)), "a secret of Ansible's")
        self._named |= dict.fromkeys(_remembered(), VAULT_PASSWORD)
        self._named |= dict.fromkeys(map(os.path.realpath, keys), KEY)
        self._inventory = str(inventory.source) if inventory else None

    def held_in(self, location: str, link: str = "") -> str | None:
        """What kind of secret, if any. `location` is a real path, and `link` the path of one that led there."""
        # A walk that follows a link has not passed the folders above its target.
        if link and any(_FOLDERS.search(str(folder)) for folder in Path(location).parents):
            return CREDENTIALS
        status = os.lstat(location)
        if stat.S_ISDIR(status.st_mode):
            return CREDENTIALS if _FOLDERS.search(location) or _FOLDERS.search(link) else None
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return None
        if location in self._named:
            return self._named[location]
        if is_source(location) or location.lower().endswith(_DATA) or _INSTALLED.search(location):
            return None
        ends = ["/".join(path.rsplit("/", 2)[-2:]) for path in (location, link) if path]
        if kind := next((kind for kind, pattern in _PATHS.items() if any(map(pattern.search, ends))), None):
            return kind
        is_inventory = location == self._inventory or _IS_INVENTORY.search(location)
        if status.st_size > (_SETTINGS_BYTES if is_inventory or location.endswith(_SETTINGS) else _KEY_BYTES):
            return None
        with open(location, "rb") as file:
            content = file.read().replace(b"\0", b"")  # As Windows saves text in UTF-16.
        if (is_inventory or _SETS_VARIABLES.search(location)) and _ANY_SECRET.search(content):
            return INVENTORY if is_inventory else CREDENTIALS
        return next((kind for kind, text, pattern in _CONTENTS if text in content and pattern.search(content)), None)


def remember_vault_passwords(files: Iterable[Path]) -> None:
    """Such a file may have any name and any content, so only the command that was given it can tell."""
    known = _remembered()
    if new := {os.path.realpath(file) for file in files if os.path.isfile(file)} - set(known):
        with contextlib.suppress(OSError):  # A read-only home costs only this safeguard.
            _note().parent.mkdir(parents=True, exist_ok=True)
            write_json(_note(), {"format": 1, "paths": [*filter(os.path.exists, known), *sorted(new)]})


def _remembered() -> list[str]:
    with contextlib.suppress(OSError):
        return list((read_json(_note()) or {}).get("paths", ()))
    return []


def _note() -> Path:
    return platformdirs.user_state_path("clusterctl") / "vault-password-files.json"


def _named_by_ansible(folder: Path | None) -> Iterator[Path]:
    """Settings that Ansible itself could not read name nothing."""
    with contextlib.suppress(BadInput):
        yield from find_config_file(os.environ).secret_files()
    with contextlib.suppress(BadInput):
        if folder and (folder / "ansible.cfg").is_file():
            yield from ConfigFile(folder / "ansible.cfg", {}).secret_files()

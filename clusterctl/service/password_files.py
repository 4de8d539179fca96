"""Passwords that Ansible's settings keep in files."""

import contextlib
import os
import subprocess
from pathlib import Path

from clusterctl.documents.password_variables import child_environment
from clusterctl.documents.text import as_bytes, read_text
from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput
from clusterctl.inventory.ansible.config_file import find_config_file


def read_vault_passwords(files: list[Path]) -> list[bytes]:
    from clusterctl.transfer.secret_files import remember_vault_passwords  # Other commands are spared its imports.

    passwords = [password_from(file, "Vault") for file in files]
    remember_vault_passwords(files)
    return passwords


def configured_vault() -> Vault:
    """With the passwords that can be had without asking. What they do not open is refused where it is needed."""
    passwords = []
    for file in filter(None, find_config_file(os.environ).vault_sources()):
        with contextlib.suppress(BadInput):
            passwords.append(password_from(file, "Vault"))
    return Vault(passwords)


def password_from(file: Path, kind: str) -> bytes:
    """As in Ansible, a file that is a program is run, and prints the password."""
    if os.path.isfile(file) and os.access(file, os.X_OK) and file.read_bytes().startswith((b"#!", b"\x7fELF")):
        done = subprocess.run([file.absolute()], stdout=subprocess.PIPE, env=child_environment())
        if done.returncode:
            raise BadInput(f"exited with status {done.returncode}", f"It should print the {kind} password.", str(file))
        password = done.stdout.strip(b"\r\n")
    else:
        password = as_bytes(read_text(file).strip())
    if not password:
        raise BadInput(f"gives an empty {kind} password", place=str(file))
    return password

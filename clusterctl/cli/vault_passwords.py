"""Where the passwords of Vault files come from."""

import os
import subprocess
from pathlib import Path

import click

from clusterctl.cli import terminal
from clusterctl.documents.text import as_bytes, read_text
from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput


def open_vault(files: list[Path], ask: bool) -> Vault:
    passwords = [_from_file(file) for file in files]
    if ask and not terminal.can_ask():
        raise BadInput("there is no terminal to ask for the Vault password on", "Use --vault-password-file.")
    if ask:
        passwords.append(as_bytes(click.prompt("Vault password", hide_input=True, err=True).strip()))
    return Vault(passwords)


def _from_file(file: Path) -> bytes:
    """As in Ansible, a file that is a program is run, and prints the password."""
    if os.path.isfile(file) and os.access(file, os.X_OK) and file.read_bytes().startswith((b"#!", b"\x7fELF")):
        done = subprocess.run([file.absolute()], stdout=subprocess.PIPE)
        if done.returncode:
            raise BadInput(f"exited with status {done.returncode}", "It should print the Vault password.", str(file))
        password = done.stdout.strip(b"\r\n")
    else:
        password = as_bytes(read_text(file).strip())
    if not password:
        raise BadInput("gives an empty Vault password", place=str(file))
    return password

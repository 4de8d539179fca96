"""The Vault passwords that the command line names or asks for."""

from pathlib import Path

import click

from clusterctl.cli.render import terminal
from clusterctl.documents.text import as_bytes
from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput
from clusterctl.service.password_files import read_vault_passwords


def open_vault(files: list[Path], ask: bool) -> Vault:
    passwords = read_vault_passwords(files)
    if ask and not terminal.can_ask():
        raise BadInput("there is no terminal to ask for the Vault password on", "Use --vault-password-file.")
    if ask:
        passwords.append(as_bytes(click.prompt("Vault password", hide_input=True, err=True).strip()))
    return Vault(passwords)

"""Running a playbook of the user's."""

import os
from collections.abc import Iterable
from pathlib import Path

from clusterctl.errors import ClusterctlError
from clusterctl.playbook.execution.engine import Driver, Engine
from clusterctl.playbook.execution.recap import Recap
from clusterctl.playbook.loading.ansible_config import AnsibleConfig
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.model import Play
from clusterctl.playbook.observer import Observer
from clusterctl.service.core import Service
from clusterctl.service.password_files import password_from


class WarningsOnly(Observer):
    """For a caller that shows no progress."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def warn(self, message: str) -> None:
        self._service.warn(message)

    def error(self, error: ClusterctlError) -> None:
        self._service.warn(str(error))


def vault_files(config: AnsibleConfig, given: Iterable[Path], was_typed: bool = False) -> list[Path]:
    """Those of Ansible's settings need not exist if a password is given in another way."""
    files = list(given)
    return files + [file for file in config.vault_files if not (files or was_typed) or file.exists()]


def configured_passwords(config: AnsibleConfig) -> tuple[str | None, str | None]:
    """For SSH and for sudo."""
    login, become = (
        os.fsdecode(password_from(file, kind)) if file else None
        for file, kind in ((config.password_file, "SSH"), (config.become_password_file, "sudo"))
    )
    return login, become or config.become_password


async def play(
    service: Service, plays: list[Play], sources: Sources, observer: Observer | None = None, drive: Driver = Engine.run
) -> Recap:
    engine = Engine(service.fleet, sources, observer or WarningsOnly(service))
    await drive(engine, plays)
    return engine.recap

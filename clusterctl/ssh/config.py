"""The user's SSH configuration, as OpenSSH itself reads it."""

import functools
import os
import re
import shutil
import subprocess
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path

from clusterctl.documents.password_variables import child_environment
from clusterctl.errors import BadInput
from clusterctl.inventory.login import DefaultPort, DefaultUser, Login
from clusterctl.inventory.model import Inventory, Node
from clusterctl.ssh.host_classes import HostClasses
from clusterctl.ssh.settings import Settings, account_home, file_option, settings_from, values_in, without_configuration
from clusterctl.tasks import ThreadPool

_SYSTEM_FILE = Path("/etc/ssh/ssh_config")
_ASKING_AT_ONCE = 8
_ASKING_SECONDS = 60  # A `Match exec` can do anything.
_TELLS_HOSTS_APART = re.compile(r"^-F|hostname|canonical|(file|agent|alias|jump|user)\b.*%", re.IGNORECASE)


class SshConfig:
    def __init__(self) -> None:
        own_file = Path.home() / ".ssh" / "config"
        has_usual_home = Path.home() == account_home()
        self._program = shutil.which("ssh")
        self._file_options = [] if has_usual_home else ["-F", str(own_file) if own_file.exists() else "/dev/null"]
        self._files = [own_file, _SYSTEM_FILE] if has_usual_home else [own_file]
        self._reads_other_files = False
        self._printed: dict[Hashable, str] = {}
        self._settings: dict[tuple[Login, type, type], Settings] = {}

    @functools.cached_property
    def _host_classes(self) -> HostClasses:
        return HostClasses(self._files)

    def is_outdated(self) -> bool:
        """Whether ssh may by now answer otherwise than it did."""
        return self._reads_other_files or not self._host_classes.is_same_as(HostClasses(self._files))

    def ssh_argv(self, login: Login, *options: str) -> list[str]:
        """Up to and with the host. With ssh the first value of a setting counts, so `options` win."""
        return [self._program or "ssh", *options, *self._options(login), "--", login.alias or login.address]

    def _options(self, login: Login) -> list[str]:
        options = [] if isinstance(login.user, DefaultUser) else ["-l", login.user]
        options += [] if isinstance(login.port, DefaultPort) else ["-p", str(login.port)]
        options += ["-i", str(login.key)] if login.key and login.key.exists() else []
        return [*options, *self._file_options, *login.ssh_arguments]

    def _question(self, login: Login) -> tuple[Hashable, str | None]:
        """What `ssh -G` would say depends on this alone, except for the host name, which comes with it if known."""
        alias = login.alias or login.address
        self._reads_other_files |= bool(file_option(login))
        kind = None if any(map(_TELLS_HOSTS_APART.search, login.ssh_arguments)) else self._host_classes.kind_of(alias)
        return (kind[0] if kind else alias, *self._options(login)), kind[1] if kind else None

    def _ask(self, login: Login) -> str:
        argv = self.ssh_argv(login, "-G", "-T")
        try:
            done = subprocess.run(
                argv, stdin=subprocess.DEVNULL, capture_output=True, env=child_environment(), timeout=_ASKING_SECONDS
            )
        except subprocess.TimeoutExpired:
            problem = f"'ssh -G {login.address}' did not end within {_ASKING_SECONDS} s"
            raise BadInput(problem, "Look for a 'Match exec' in your SSH configuration.") from None
        if done.returncode:
            output = done.stderr.decode(errors="replace").partition("usage:")[0].strip()
            fix = f"Mend it until 'ssh -G {login.alias or login.address}' works."
            raise BadInput(f"ssh refuses its configuration or arguments: {output}", fix)
        return done.stdout.decode(errors="surrogateescape")

    def _is_exempt(self, login: Login) -> bool:
        """A lab is reached in its own way, whatever the user's `Host *` says."""
        return login.is_local or not self._program or (login.lab_socket is not None and not login.ssh_arguments)

    def settings(self, login: Login) -> Settings:
        # Equal logins can differ in whether they state their user and port.
        if (key := (login, type(login.user), type(login.port))) not in self._settings:
            self._settings[key] = self._look_up(login)
        return self._settings[key]

    def _look_up(self, login: Login) -> Settings:
        alias = login.alias or login.address
        if not self._program and not login.lab_socket and (login.ssh_arguments or self._host_classes.lines_for(alias)):
            raise BadInput("SSH settings need the ssh program to read them, and there is none", "Install OpenSSH.")
        if self._is_exempt(login):
            return without_configuration(login)
        question, hostname = self._question(login)
        if question not in self._printed:
            self._printed[question] = self._ask(login)
        files = [Path(os.path.expanduser(each.removeprefix("-F"))) for each in file_option(login)[-1:]]
        lines = (HostClasses(files) if files else self._host_classes).lines_for(alias)
        written = [keyword for keyword, _ in lines] + list(login.ssh_arguments)
        states_strictness = any("stricthostkeychecking" in each.lower() for each in written)
        return settings_from(login, self._printed[question], hostname, states_strictness)

    def applied_to(self, inventory: Inventory) -> Inventory:
        """With each node's address, port and user as they will really be."""
        questions = {node: self._question(node.login) for node in inventory.nodes if not self._is_exempt(node.login)}
        asked_about = {
            question: node.login for node, (question, _) in questions.items() if question not in self._printed
        }
        with ThreadPool(_ASKING_AT_ONCE) as pool:
            self._printed |= dict(zip(asked_about, pool.map(self._ask, asked_about.values()), strict=True))
        applied = {node: _applied(node, self._printed[question], name) for node, (question, name) in questions.items()}
        if all(each is node for node, each in applied.items()):
            return inventory
        return replace(inventory, nodes=tuple(applied.get(node, node) for node in inventory.nodes))


def _applied(node: Node, printed: str, hostname: str | None) -> Node:
    login, values = node.login, values_in(printed)
    hostname, user, port = hostname or values["hostname"][0], values["user"][0], int(values["port"][0])
    if hostname != login.address.lower():
        login = replace(login, address=hostname, alias=login.address)
    if isinstance(login.user, DefaultUser) and user != login.user:
        login = replace(login, user=DefaultUser(user))
    if isinstance(login.port, DefaultPort) and port != login.port:
        login = replace(login, port=DefaultPort(port))
    return node if login is node.login else replace(node, login=login)

"""Passwords from the command line's flags and the environment, and questions at the terminal."""

import functools
import getpass
import os
import signal
import sys

from clusterctl.cli.render import terminal
from clusterctl.documents.password_variables import PASSWORD_VARIABLES
from clusterctl.errors import BadInput
from clusterctl.ssh.prompts import Asker, Passwords


class TerminalAsker(Asker):
    def __init__(self) -> None:
        # As for ssh, one end may be a pipe.
        self.can_ask = (sys.stdin.isatty() or sys.stderr.isatty()) and _has_terminal()
        self._warned: set[str] = set()

    def ask(self, prompt: str, echo: bool = False) -> str | None:
        if not self.can_ask:
            return None
        try:
            with terminal.interruptible(), terminal.foot.lifted():
                return (_read_line if echo else getpass.getpass)(terminal.printable(prompt))
        except EOFError:
            return None
        except KeyboardInterrupt:
            self.can_ask = False
            terminal.say("")
        if callable(usual := signal.getsignal(signal.SIGINT)):
            usual(signal.SIGINT, None)
        return None

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            terminal.warn(message)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return False
    return True


def _read_line(prompt: str) -> str:
    with open("/dev/tty", "r+b", buffering=0) as tty:
        tty.write(prompt.encode())
        return tty.readline().decode(errors="replace").strip()


@functools.cache
def take_from_environment() -> dict[str, str]:
    """Before any program is started, so that none inherits them."""
    return {kind: os.environ.pop(name, "") for kind, name in PASSWORD_VARIABLES.items()}


def ask_become_password(asker: Asker, login: str | None) -> str | None:
    return asker.ask("sudo password (Enter: the same): " if login else "sudo password: ") or login


def gather_passwords(ask_login: bool, ask_become: bool) -> Passwords:
    asker, given = TerminalAsker(), take_from_environment()
    if (ask_login or ask_become) and not asker.can_ask:
        fix = f"Put it in $CLUSTERCTL_{'SSH' if ask_login else 'BECOME'}_PASSWORD."
        raise BadInput("there is no terminal to ask for the password on", fix)
    login = (asker.ask("SSH password: ") if ask_login else given["SSH"]) or None
    become = ask_become_password(asker, login) if ask_become else given["BECOME"] or None
    return Passwords(asker, login, become, given["JUMP"] or None)

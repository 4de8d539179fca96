"""Passwords from the command line's flags and the environment, and questions at the terminal."""

import getpass
import os
import signal
import sys

from clusterctl.cli import terminal
from clusterctl.errors import BadInput
from clusterctl.ssh.asking import Asker, Passwords


class TerminalAsker(Asker):
    def __init__(self) -> None:
        self._warned: set[str] = set()

    def ask(self, prompt: str, echo: bool = False) -> str | None:
        if not terminal.can_ask():
            return None
        # Within the event loop Ctrl-C only sets a flag, which a blocked prompt would not see.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with terminal.foot.lifted():
                if not echo:
                    return getpass.getpass(terminal.printable(prompt))
                print(terminal.printable(prompt), end="", file=sys.stderr, flush=True)
                return sys.stdin.readline().strip()
        except EOFError:
            return None
        finally:
            signal.signal(signal.SIGINT, previous)

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            terminal.warn(message)


def gather_passwords(ask_login: bool, ask_become: bool) -> Passwords:
    asker = TerminalAsker()

    def password(variable: str, is_asked_for: bool, prompt: str) -> str | None:
        # Taken out of the environment, so that no proxy, lookup or local task inherits it.
        given = os.environ.pop(variable, None)
        if is_asked_for and not terminal.can_ask():
            raise BadInput("there is no terminal to ask for the password on", f"Put it in ${variable}.")
        return (asker.ask(prompt) if is_asked_for else given) or None

    login = password("CLUSTERCTL_SSH_PASSWORD", ask_login, "SSH password: ")
    prompt = "sudo password (Enter: the same): " if login else "sudo password: "
    become = password("CLUSTERCTL_BECOME_PASSWORD", ask_become, prompt)
    return Passwords(asker, login, become or (login if ask_become else None))

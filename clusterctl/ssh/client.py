"""Our side of one handshake: judging the host's key, and answering its requests for keys and passwords."""

import asyncio
import contextlib
import re
from collections.abc import Iterator, Sequence

import asyncssh

from clusterctl.ssh.host_keys import Trust, Verdict, entry_name
from clusterctl.ssh.identities import Identities
from clusterctl.ssh.prompts import Ticket
from clusterctl.ssh.settings import Settings

_ASKS_FOR_PASSWORD = re.compile(
    r"(?!.*(one-time|new (\w+ )?password|\b(otp|token)\b)).*password", re.IGNORECASE | re.DOTALL
)


class Client(asyncssh.SSHClient):
    def __init__(
        self, settings: Settings, trust: Trust, identities: Identities, is_jump: bool, deadline: asyncio.Timeout
    ) -> None:
        self.verdict: Verdict | None = None  # None while no key has needed judging.
        self.was_asked_for_password = False
        self.sent_password = False
        self.withheld_password = False
        self.offered: set[bytes] = set()
        self._settings = settings
        self._trust = trust
        self._identities = identities
        self._passwords = identities.passwords
        self._ticket: Ticket | None = None
        self._conversations = 0
        self._deadline = deadline
        self.is_jump = is_jump
        # A jump host's password is another matter than the nodes'.
        self._account = f"{settings.user}@{settings.hostname}" if is_jump else settings.user
        self._prompt = f"SSH password for {self._account}: "
        self._can_ask = settings.may_ask and self._passwords.asker.can_ask
        self.may_retype = False

    @contextlib.contextmanager
    def _clock_stopped(self) -> Iterator[None]:
        """The user's time, and that of waiting for a turn, is not the connection's."""
        with contextlib.suppress(RuntimeError):  # It has run out already.
            self._deadline.reschedule(None)
        yield
        with contextlib.suppress(RuntimeError):
            self._deadline.reschedule(asyncio.get_running_loop().time() + self._settings.connect_timeout)

    def _ask(self, question: str, echo: bool) -> str | None:
        with self._clock_stopped():
            return self._passwords.ask(question, echo) if self._can_ask else None

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        return key in self._trust.authorities

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        if key in self._trust.keys:
            return True
        name = entry_name(self._settings)
        self.verdict = self._trust.verdict(key, self._settings.strictness)
        if self.verdict == "ask":
            question = f"{name} is new, and shows the key {key.get_fingerprint()}. Trust it? (yes/no) "
            answer = self._ask(question, echo=True)
            self.verdict = "record" if answer in ("yes", key.get_fingerprint()) else "unknown"
        elif self.verdict == "tolerate":
            problem = f"the host key of {name} has changed"
            self._passwords.asker.warn(f"{problem}; going on without passwords, as 'StrictHostKeyChecking no' asks")
        return self.verdict in ("trust", "record", "tolerate")

    async def public_key_auth_requested(self) -> list[asyncssh.SSHKeyPair] | None:
        """Called again when all are used up. Only then is it worth asking for a passphrase."""
        while True:
            pairs = await self._identities.for_host(self._settings)
            if fresh := [pair for pair in pairs if pair.public_data not in self.offered]:
                self.offered |= {pair.public_data for pair in fresh}
                return fresh
            with self._clock_stopped():
                if self._given_password() or not self._identities.unlock_one(self._settings):
                    return None

    def _given_password(self) -> str | None:
        return self._passwords.jump if self.is_jump else self._settings.login.password or self._passwords.login

    async def password_auth_requested(self) -> str | None:
        """A password is sent once a connection, by whichever method asks first."""
        self.was_asked_for_password = True
        if self.sent_password or self.verdict == "tolerate":
            return None
        password, passwords = self._given_password(), self._passwords
        if self.withheld_password or not (password or self._can_ask):
            return None
        trial = passwords.login_trials[self._account, password] if password else passwords.typing_trials[self._prompt]
        with self._clock_stopped():
            self._ticket = self._ticket or await trial.admit()
            if self._ticket and not password:
                password = passwords.ask_once(self._prompt)
                self.may_retype = bool(password) and self._ticket.is_first_try
        self.sent_password, self.withheld_password = bool(self._ticket and password), not self._ticket
        return password if self.sent_password else None

    def kbdint_auth_requested(self) -> str | None:
        self._conversations += 1
        return "" if self._conversations == 1 and self.verdict != "tolerate" else None

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        answers = []
        for prompt, echo in prompts:
            if _ASKS_FOR_PASSWORD.match(prompt):
                answer = await self.password_auth_requested()
            else:  # A one-time code, which serves for no other node.
                self.was_asked_for_password = True
                question = f"{instructions}\n({self._settings.hostname}) {prompt}".lstrip()
                answer = self._ask(question, echo)
            if answer is None:
                return None
            answers.append(answer)
        return answers

    def settle(self, got_in: bool) -> None:
        """A password that got no answer counts as refused: PAM takes its time over a wrong one."""
        if self.may_retype and not got_in:
            del self._passwords.typed[self._prompt]
        if self._ticket:
            self._ticket.settle(got_in if self.sent_password else None)

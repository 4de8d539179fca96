"""Questions for the user during a login, and passwords that must not be tried everywhere at once."""

import asyncio
from collections import defaultdict


class Asker:
    """This one has nobody to ask."""

    can_ask = False

    def ask(self, prompt: str, echo: bool = False) -> str | None:
        return None

    def warn(self, message: str) -> None: ...


class Trial:
    """Lets a password be tried on one node at a time until it has worked. A hundred failures would lock the account."""

    def __init__(self, refusals: int) -> None:
        self._refusals_left = refusals
        self._has_worked = False
        self._turn = asyncio.Lock()

    async def admit(self) -> "Ticket | None":
        """None if the password is given up on."""
        await self._turn.acquire()
        if self._has_worked or not self._refusals_left:
            self._turn.release()
            return Ticket(None) if self._has_worked else None
        return Ticket(self)

    def _settle(self, worked: bool | None) -> None:
        self._has_worked = worked is True
        self._refusals_left -= worked is False
        self._turn.release()


class Ticket:
    def __init__(self, trial: Trial | None) -> None:
        self._trial = trial

    @property
    def is_first_try(self) -> bool:
        """Whether the password has yet to work anywhere."""
        return self._trial is not None

    def settle(self, worked: bool | None) -> None:
        """None if the attempt broke off and showed nothing."""
        if self._trial:
            self._trial._settle(worked)
            self._trial = None


class Passwords:
    """Those given for the whole command. A node's own, from the inventory, outranks them."""

    def __init__(
        self, asker: Asker | None = None, login: str | None = None, become: str | None = None, jump: str | None = None
    ) -> None:
        self.asker = asker or Asker()
        self.login = login
        self.become = become
        self.jump = jump
        self.questions_asked = 0
        self.typed: dict[str, str | None] = {}  # By prompt.
        self.typing_trials: defaultdict[str, Trial] = defaultdict(lambda: Trial(refusals=3))
        # One node with another password must not keep us from all the others.
        self.login_trials: defaultdict[tuple[str, str], Trial] = defaultdict(lambda: Trial(refusals=2))
        self.become_trials: defaultdict[tuple[str, str], Trial] = defaultdict(lambda: Trial(refusals=1))

    def ask(self, prompt: str, echo: bool = False) -> str | None:
        answer = self.asker.ask(prompt, echo)
        self.questions_asked += answer is not None
        return answer

    def ask_once(self, prompt: str) -> str | None:
        if prompt not in self.typed:
            self.typed[prompt] = self.ask(prompt)
        return self.typed[prompt]

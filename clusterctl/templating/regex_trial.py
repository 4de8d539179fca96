"""Trying a user's regular expression in another process first, for threads that get no signals.

Only a signal interrupts a match, and the match holds the GIL, so one that backtracks would freeze the whole program.
"""

import contextlib
import marshal
import re
import subprocess
import sys
import weakref

_PROGRAM = """
import marshal, re, signal, sys
signal.signal(signal.SIGPROF, signal.SIG_DFL)
while True:
    regex, method, texts, seconds = marshal.load(sys.stdin.buffer)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    list(map(getattr(re.compile(*regex), method), texts))
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(flush=True)
"""


class RegexTrial:
    """Its process ends when it is closed or dropped."""

    def __init__(self) -> None:
        pipe, command = subprocess.PIPE, [sys.executable, "-ISc", _PROGRAM]
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, process_group=0)
        self.close = weakref.finalize(self, _end, self._process)

    def ends_within(self, seconds: float, regex: re.Pattern[str], method: str, texts: tuple[str, ...]) -> bool:
        """If it does not, this trial is of no further use."""
        assert self._process.stdin and self._process.stdout
        regex_source = str(regex.pattern), regex.flags  # The other process knows no subclass of str.
        self._process.stdin.write(marshal.dumps((regex_source, method, list(map(str, texts)), seconds)))
        self._process.stdin.flush()
        return bool(self._process.stdout.readline())


def _end(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(BrokenPipeError), process:
        process.kill()

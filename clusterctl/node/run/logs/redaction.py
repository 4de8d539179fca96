"""Hiding secrets in a process's output. Nothing here does I/O.

The shorter a secret, the likelier its letters are to stand in a log by chance, so the more its surroundings count:

- Of 16 bytes or more, any 16 in a row are hidden, so also where it was wrapped or cut short.
- One of 6 to 15 is hidden wherever it stands.
- A shorter one is hidden as a whole word, unless that is a figure of the training's progress.
- One of 1 or 2 bytes, or of 3 digits, is hidden only where it looks like a credential.
"""

from __future__ import annotations

import functools
import re
from typing import Iterable, Iterator, Tuple

from clusterctl.node.run.logs.progress_lines import COLOUR, MAX_LINE_BYTES, parse_progress

MASK = b"***"
FRAGMENT_BYTES = 16
DISTINCT_BYTES = 6

Span = Tuple[int, int]

# Any 16 bytes in a row contain one of the text's aligned 8-byte words, which a set can be asked for very quickly.
_WORD = 8
_COLOUR = re.compile(COLOUR.pattern.encode())
# The word comes first and its surroundings are looked back on, since only then is the search quick.
_WHOLE_WORD = (
    rb"%(word)s(?![A-Za-z0-9]|\.[0-9])"
    rb"(?:(?<![A-Za-z0-9]%(word)s)(?<![0-9]\.%(word)s)|(?<=\\[nrt]%(word)s)|(?<=%%[0-9A-F]{2}%(word)s))"
)
# With a NUL in the word's place: after a label, in quotes, alone on its line, or as a URL's password.
_AS_A_CREDENTIAL = re.compile(
    rb"(?i:token|secret|pass(?:word|wd|phrase|code)?|pw|key|pin|auth|bearer)(?:\\?[\"'])?(?: is | ?[:=] ?| )\0"
    rb"|[\"']\0\\?[\"']|^\0$|:\0@"
)


class Redactor:
    def __init__(self, secrets: tuple[bytes, ...]) -> None:
        written: set[bytes] = set()
        encodings: set[bytes] = set()
        if secrets:
            from clusterctl.node.run.logs.secret_forms import forms_of  # A run without secrets is spared its imports.

            written, encodings = forms_of(secrets)
        forms = written | encodings
        long = [form for form in forms if len(form) >= FRAGMENT_BYTES]
        self._fragments = {each for form in long for each in _windows(form, FRAGMENT_BYTES)}
        self._words = {memoryview(each).cast("Q")[0] for form in long for each in _windows(form, _WORD)}
        self._literals = _by_common_part(form for form in forms if DISTINCT_BYTES <= len(form) < FRAGMENT_BYTES)
        self._short = [
            re.compile(_WHOLE_WORD % {b"word": re.escape(form)}) for form in written if len(form) < DISTINCT_BYTES
        ]
        self._encoded_short = [form for form in encodings if len(form) < DISTINCT_BYTES]
        # Every text is the start of some Base64, so a few characters of that say nothing.
        self._beginnings = {
            form[:size] for form in forms for size in range(1 if form in written else 4, min(len(form), FRAGMENT_BYTES))
        }
        self._is_idle = not forms

    def redact(self, lines: bytes) -> bytes:
        if self._is_idle:
            return lines
        if b"\x1b" not in lines:
            return self._masked(lines)
        # Colour can begin in the middle of a secret, and `logs` takes it out again. Such a line loses its colour.
        plain = _COLOUR.sub(b"", lines)
        if (masked := self._masked(plain)) == plain:
            return lines
        each_line = zip(lines.split(b"\n"), plain.split(b"\n"), masked.split(b"\n"))
        return b"\n".join(line if before == after else after for line, before, after in each_line)

    def redact_unfinished(self, text: bytes) -> bytes:
        """Also without a last word that may turn out to be the start of a secret."""
        text = self.redact(text)
        sizes = range(min(FRAGMENT_BYTES, len(text)), 0, -1)
        if size := next((size for size in sizes if text[-size:] in self._beginnings), 0):
            return text[:-size].rstrip(b"0123456789.")  # Half a number would be read as another one.
        return text

    def safe_cut(self, text: bytes) -> int:
        """Where a line that is too long can be split: near its end, and not within what may be a secret."""
        if self._is_idle:
            return len(text)
        cut = len(text) - 2 * FRAGMENT_BYTES
        return next((start for start, end in _merged(self._spans(text)) if 0 < start < cut < end), cut)

    def _masked(self, text: bytes) -> bytes:
        pieces, position = [], 0
        for start, end in _merged(self._spans(text)):
            pieces += [text[position:start], MASK]
            position = end
        return b"".join([*pieces, text[position:]]) if pieces else text

    def _spans(self, text: bytes) -> Iterator[Span]:
        yield from self._fragment_spans(text)
        for part, forms in self._literals.items():
            for form in forms if part in text else ():
                yield from ((start, start + len(form)) for start in _positions(form, text))
        for pattern in self._short:
            yield from (match.span() for match in pattern.finditer(text) if _is_to_hide(text, *match.span()))
        if self._encoded_short and b"Basic " in text:
            for header in re.finditer(rb"Basic ([A-Za-z0-9+/]+=*)", text):
                if any(form in header[1] for form in self._encoded_short):
                    yield header.span(1)

    def _fragment_spans(self, text: bytes) -> Iterator[Span]:
        words = memoryview(text)[: len(text) - len(text) % _WORD].cast("Q")
        if not self._words or self._words.isdisjoint(words):
            return
        for at in [index * _WORD for index, word in enumerate(words) if word in self._words]:
            starts = range(max(at - _WORD + 1, 0), at + 1)
            if found := [start for start in starts if text[start : start + FRAGMENT_BYTES] in self._fragments]:
                yield found[0], found[-1] + FRAGMENT_BYTES


@functools.lru_cache(maxsize=4)
def redactor_for(secrets: tuple[bytes, ...]) -> Redactor:
    return Redactor(secrets)


def _windows(form: bytes, size: int) -> Iterator[bytes]:
    return (form[start : start + size] for start in range(len(form) - size + 1))


def _by_common_part(forms: Iterable[bytes]) -> dict[bytes, list[bytes]]:
    """Most forms of one secret begin alike, so one search rules them all out."""
    groups: dict[bytes, list[bytes]] = {}
    for form in forms:
        groups.setdefault(form[:DISTINCT_BYTES], []).append(form)
    return groups


def _positions(form: bytes, text: bytes) -> Iterator[int]:
    start = text.find(form)
    while start >= 0:
        yield start
        start = text.find(form, start + 1)


def _is_to_hide(text: bytes, start: int, end: int) -> bool:
    """For a short secret that stands there as a whole word."""
    word = text[start:end]
    before = text[max(start - MAX_LINE_BYTES, 0) : start].rpartition(b"\n")[2]
    after = text[end : end + MAX_LINE_BYTES].partition(b"\n")[0]
    is_everywhere = len(word) < 3 or (len(word) == 3 and word.isdigit())
    if is_everywhere and not _AS_A_CREDENTIAL.search(before[-20:] + b"\0" + after[:2]):
        return False
    # Not if that would change the step, the loss or the rate that the line reports. By `repr`, as NaN is unequal.
    parsed = parse_progress(before + word + after)
    return parsed is None or repr(parsed) == repr(parse_progress(before + MASK + after))


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged

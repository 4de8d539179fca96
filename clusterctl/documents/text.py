"""Text files as editors really save them."""

import json
import shlex
from pathlib import Path

from clusterctl.errors import BadInput, Place

MAX_BYTES = 8 * 1024 * 1024
PASTED_SPACES = "\u00a0\u2002\u2003\u2009\u202f\u3000"
UNDECODABLE = "\N{REPLACEMENT CHARACTER}"


def read_text(path: Path) -> str:
    """The file with Unix line ends. Bytes of a legacy encoding become UNDECODABLE, harmless in a comment."""
    return decode_text(read_bytes(path), Place(str(path)))


def read_bytes(path: Path) -> bytes:
    place = Place(str(path))
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}", "Check the path.", place) from None
    if len(data) > MAX_BYTES:
        raise BadInput(f"is larger than the limit of {MAX_BYTES >> 20} MiB", "Is it the right file?", place)
    return data


def decode_text(data: bytes, place: Place) -> str:
    text = data.decode(json.detect_encoding(data), errors="replace").lstrip("\ufeff").rstrip("\x1a")
    if "\0" in text:
        raise BadInput("is not a text file", "Is it the right file?", place)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def split_words(line: str, comments: bool = False) -> list[str]:
    """As a shell would, and also at the spaces that come with text pasted from a page. Raises ValueError."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.whitespace += PASTED_SPACES
    lexer.commenters = "#" if comments else ""
    return list(lexer)


def as_bytes(text: str) -> bytes:
    """UTF-8 whatever this machine's locale, as on the nodes. Undecodable bytes from argv come back as they were."""
    return text.encode(errors="surrogateescape")


def refuse_pasted_space(text: str, place: Place) -> None:
    """YAML takes one for part of a word, so it would become part of an argument or of a name."""
    if not text.isascii() and not set(text).isdisjoint(PASTED_SPACES):
        raise BadInput("has a non-breaking or wide space, as pasted from a page", "Type a plain one.", place)


def require_decoded(value: str, place: Place) -> None:
    if UNDECODABLE in value:
        raise BadInput("has bytes that are not UTF-8", "Save the file as UTF-8.", place)

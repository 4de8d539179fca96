"""Text from nodes and users, without the control codes that a terminal would obey."""

import re

_SEQUENCE = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_CONTROLS = re.compile(rf"{_SEQUENCE}|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PLAIN = b"\t\n" + bytes(range(0x20, 0x7F))
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def printable(text: str, keep_colour: bool = False) -> str:
    if keep_colour:
        return _CONTROLS.sub(lambda match: match[0] if _COLOUR.fullmatch(match[0]) else "", text)
    return _CONTROLS.sub("", text)


def printable_bytes(data: bytes) -> str:
    """Searching for control codes would take most of the time of a flood, and plain ASCII has none."""
    text = data.decode(errors="backslashreplace")
    return printable(text) if data.translate(None, _PLAIN) else text

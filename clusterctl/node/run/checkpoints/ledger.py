"""The coordinator's account of an attempt's checkpoints: which are whole, and which one is being copied. No I/O."""

from __future__ import annotations

from typing import TypedDict

from clusterctl.node.run.checkpoints import matching
from clusterctl.node.run.checkpoints.parts import Conduct, Nan, Part


class Checkpoint(TypedDict):
    serials: list[int]  # Of each seat's part, or 0.
    lead: int  # The seat that it goes by.
    level: int
    name: str | None  # None if the job has not saved yet.


class Holding(TypedDict):
    attempt: int
    conduct: Conduct
    finished: list[Part]  # The newest few, and those that the ledger names.
    copied: list[int]  # Their serials.
    is_alone: bool  # It has no node to copy to, so `copied` only repeats `finished`.
    is_saving: bool
    is_unconfirmed: bool  # It has a first save that looks finished, and awaits evidence of that.
    confirmed_until: float
    nan_at: float | None
    stirred: int
    problem: str | None


class Ledger(TypedDict):
    attempt: int
    levels: list[int]
    whole: Checkpoint | None  # The newest from before `nan`.
    target: Checkpoint | None
    secured: Checkpoint | None
    rounds: int  # How many have been secured, counted only as far as matters.
    is_resumed: bool
    is_unconfirmed: bool
    confirmed_until: float  # The evidence may be on another node than the files, as when only the last rank prints.
    nan: Nan | None
    newest: str | None
    safe: str | None
    last_save: str | None  # It differs for each whole save, even under one name. None while a node is saving.


EMPTY: Ledger = {
    "attempt": 0,
    "levels": [],
    "whole": None,
    "target": None,
    "secured": None,
    "rounds": 0,
    "is_resumed": False,
    "is_unconfirmed": False,
    "confirmed_until": 0.0,
    "nan": None,
    "newest": None,
    "safe": None,
    "last_save": None,
}
# An attempt's first checkpoint has the least to be compared with, so earlier attempts' are kept until its second.
ROUNDS_TO_FORGET = 2


def _checkpoint(found: list[Part], levels: list[int]) -> Checkpoint:
    lead, serials = found[0], {each["seat"]: each["serial"] for each in found}
    return {
        "serials": [serials.get(seat, 0) for seat in range(len(levels))],
        "lead": lead["seat"],
        "level": lead["level"],
        "name": lead["name"] if lead["is_progress"] and lead["level"] == max(levels) else None,
    }


def advance(ledger: Ledger, holdings: list[Holding]) -> Ledger:
    """`holdings` are by seat. Nothing moves until all are of one attempt."""
    attempt, seats = holdings[0]["attempt"] if holdings else 0, len(holdings)
    seatings = [(each["attempt"], each["conduct"]["seat"], each["conduct"]["seats"]) for each in holdings]
    if not attempt or seatings != [(attempt, seat, seats) for seat in range(seats)]:
        return ledger
    if ledger["attempt"] != attempt:
        ledger = EMPTY
    levels = matching.levels_among([each["conduct"] for each in holdings], seats)
    nans = [(each["nan_at"], seat) for seat, each in enumerate(holdings) if each["nan_at"] is not None]
    nan: Nan | None = {"seat": min(nans)[1], "at": min(nans)[0]} if nans else None
    finished = {seat: each["finished"] for seat, each in enumerate(holdings)}

    def is_good(checkpoint: Checkpoint) -> bool:
        found = [
            part for seat, own in finished.items() for part in own if part["serial"] == checkpoint["serials"][seat]
        ]
        found.sort(key=lambda part: part["seat"] != checkpoint["lead"])
        return len(found) == sum(map(bool, checkpoint["serials"])) and not matching.is_after(nan, found)

    def is_copied(checkpoint: Checkpoint) -> bool:
        return all(serial in each["copied"] for serial, each in zip(checkpoint["serials"], holdings) if serial)

    newest = whole = last_save = None
    for found, missing in matching.matches(finished, levels):
        # What was restored is on every worker already, which is enough if there are several.
        if not missing and (found[0]["save"] or not found[0]["is_resumed"] or seats == 1):
            if not newest:
                newest, main = _checkpoint(found, levels), next(iter(found[0]["marks"].values()), None)
                last_save = f"{newest['name']} {main['count']}" if newest["name"] and main else None
            if not matching.is_after(nan, found):
                whole = _checkpoint(found, levels)
                break
    secured, target = (
        each if each and whole and is_good(each) else None for each in (ledger["secured"], ledger["target"])
    )
    if target and is_copied(target):
        secured, target = target, None
    if not target and whole and whole != secured:
        secured, target = (whole, None) if is_copied(whole) else (secured, whole)
    before = ledger["secured"]
    is_new = secured and secured["name"] and not (before and before["serials"] == secured["serials"])
    is_alone = any(each["is_alone"] for each in holdings)
    return {
        "attempt": attempt,
        "levels": levels,
        "whole": whole,
        "target": target,
        "secured": secured,
        "rounds": min(ledger["rounds"] + bool(is_new), ROUNDS_TO_FORGET),
        "is_resumed": ledger["is_resumed"] or any(part["is_resumed"] for own in finished.values() for part in own),
        "is_unconfirmed": any(each["is_unconfirmed"] for each in holdings),
        "confirmed_until": max(each["confirmed_until"] for each in holdings),
        "nan": nan,
        "newest": newest["name"] if newest else None,
        "safe": secured["name"] if secured and is_copied(secured) and not is_alone else None,
        "last_save": None if any(each["is_saving"] for each in holdings) else last_save,
    }


def proven_levels(ledger: Ledger) -> list[int] | None:
    """Until a whole checkpoint has met them, the levels may only say that a seat is awaited, and are not recorded."""
    return ledger["levels"] if ledger["whole"] and ledger["whole"]["level"] == max(ledger["levels"]) else None


def named_by(ledger: Ledger, seat: int) -> list[int]:
    """The serials of the seat's parts that are being copied, are safe and are whole, the most urgent first."""
    named = (each["serials"][seat] for each in (ledger["target"], ledger["secured"], ledger["whole"]) if each)
    return list(dict.fromkeys(filter(None, named)))

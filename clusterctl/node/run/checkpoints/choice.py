"""Which checkpoint an attempt resumes from, given what the nodes that answer hold. Nothing here does I/O."""

from __future__ import annotations

from typing import Mapping, Sequence, TypedDict

from clusterctl.node.run.checkpoints import format1, matching
from clusterctl.node.run.checkpoints.parts import EMPTY_LEVEL, INITIAL_LEVEL, MAJOR_LEVEL, Nan, Part, Stint, id_of
from clusterctl.node.run.checkpoints.pointers import Pointer

# With this many begun and none whole, it is more than a first checkpoint that was cut short.
MANY = 3


class Stock(TypedDict):
    parts: list[Part]
    stints: list[Stint]


class Source(TypedDict):
    part: Part
    holders: list[str]


class Choice(TypedDict):
    name: str | None  # None if the job is to start as it did at first.
    sources: list[Source]
    pointers: dict[str, Pointer]  # Of format 1.
    passed_over: list[str]  # Why each later checkpoint is not taken, newest first.
    unconfirmed: str | None  # The only save there is, which may have been cut short.
    is_loss: bool  # None is whole, and to start afresh would throw away work that had been saved.


def choose(stocks: Mapping[str, Stock]) -> Choice:
    """A first save that may have been cut short is neither taken nor thrown away, but on the user's word."""
    sure = _choose({node: _confirmed(stock) for node, stock in stocks.items()})
    if sure["name"] and any(each["part"]["is_major"] or each["part"]["is_resumed"] for each in sure["sources"]):
        return sure
    risky = _choose(stocks)
    doubted = [each["part"] for each in risky["sources"] if each["part"]["is_unconfirmed"] and each["part"]["is_major"]]
    if not doubted:
        return sure
    return risky if doubted[0]["attempt"] < 1 else {**sure, "unconfirmed": risky["name"]}


def _confirmed(stock: Stock) -> Stock:
    return {**stock, "parts": [part for part in stock["parts"] if not part["is_unconfirmed"]]}


def _choose(stocks: Mapping[str, Stock]) -> Choice:
    stints = sorted((each for stock in stocks.values() for each in stock["stints"]), key=lambda s: s["attempt"])
    withdrawn = {part_id for stint in stints for part_id in stint["withdrawn"]}
    held = [(node, part) for node, stock in stocks.items() for part in stock["parts"] if id_of(part) not in withdrawn]
    sources: dict[str, Source] = {}
    for node, part in sorted(held, key=lambda each: (each[1]["attempt"], each[1]["serial"])):
        sources.setdefault(id_of(part), {"part": part, "holders": []})["holders"].append(node)
    passed_over: list[str] = []
    candidates = []
    for attempt in sorted({part["attempt"] for _, part in held}, reverse=True):
        own = [part for _, part in held if part["attempt"] == attempt and not format1.is_unnumbered(part)]
        if own and (whole := _newest_whole(own, [each for each in stints if each["attempt"] == attempt], passed_over)):
            candidates.append(whole)
            if not _is_restored(whole[0]):
                break
    # What an attempt began with stands in for the checkpoint that it was restored from, if that is gone.
    found = next((each for each in candidates if each[0]["save"]), candidates[0] if candidates else [])
    is_old = not found or found[0]["format"] == 1
    loose = {each["part"]["seat"]: each["part"] for each in sources.values() if format1.is_unnumbered(each["part"])}
    found += loose.values() if is_old else ()
    lead = found[0] if found else None
    since = [each for each in stints if not lead or each["attempt"] >= lead["attempt"]]
    is_loss = max(map(_level_reached, since), default=EMPTY_LEVEL) > (lead["level"] if lead else INITIAL_LEVEL)
    is_loss &= not (lead and _is_restored(lead))
    if not lead:
        is_loss |= any(each["has_overwritten"] for each in stints) or any(part["attempt"] < 1 for _, part in held)
    if lead and format1.is_unnumbered(lead):
        is_loss = any(_level_reached(each) == MAJOR_LEVEL for each in stints)
    return {
        "name": lead["name"] if lead and (lead["is_progress"] or lead["is_resumed"] or lead["attempt"] < 1) else None,
        "sources": [sources[id_of(part)] for part in found],
        "pointers": {name: each for stint in stints if is_old for name, each in stint["pointers"].items()},
        "passed_over": list(dict.fromkeys(passed_over)),
        "unconfirmed": None,
        "is_loss": is_loss,
    }


def _is_restored(part: Part) -> bool:
    return part["is_resumed"] and not part["save"]


def _level_reached(stint: Stint) -> int:
    conduct = stint["conduct"]
    return max(stint["safe_level"], conduct["level"] if conduct["begun"] >= MANY and not stint["nan"] else EMPTY_LEVEL)


def _newest_whole(parts: Sequence[Part], stints: Sequence[Stint], passed_over: list[str]) -> list[Part]:
    by_seat: dict[int, list[Part]] = {}
    for part in {id_of(each): each for each in parts}.values():
        by_seat.setdefault(part["seat"], []).append(part)
    nan = _nan_among(stints)
    for found, missing in matching.matches(by_seat, _levels(parts, stints)):
        lead = found[0]
        if missing:
            ranks = ", ".join(map(str, missing[:8])) + (", ..." if missing[8:] else "")
            passed_over += [f"{lead['name']} lacks the files of node rank {ranks}"] * lead["is_progress"]
        elif matching.is_after(nan, found):
            passed_over.append(f"{lead['name']} was saved after the loss became NaN")
        else:
            return found
    return []


def _nan_among(stints: Sequence[Stint]) -> Nan | None:
    """What the seat that printed the losses recorded counts for more than what the others last heard of it."""
    told = {each["conduct"]["seat"]: each["nan"] for each in stints}
    nans = (nan for nan in told.values() if nan and told.get(nan["seat"], nan))
    return min(nans, key=lambda nan: nan["at"], default=None)


def _levels(parts: Sequence[Part], stints: Sequence[Stint]) -> list[int]:
    """A seat that nobody can speak for is taken to have written as much as any."""
    seats, highest = parts[0]["seats"], max(part["level"] for part in parts)
    lists = [each["levels"] or [] for each in parts] + [each["levels"] or [] for each in stints]
    # After a success, the newest checkpoint is whole with whoever has a part in it.
    watched = [each["conduct"] for each in stints if not (each["is_hearsay"] and each["conduct"]["has_ended_well"])]
    known = [matching.levels_among(watched, seats), *(each for each in lists if len(each) == seats)]
    levels = [max(each) for each in zip(*known)]
    for part in parts:
        levels[part["seat"]] = max(levels[part["seat"]], part["level"])
    if not any(max(each) >= highest for each in known[1:]):
        heard = {stint["conduct"]["seat"] for stint in stints}
        levels = [level if seat in heard else highest for seat, level in enumerate(levels)]
    return levels

"""Which checkpoint an attempt resumes from, given what the nodes that answer hold. No I/O."""

from __future__ import annotations

from typing import Mapping, Sequence, TypedDict

from clusterctl.node.run.checkpoints import format1, matching
from clusterctl.node.run.checkpoints.parts import ENOUGH_SAVES, AttemptRecord, id_of
from clusterctl.node.run.checkpoints.pointers import Pointer
from clusterctl.node.run.checkpoints.restore.scope import Outcome
from clusterctl.node.run.model.checkpoints import EMPTY_LEVEL, INITIAL_LEVEL, MAJOR_LEVEL, Nan, Part


class Offer(TypedDict):
    """What one node holds."""

    parts: list[Part]
    records: list[AttemptRecord]
    outcome: Outcome | None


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


def choose(offers: Mapping[str, Offer]) -> Choice:
    """A first save that may have been cut short is neither taken nor thrown away, unless the user asks."""
    sure = _choose(offers, only_confirmed=True)
    if sure["name"] and any(each["part"]["is_major"] or each["part"]["is_resumed"] for each in sure["sources"]):
        return sure
    risky = _choose(offers, only_confirmed=False)
    doubted = [each["part"] for each in risky["sources"] if each["part"]["is_unconfirmed"] and each["part"]["is_major"]]
    if not doubted:
        return sure
    return risky if doubted[0]["attempt"] < 1 else {**sure, "unconfirmed": risky["name"]}


def _choose(offers: Mapping[str, Offer], only_confirmed: bool) -> Choice:
    records = sorted((each for offer in offers.values() for each in offer["records"]), key=lambda s: s["attempt"])
    withdrawn = {part_id for record in records for part_id in record["withdrawn"]}
    held = [(node, part) for node, offer in offers.items() for part in offer["parts"] if id_of(part) not in withdrawn]
    held = [(node, part) for node, part in held if not (only_confirmed and part["is_unconfirmed"])]
    sources: dict[str, Source] = {}
    for node, part in sorted(held, key=lambda each: (each[1]["attempt"], each[1]["serial"])):
        sources.setdefault(id_of(part), {"part": part, "holders": []})["holders"].append(node)
    passed_over: list[str] = []
    candidates = []
    for attempt in sorted({part["attempt"] for _, part in held}, reverse=True):
        own = [part for _, part in held if part["attempt"] == attempt and not format1.is_unnumbered(part)]
        if own and (whole := _newest_whole(own, [each for each in records if each["attempt"] == attempt], passed_over)):
            candidates.append(whole)
            if not _is_restored(whole[0]):
                break
    # What an attempt began with stands in for the checkpoint that it was restored from, if that is gone.
    found = next((each for each in candidates if each[0]["save"]), candidates[0] if candidates else [])
    is_old = not found or found[0]["format"] == 1
    loose = {part["node_rank"]: part for part in (s["part"] for s in sources.values()) if format1.is_unnumbered(part)}
    found += loose.values() if is_old else ()
    lead = found[0] if found else None
    since = [each for each in records if not lead or each["attempt"] >= lead["attempt"]]
    is_loss = max(map(_level_reached, since), default=EMPTY_LEVEL) > (lead["level"] if lead else INITIAL_LEVEL)
    is_loss &= not (lead and _is_restored(lead))
    if not lead:
        is_loss |= any(each["has_overwritten"] for each in records) or any(part["attempt"] < 1 for _, part in held)
    if lead and format1.is_unnumbered(lead):
        is_loss = any(_level_reached(each) == MAJOR_LEVEL for each in records)
    return {
        "name": lead["name"] if lead and (lead["is_progress"] or lead["is_resumed"] or lead["attempt"] < 1) else None,
        "sources": [{"part": part, "holders": sources[id_of(part)]["holders"]} for part in found],
        "pointers": {name: each for record in records if is_old for name, each in record["pointers"].items()},
        "passed_over": list(dict.fromkeys(passed_over)),
        "unconfirmed": None,
        "is_loss": is_loss,
    }


def _is_restored(part: Part) -> bool:
    return part["is_resumed"] and not part["save"]


def _level_reached(record: AttemptRecord) -> int:
    writer_info = record["writer_info"]
    return max(
        record["safe_level"],
        writer_info["level"] if writer_info["begun"] >= ENOUGH_SAVES and not record["nan"] else EMPTY_LEVEL,
    )


def _newest_whole(parts: Sequence[Part], records: Sequence[AttemptRecord], passed_over: list[str]) -> list[Part]:
    by_node_rank: dict[int, list[Part]] = {}
    for part in {id_of(each): each for each in parts}.values():
        by_node_rank.setdefault(part["node_rank"], []).append(part)
    nan, levels = _nan_among(records), _levels(parts, records)
    for found, missing in matching.matches(by_node_rank, levels):
        lead = found[0]
        if missing:
            ranks = ", ".join(map(str, missing[:8])) + (", ..." if missing[8:] else "")
            passed_over += [f"{lead['name']} lacks the files of node rank {ranks}"] * lead["is_progress"]
        elif matching.is_after(nan, found):
            passed_over.append(f"{lead['name']} was saved after the loss became NaN")
        else:  # Its copies may outlive every record that says which nodes wrote.
            return [{**each, "levels": levels} for each in found] if lead["level"] == max(levels) else found
    return []


def _nan_among(records: Sequence[AttemptRecord]) -> Nan | None:
    """The record of the node that printed the losses overrules what the others had from the ledger."""
    by_rank = {each["writer_info"]["node_rank"]: each["nan"] for each in records}
    nans = (nan for nan in by_rank.values() if nan and by_rank.get(nan["node_rank"], nan))
    return min(nans, key=lambda nan: nan["at"], default=None)


def _levels(parts: Sequence[Part], records: Sequence[AttemptRecord]) -> list[int]:
    """A node of which there is no record is taken to have written as much as any."""
    node_count, highest = parts[0]["node_count"], max(part["level"] for part in parts)
    lists = [each["levels"] or [] for each in parts] + [each["levels"] or [] for each in records]
    # After a success, the newest checkpoint is whole with whoever has a part in it.
    watched = [
        each["writer_info"] for each in records if not (each["is_inferred"] and each["writer_info"]["has_ended_well"])
    ]
    known = [matching.levels_among(watched, node_count), *(each for each in lists if len(each) == node_count)]
    levels = [max(each) for each in zip(*known)]
    for part in parts:
        levels[part["node_rank"]] = max(levels[part["node_rank"]], part["level"])
    if not any(max(each) >= highest for each in known[1:]):
        recorded = {record["writer_info"]["node_rank"] for record in records}
        levels = [level if node_rank in recorded else highest for node_rank, level in enumerate(levels)]
    return levels

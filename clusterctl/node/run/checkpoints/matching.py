"""Which parts of different nodes make one checkpoint. No I/O."""

from __future__ import annotations

from typing import Iterator, Mapping, Sequence

from clusterctl.node.run.model.checkpoints import EMPTY_LEVEL, MAJOR_LEVEL, Nan, Part, Version, WriterInfo

# The line with the NaN is read a little after it was printed, the more so on a busy node.
_NAN_LAG_SECONDS = 0.5


def levels_among(writer_infos: Sequence[WriterInfo], node_count: int) -> list[int]:
    """The level of part that each node needs. During the first checkpoint, one that has not begun may only be late."""
    top = max((each["level"] for each in writer_infos), default=EMPTY_LEVEL)
    leading = [each for each in writer_infos if each["level"] == top]
    awaits_all = max((each["begun"] for each in leading), default=0) == 1 and any(e["expects_all"] for e in leading)
    levels = [EMPTY_LEVEL] * node_count
    for each in writer_infos:
        if each["node_rank"] is not None:
            levels[each["node_rank"]] = top if awaits_all and not each["has_ended_well"] else each["level"]
    return levels


def is_same_version(one: Version, other: Version) -> bool:
    """By number; else by count; else by the time since each node's own first version, so no clocks are compared."""
    if one["numbers"] and other["numbers"]:
        return one["numbers"] == other["numbers"]
    if one["is_count_sure"] and other["is_count_sure"]:
        return one["count"] == other["count"]
    return abs(one["time"] - other["time"]) < min(one["interval"], other["interval"]) / 3


def _belongs(part: Part, lead: Part, versions: Mapping[str, Version]) -> bool:
    """`versions` are those of the parts that were matched so far."""
    own = part["versions"]
    common = own.keys() & versions.keys()
    for kind in common:
        is_excused = lead["is_major"] and versions[kind]["is_status_file"]
        if not is_excused and not is_same_version(own[kind], versions[kind]):
            return False
    if part["level"] < MAJOR_LEVEL and lead["level"] == MAJOR_LEVEL:
        return True
    if not own or not lead["versions"]:
        return True
    main, leads = next(iter(own)), next(iter(lead["versions"]))
    if main in common or leads in common:
        return own.keys() >= set(lead["new_shard_kinds"]) and versions.keys() >= set(part["new_shard_kinds"])
    # The nodes write different things, such as a model and its optimizer.
    return is_same_version(own[main], versions[leads])


def age_of(part: Part) -> tuple[int, list[int], int]:
    """Later is greater."""
    numbers = [number for version in part["versions"].values() for number in version["numbers"]]
    return part["save"], numbers if part["format"] == 1 else [], part["serial"]


def matches(parts: Mapping[int, Sequence[Part]], levels: Sequence[int]) -> Iterator[tuple[list[Part], list[int]]]:
    """For each part of the leading node, newest first: it and those that match, and the nodes that have none."""
    writers = [node_rank for node_rank, level in enumerate(levels) if level > EMPTY_LEVEL]
    newest_first = {node_rank: sorted(parts.get(node_rank, ()), key=age_of, reverse=True) for node_rank in writers}
    leader = max(writers, key=lambda node_rank: (bool(newest_first[node_rank]), levels[node_rank]), default=None)
    for lead in newest_first.get(leader, ()) if leader is not None else ():
        found, missing, versions = [lead], [], dict(lead["versions"])
        for node_rank in (each for each in writers if each != leader):
            wanted = range(min(levels[node_rank], lead["level"]), lead["level"] + 1)
            fitting = (
                each for each in newest_first[node_rank] if each["level"] in wanted and _belongs(each, lead, versions)
            )
            if part := next(fitting, None):
                found.append(part)
                versions = {**part["versions"], **versions}
            elif lead["level"] == max(levels) or lead["is_resumed"] or levels[node_rank] <= lead["level"]:
                # Otherwise it is from before the first save, when that node may have had nothing.
                missing.append(node_rank)
        yield found, missing


def is_after(nan: Nan | None, found: Sequence[Part]) -> bool:
    """Whether the checkpoint was written once the loss was NaN. The clock of the node that printed it counts first."""
    if not nan:
        return False
    written = [each for each in found if each["save"] > 0 and each["level"] == found[0]["level"]]
    timed = [each for each in written if each["node_rank"] == nan["node_rank"]] or written
    return any(each["at"] > nan["at"] - _NAN_LAG_SECONDS for each in timed)

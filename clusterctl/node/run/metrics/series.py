"""Measurements over time, in a bounded number of rows. Nothing here does I/O.

Neighbouring rows are merged as a series grows. A row keeps its extremes and counts what was not a number, so
neither a spike nor a NaN is averaged away.
"""

from __future__ import annotations

import math
from typing import Mapping, Sequence, TypedDict

_LARGEST = 1e100  # So that no sum overflows.


class Spread(TypedDict):
    """With a `weight` of zero, there was nothing but NaN."""

    low: float
    mean: float
    high: float
    weight: float
    nans: int  # Infinities too.


class Row(TypedDict):
    """`time` and `step` have the first and the last. A line is not drawn from one `part` to another."""

    part: int
    count: int
    time: list[float]
    step: list[int] | None
    values: dict[str, Spread]


class Series(TypedDict):
    stride: int  # How many measurements the last row takes.
    rows: list[Row]


def empty() -> Series:
    return {"stride": 1, "rows": []}


def row_of(part: int, time: float, step: int | None, values: Mapping[str, float], weight: float = 1) -> Row:
    spreads = {name: _spread_of(value, weight) for name, value in values.items()}
    steps = None if step is None else [step, step]
    return {"part": part, "count": 1, "time": [time, time], "step": steps, "values": spreads}


def _spread_of(value: float, weight: float) -> Spread:
    if not math.isfinite(value):
        return {"low": 0, "mean": 0, "high": 0, "weight": 0, "nans": 1}
    value = max(min(value, _LARGEST), -_LARGEST)
    return {"low": value, "mean": value, "high": value, "weight": weight, "nans": 0}


def add(series: Series, row: Row, limit: int) -> None:
    rows = series["rows"]
    if rows and rows[-1]["part"] == row["part"] and rows[-1]["count"] < series["stride"]:
        rows[-1] = joined(rows[-1], row)
        return
    rows.append(row)
    if len(rows) > limit:
        series["rows"] = thinned(rows, limit * 3 // 4)
        series["stride"] *= 2


def thinned(rows: Sequence[Row], limit: int) -> list[Row]:
    """Parts stay apart, unless there are too many of them."""
    rows = list(rows)
    while len(rows) > limit:
        fewer = _paired(rows, across_parts=False)
        rows = fewer if len(fewer) <= max(limit, len(rows) * 3 // 4) else _paired(rows, across_parts=True)
    return rows


def _paired(rows: Sequence[Row], across_parts: bool) -> list[Row]:
    pairs: list[Row] = []
    is_single = False
    for row in rows:
        if is_single and (across_parts or pairs[-1]["part"] == row["part"]):
            pairs[-1], is_single = joined(pairs[-1], row), False
        else:
            pairs.append(row)
            is_single = True
    return pairs


def joined(first: Row, second: Row) -> Row:
    values = dict(first["values"])
    for name, spread in second["values"].items():
        values[name] = combined(values[name], spread) if name in values else spread
    early, late = first["step"], second["step"]
    return {
        "part": first["part"],
        "count": first["count"] + second["count"],
        "time": [first["time"][0], second["time"][1]],
        "step": [early[0], late[1]] if early and late else early or late,
        "values": values,
    }


def combined(one: Spread, other: Spread) -> Spread:
    nans, weight = one["nans"] + other["nans"], one["weight"] + other["weight"]
    if not one["weight"] or not other["weight"]:
        return {**(one if one["weight"] else other), "nans": nans}
    return {
        "low": min(one["low"], other["low"]),
        "mean": one["mean"] + (other["mean"] - one["mean"]) * other["weight"] / weight,
        "high": max(one["high"], other["high"]),
        "weight": weight,
        "nans": nans,
    }

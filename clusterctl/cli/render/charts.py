"""Curves as points, and as characters."""

from collections.abc import Sequence
from typing import NamedTuple

from clusterctl.node.run.metrics.series import Row

BLOCKS = "▁▂▃▄▅▆▇█"
_BRAILLE = 0x2800
# The bit of each dot in a character, by its row and then its column.
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))


class Point(NamedTuple):
    part: int
    x: float
    y: float


class Bounds(NamedTuple):
    left: float
    right: float
    low: float
    high: float

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Bounds":
        xs, ys = [point.x for point in points], [point.y for point in points]
        return cls(min(xs), max(xs), min(ys), max(ys))

    def place(self, point: Point, width: float, height: float) -> tuple[float, float]:
        """From the top left corner."""
        across = (point.x - self.left) / (self.right - self.left) if self.right > self.left else 0.5
        down = (self.high - point.y) / (self.high - self.low) if self.high > self.low else 0.5
        return across * width, down * height


def is_by_step(rows: Sequence[Row]) -> bool:
    """Steps that count within an epoch would draw each one over the last."""
    steps = [(row["part"], row["step"][0]) for row in rows if row["step"]]
    return bool(steps) and steps == sorted(steps)


def points_of(rows: Sequence[Row], name: str, by_step: bool, origin: float = 0) -> list[Point]:
    return [
        Point(row["part"], row["step"][1] if by_step and row["step"] else row["time"][1] - origin, spread["mean"])
        for row in rows
        if (spread := row["values"].get(name)) and spread["weight"] and (row["step"] or not by_step)
    ]


def figure(value: float) -> str:
    for limit, suffix in ((1e12, ""), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= limit:
            return f"{value / limit:.3g}{suffix}" if suffix else f"{value:.2g}"
    return f"{value:.4g}" if abs(value) >= 1 else f"{value:.3g}"


def block(share: float) -> str:
    return BLOCKS[min(max(int(share * len(BLOCKS)), 0), len(BLOCKS) - 1)]


def sparkline(values: Sequence[float], width: int) -> str:
    count = min(width, len(values))
    groups = [values[at * len(values) // count : (at + 1) * len(values) // count] for at in range(count)]
    means = [sum(group) / len(group) for group in groups]
    low, high = min(means, default=0), max(means, default=0)
    return "".join(block((mean - low) / (high - low) if high > low else 0.5) for mean in means)


def plot(points: Sequence[Point], width: int, height: int) -> list[str]:
    """With the highest and lowest value at its left."""
    bounds = Bounds.of(points)
    margin = max(len(figure(bounds.low)), len(figure(bounds.high)))
    columns = max(width - margin - 2, 2)
    cells = [[0] * columns for _ in range(height)]
    for before, point in zip([points[0], *points], points, strict=False):
        x, y = bounds.place(point, 2 * columns - 1, 4 * height - 1)
        from_x, from_y = bounds.place(before, 2 * columns - 1, 4 * height - 1) if before.part == point.part else (x, y)
        dots = int(max(abs(x - from_x), abs(y - from_y))) + 1
        for dot in range(dots + 1):
            across, down = round(from_x + (x - from_x) * dot / dots), round(from_y + (y - from_y) * dot / dots)
            cells[down // 4][across // 2] |= _DOTS[down % 4][across % 2]
    labels = [figure(bounds.high), *[""] * (height - 2), figure(bounds.low)]
    return [
        f"{label:>{margin}} │" + "".join(chr(_BRAILLE + cell) if cell else " " for cell in row).rstrip()
        for label, row in zip(labels, cells, strict=True)
    ]

"""How far a run has come, from the steps in its log. Nothing here does I/O."""

from dataclasses import dataclass, field

from clusterctl.node.run.logs.progress_lines import RATES, STEPS
from clusterctl.node.run.metrics.progress import Segment
from clusterctl.node.run.metrics.series import Row

_RECENT_ROWS = 8


@dataclass
class Progress:
    """Each attempt's, from the node whose log tells the most."""

    segments: dict[int, Segment] = field(default_factory=dict)
    curve: list[Row] = field(default_factory=list)

    @property
    def latest(self) -> Segment | None:
        return self.segments[max(self.segments)] if self.segments else None

    @property
    def rate_name(self) -> str | None:
        return next((name for name in RATES if any(name in row["values"] for row in self.curve)), None)

    def recent(self, name: str) -> float | None:
        """One step's figure jumps about, so this is the mean of the last few."""
        spreads = [row["values"][name] for row in self.curve if name in row["values"]][-_RECENT_ROWS:]
        weight = sum(each["weight"] for each in spreads)
        return sum(each["mean"] * each["weight"] for each in spreads) / weight if weight else None

    @property
    def seconds_left(self) -> float | None:
        segment, pace = self.latest, self.recent(STEPS)
        if not (segment and pace and segment["total"]) or segment["wraps"] or segment["last"]["step"] is None:
            return None
        return max(segment["total"] - segment["last"]["step"], 0) / pace

"""Whether a rank that exited with status 0 had reached the last of its steps. Nothing here does I/O."""

from __future__ import annotations

from typing import Sequence

from clusterctl.node.run.metrics.progress_lines import metrics_pattern, parse_progress


def shortfall(tail: Sequence[str], pattern: str | None) -> str | None:
    """Only ever a warning, since a program may stop early on purpose."""
    own = metrics_pattern(pattern)
    lines = filter(None, (parse_progress(line.encode(errors="replace"), own) for line in tail))
    counted = [(line.step, line.total) for line in lines if line.step is not None and line.total]
    if not counted:
        return None
    last, total = counted[-1]
    earlier = max((step for step, of in counted if of == total and step < last), default=0)
    # Most programs print every so many steps, and not the last one.
    return f"the ranks ended at step {last} of {total}" if total - last >= last - earlier and last < total else None

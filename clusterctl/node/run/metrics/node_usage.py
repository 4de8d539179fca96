"""What a node is doing now, for `top`."""

from __future__ import annotations

import functools
import time
from typing import TypedDict

from clusterctl.node.run.metrics.device_gauges import DeviceGauge, Devices
from clusterctl.node.run.metrics.gauges import HostGauge
from clusterctl.node.run.record import drains
from clusterctl.node.run.slots import leases
from clusterctl.node.run.slots.queue_order import Entry
from clusterctl.node.statedir import has_state

_FIRST_SPAN_SECONDS = 0.5
_DEVICES = DeviceGauge()


class Usage(TypedDict):
    use: dict[str, float]
    leases: list[Entry]
    drains: dict[str, drains.Note]


@functools.lru_cache(maxsize=None)
def _host() -> HostGauge:
    """It lasts as long as the agent, so each reading gives the rates since the one before."""
    gauge = HostGauge()
    time.sleep(_FIRST_SPAN_SECONDS)
    return gauge


def usage() -> Usage:
    return {"use": _host().read(), "leases": leases.entries(), "drains": drains.read() if has_state() else {}}


def devices() -> Devices:
    """Apart from the rest, which a hung driver must not hold up."""
    return _DEVICES.read()

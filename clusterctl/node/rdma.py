"""Which of the RDMA adapters in sysfs could carry a run's traffic."""

from __future__ import annotations

import os
from collections import defaultdict

from clusterctl.node.system_files import names_in, read

ADAPTERS = "/sys/class/infiniband"
VERBS = "/sys/class/infiniband_verbs"
DEVICE_FILES = "/dev/infiniband"
_BRIDGE_FUNCTIONS = 4


def usable_adapters() -> list[str]:
    """A container sees all of its host's in sysfs, and can open only those whose device file it was given."""
    files = names_in(DEVICE_FILES)
    withheld = {read(f"{VERBS}/{name}/ibdev") for name in names_in(VERBS) if name not in files}
    adapters = names_in(ADAPTERS)
    unusable = withheld | _nvswitch_bridges(adapters)
    return [adapter for adapter in adapters if adapter not in unusable]


def _nvswitch_bridges(adapters: list[str]) -> set[str]:
    """HGX B200 and B300 manage their NVSwitches through a ConnectX, whose ports are active and reach no other node."""
    cards = defaultdict(list)
    for adapter in adapters:
        folder = f"{ADAPTERS}/{adapter}"
        if read(f"{folder}/ports/1/link_layer") == "InfiniBand" and not os.path.exists(f"{folder}/device/physfn"):
            cards[os.path.splitext(os.path.realpath(f"{folder}/device"))[0]].append(adapter)
    return {adapter for card in cards.values() if len(card) > 1 and _is_bridge(card) for adapter in card}


def _is_bridge(functions: list[str]) -> bool:
    """Only root can read the product data, and only some of the functions have the mark in theirs."""
    product_data = "".join(read(f"{ADAPTERS}/{adapter}/device/vpd") for adapter in functions)
    return "SMDL=SW_MNG" in product_data if product_data else len(functions) == _BRIDGE_FUNCTIONS

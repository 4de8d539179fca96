"""Which nodes are tested with which, and who is to blame for the results. Nothing here does I/O."""

from collections.abc import Iterator, Mapping, Sequence

from clusterctl import nodeset
from clusterctl.doctor.findings import CheckResult, Verdict, fail, fail_if, ok
from clusterctl.node.doctor.adapters import Port
from clusterctl.units import format_rate

Pair = tuple[str, str]
# From one node to another: bytes a second, or why there is no figure.
Rates = Mapping[Pair, float | str]

MAX_ROUNDS = 7
# Of the usual rate. Training goes at the pace of its slowest link.
_SLOW, _CRIPPLING = 1 / 3, 1 / 10
_FIX = (
    "Check its cable, its switch's port and any traffic shaping (ethtool, tc qdisc). Meanwhile: clusterctl drain NODE"
)


def rounds_of(nodes: Sequence[str], most: int = MAX_ROUNDS) -> list[list[Pair]]:
    """A round-robin tournament: no node is in two pairs of a round, and no pair meets twice."""
    circle: list[str | None] = [*nodes, *[None] * (len(nodes) % 2)]
    rounds = []
    for _ in range(min(len(circle) - 1, most)):
        facing = zip(circle[: len(circle) // 2], reversed(circle), strict=False)
        rounds.append([(one, other) for one, other in facing if one and other])
        circle.insert(1, circle.pop())
    return list(filter(None, rounds))


def rails_between(near: Sequence[Port], far: Sequence[Port]) -> list[tuple[Port, Port]]:
    """Two nodes' ports, paired by subnet. Routed RoCE has a subnet for each port, so what is left pairs in order."""
    rails, left, free = [], [], list(far)
    for port in near:
        if partner := next((each for each in free if port["subnet"] and each["subnet"] == port["subnet"]), None):
            rails.append((port, partner))
            free.remove(partner)
        else:
            left.append(port)
    routed = ([port for port in ports if port["link_layer"] == "Ethernet"] for ports in (left, free))
    return [*rails, *zip(*routed, strict=False)]


def usual_rate(rates: Rates) -> float:
    """Well above the median, since one bad node of three spoils two thirds of the figures."""
    figures = sorted(rate for rate in rates.values() if not isinstance(rate, str))
    return figures[len(figures) * 3 // 4] if figures else 0


def is_bad(rate: float | str, usual: float) -> bool:
    return isinstance(rate, str) or rate < usual * _SLOW


def blame(check: str, rates: Rates) -> Iterator[CheckResult]:
    """A node that does badly with each of several partners is at fault. What remains is the fault of a link."""
    usual = usual_rate(rates)
    bad = {pair: rate for pair, rate in rates.items() if is_bad(rate, usual)}
    nodes = list(dict.fromkeys(node for pair in rates for node in pair))
    explained: set[Pair] = set()
    for node in nodes:
        sides = [[pair for pair in rates if pair[side] == node] for side in (0, 1)]
        sends, receives = (len(pairs) > 1 and all(pair in bad for pair in pairs) for pairs in sides)
        if own := sides[0] * sends + sides[1] * receives:
            explained.update(own)
            way = "with" if sends and receives else "sending to" if sends else "receiving from"
            partners = nodeset.fold({each for pair in own for each in pair} - {node})
            yield check, node, _verdict(f"{way} {partners}", [bad[pair] for pair in own], usual)
    for (node, peer), rate in bad.items():
        if (node, peer) not in explained:
            yield check, node, _verdict(f"on its link to {peer}", [rate], usual)
    yield from ((check, node, ok(f"about {format_rate(usual)} in pairs")) for node in nodes)


def _verdict(where: str, results: Sequence[float | str], usual: float) -> Verdict:
    if figures := [each for each in results if not isinstance(each, str)]:
        message = f"is slow {where}: {format_rate(max(figures))}, where {format_rate(usual)} is usual"
        return fail_if(max(figures) < usual * _CRIPPLING, message, _FIX)
    return fail(f"fails {where}: {results[0]}", "See the other checks of this node, then its firewall and its adapter.")

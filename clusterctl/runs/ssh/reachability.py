"""Finding out before a launch that its nodes cannot reach each other, as rented containers often cannot."""

import secrets
from collections.abc import Mapping, Sequence

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.doctor import peers
from clusterctl.node.network import Whereabouts, is_loopback
from clusterctl.session.remote import Session

_SECONDS = 5


def pairs_to_try(
    nodes: Sequence[Node], addresses: Mapping[str, str], seen: Mapping[str, Whereabouts]
) -> dict[str, list[str]]:
    """Whom each node dials. Nobody, unless an SSH port is mapped or an address is repeated: most launches are spared.

    Containers that share their host's network have one address and do reach each other, so that alone proves nothing.
    """
    names = [node.name for node in nodes]
    first_at = {addresses[name]: name for name in reversed(names)}
    is_mapped = any(
        not node.login.is_local and seen[node.name]["port"] not in (None, node.login.port) for node in nodes
    )
    if len(names) < 2 or all(map(is_loopback, first_at)) or (len(first_at) == len(names) and not is_mapped):
        return {}
    return {name: sorted({names[at - 1], first_at[addresses[name]]} - {name}) for at, name in enumerate(names)}


async def require_reachable(
    fleet: Fleet, nodes: Sequence[Node], addresses: Mapping[str, str], seen: Mapping[str, Whereabouts]
) -> None:
    if not (pairs := pairs_to_try(nodes, addresses, seen)):
        return
    token = secrets.token_hex(8)

    async def listen(session: Session) -> peers.Endpoint:
        name = session.node.name
        listening = await session.call(peers.serve_greeting, addresses[name], token, name)
        return addresses[name], listening["port"]

    endpoints = (await fleet.each(nodes, listen)).require_all()

    async def dial(session: Session) -> dict[str, str]:
        name = session.node.name
        others = {peer: endpoints[peer] for peer in pairs[name]}
        return (await session.call(peers.dial, addresses[name], others, token, _SECONDS))["problems"]

    dialled = (await fleet.each(nodes, dial)).require_all()
    await fleet.call(nodes, peers.stop_greeting, token)
    if failed := [(name, peer, why) for name, each in dialled.items() for peer, why in each.items() if why]:
        name, peer, why = failed[0]
        why = "both have that address" if addresses[name] == addresses[peer] else why
        raise ClusterctlError(
            f"these nodes cannot train together: {name} does not reach {peer} at {addresses[peer]} ({why})",
            f"Each can train alone, as with --limit {name}. Mapped ports are not enough, since NCCL and Gloo choose "
            "their own. If the nodes share a network that no firewall closes, give each its 'cluster_address' there.",
            nodeset.fold({each for pair in failed for each in pair[:2]}),
        )

"""The address at which the other nodes reach a node."""

from clusterctl.inventory.model import Node
from clusterctl.node.network import Whereabouts, is_loopback


def peer_address(node: Node, seen: Whereabouts | None) -> str:
    """The address that our own connection arrived at needs no DNS, and behind NAT it is the private one."""
    if node.cluster_address:
        return node.cluster_address
    if not seen or not seen["arrival"]:
        return node.login.address
    came_through_a_tunnel = is_loopback(seen["arrival"]) and (
        seen["port"] != node.login.port or node.login.jump or not is_loopback(node.login.address)
    )
    return seen["outward"] if came_through_a_tunnel and seen["outward"] else seen["arrival"]

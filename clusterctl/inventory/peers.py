"""The address at which the other nodes reach a node, and whether the nodes are really apart."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from clusterctl import nodeset
from clusterctl.errors import BadInput
from clusterctl.inventory.model import Node, is_ip_address
from clusterctl.node.network import Machine, Whereabouts, is_loopback, source_address_toward


def peer_address(node: Node, seen: Whereabouts | None, nodes: Iterable[Node] = ()) -> str:
    """The address that our own connection arrived at needs no DNS, and behind NAT it is the private one.

    `nodes` are those of the inventory. If some are elsewhere, this machine is not known to them by its loopback.
    """
    login = node.login
    if node.cluster_address:
        return node.cluster_address
    if seen and (provided := seen.get("provided")):
        return provided
    if login.is_local:  # What it has seen of SSH is the user's own login to this machine.
        is_stated = is_ip_address(login.address) and not is_loopback(login.address)
        return login.address if is_stated else _own_address(seen, nodes) or "127.0.0.1"
    if not seen or not seen["arrival"]:
        return (is_loopback(login.address) and _own_address(seen, nodes)) or login.address
    if not is_loopback(seen["arrival"]):
        return seen["arrival"]
    came_through_a_tunnel = seen["port"] != login.port or login.jump or not is_loopback(login.address)
    return (seen["outward"] if came_through_a_tunnel else _own_address(seen, nodes)) or seen["arrival"]


def _is_here(node: Node) -> bool:
    return node.login.is_local or (is_loopback(node.login.address) and not node.login.jump)


def _own_address(seen: Whereabouts | None, nodes: Iterable[Node]) -> str | None:
    """The controller's, on its route to the first node that is elsewhere. None if there is no such node."""
    elsewhere = (
        node.cluster_address or node.login.address for node in nodes if node.cluster_address or not _is_here(node)
    )
    if not (peer := next((address for address in elsewhere if not is_loopback(address)), None)):
        return None
    source = source_address_toward(peer)
    return source if source and not is_loopback(source) else seen["outward"] if seen else None


def refuse_loopback_among_others(addresses: Mapping[str, str]) -> None:
    """By node name."""
    names = [name for name, address in addresses.items() if is_loopback(address)]
    if 0 < len(names) < len(addresses):
        problem = f"the other nodes would dial it at {addresses[names[0]]}, which is their own loopback"
        raise BadInput(problem, "Give it a 'cluster_address' that they can reach.", nodeset.fold(names))


def same_machines(nodes: Iterable[Node], machines: Mapping[str, Machine]) -> list[list[str]]:
    """The sets of nodes that are one machine. Logins on loopback with a home each, as in a lab, are meant to be."""
    names = defaultdict(list)
    nodes = [node for node in nodes if node.name in machines and machines[node.name]["identity"]]
    is_practice = all(node.login.is_local or is_loopback(node.login.address) for node in nodes)
    for node in nodes:
        machine = machines[node.name]
        names[machine["identity"], machine["home"] if is_practice else ""].append(node.name)
    return [each for each in names.values() if len(each) > 1]


def refuse_one_machine_twice(nodes: Iterable[Node], machines: Mapping[str, Machine]) -> None:
    for names in same_machines(nodes, machines):
        fix = "Keep one of them in the inventory. To run several ranks there, give it 'slots'."
        raise BadInput("these nodes are one and the same machine", fix, nodeset.fold(names))

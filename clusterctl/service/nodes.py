"""A node as `inventory --json` describes it."""

from clusterctl.inventory.model import Node


def node_as_json(node: Node) -> dict[str, object]:
    return {
        "name": node.name,
        "address": node.login.address,
        "port": node.login.port,
        "user": node.login.user,
        "slots": node.slots,
        "groups": node.groups,
        "cluster_address": node.cluster_address,
        "python": node.python,
        "local": node.login.is_local,
    }

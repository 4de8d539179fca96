"""A node's disk as the lab first makes it, which is also what a node has after losing its own."""

from clusterctl.lab import loopback, machines
from clusterctl.lab.record import Lab, LabNode
from clusterctl.node.files import remove_tree

# Beside the disk, since a node may change the copies that it has.
_KEY_FILES = ("host_key", "login_key.pub")


def write(lab: Lab, node: LabNode, host_key: bytes, login_key: bytes) -> None:
    folder = lab.node_folder(node)
    folder.mkdir()
    for name, key in zip(_KEY_FILES, (host_key, login_key), strict=True):
        (folder / name).touch(mode=0o600)
        (folder / name).write_bytes(key)
    if lab.kind == "loopback":
        loopback.write_node(lab, node, login_key)
    else:
        machines.write_node(lab, node, host_key, login_key)


def wipe(lab: Lab, node: LabNode) -> None:
    """Of a node that is off. It keeps its host key, so that the inventory still leads to it."""
    keys = [(lab.node_folder(node) / name).read_bytes() for name in _KEY_FILES]
    remove_tree(lab.node_folder(node))
    write(lab, node, *keys)

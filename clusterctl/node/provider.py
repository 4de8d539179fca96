"""What the provider of a rented container says about it."""

from __future__ import annotations

import _socket as socket  # Facts are gathered with this too, and `socket` is slow to import.
import contextlib
import os

from clusterctl.node.system_files import init_environment

_NAME = "NODE_ADDR"


def provided_address() -> str | None:
    """RunPod's Instant Clusters give each node one, as in 10.65.0.2/24, since the interface of SSH joins no nodes.

    The container's first process has the variable, and sshd does not pass it on. Others use the same name, so it
    counts only if it is an address of this node.
    """
    address = (os.environ.get(_NAME) or init_environment().get(_NAME, "")).partition("/")[0]
    with contextlib.suppress(OSError, ValueError), contextlib.closing(socket.socket(type=socket.SOCK_DGRAM)) as unused:
        socket.inet_pton(socket.AF_INET, address)
        unused.connect((address, 9))  # For a datagram socket, this only consults the routing table.
        if unused.getsockname()[0] == address and not address.startswith("127."):
            return address
    return None

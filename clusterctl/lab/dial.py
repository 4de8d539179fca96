"""The ProxyCommand of a lab's ssh_config: `python -m clusterctl.lab.dial KEEPER_SOCKET ADDRESS PORT`."""

import socket
import sys
from pathlib import Path

from clusterctl.errors import ClusterctlError
from clusterctl.ssh.lab_socket import socket_in_lab

if __name__ == "__main__":
    keeper, address, port = sys.argv[1:]
    try:
        connection = socket_in_lab(Path(keeper))
        connection.connect((address, int(port)))
    except (ClusterctlError, OSError) as error:
        sys.exit(str(error))
    socket.send_fds(socket.socket(fileno=sys.stdout.fileno()), [b"\0"], [connection.fileno()])

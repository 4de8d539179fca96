"""The ProxyCommand of a lab's ssh_config: `python dial.py DAEMON_SOCKET ADDRESS PORT`.

It imports nothing of ours, which would take several times as long as the login itself.
"""

import os
import socket
import sys

if __name__ == "__main__":
    folder, name = os.path.split(sys.argv[1])
    try:
        os.chdir(folder)  # The whole path may be too long for a socket's address.
        daemon = socket.socket(socket.AF_UNIX)
        daemon.connect(name)
        daemon.sendall(b'{"action": "socket"}\n')
        (descriptor,) = socket.recv_fds(daemon, 1, 1)[1]
    except PermissionError:
        sys.exit("This lab belongs to another user. Run as the user who started it.")
    except (OSError, ValueError):
        sys.exit("This lab is not running. Start a new one with 'clusterctl lab up'.")
    connection = socket.socket(fileno=descriptor)
    try:
        connection.connect((sys.argv[2], int(sys.argv[3])))
    except OSError as error:
        sys.exit(str(error))
    socket.send_fds(socket.socket(fileno=sys.stdout.fileno()), [b"\0"], [connection.fileno()])

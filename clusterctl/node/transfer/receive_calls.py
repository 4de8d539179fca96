"""The calls that drive a destination, each with the id of its transfer."""

from __future__ import annotations

import contextlib
import os
import stat
import threading
import time

from clusterctl.node.mount_table import current_mounts
from clusterctl.node.refusal import Refusal
from clusterctl.node.tls import Credentials
from clusterctl.node.transfer import placement
from clusterctl.node.transfer.destination import Destination, Outcome, explaining_errors
from clusterctl.node.transfer.model import Piece, scratch_name, unpack
from clusterctl.node.transfer.relay import Relay
from clusterctl.node.transfer.tree import Tree, open_regular, status_in

# After a cut link sshd can keep an agent for hours. It must not go on listening, and holding locks, that long.
LEASE_SECONDS = 90


class _Transfer:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.relay: Relay | None = None
        self.claim: str | None = None
        self.mode_to_restore: int | None = None
        self.renewed_at = time.monotonic()
        self.ended = threading.Event()


_transfers: dict[str, _Transfer] = {}


def _find(key: str) -> _Transfer:
    if not (transfer := _transfers.get(key)):
        raise Refusal(f"gave up after {LEASE_SECONDS} s without a word from the controller", "Run the command again.")
    transfer.renewed_at = time.monotonic()
    return transfer


def begin(key: str, root: str, top: str, by_checksum: bool, is_dry: bool) -> None:
    if not is_dry:
        with explaining_errors():
            try:
                os.makedirs(root, exist_ok=True)
            except (FileExistsError, NotADirectoryError):
                raise Refusal(f"{root} cannot be a folder: a file is in the way", "Choose another DEST.") from None
    transfer = _transfers[key] = _Transfer(Destination(Tree(root, top), by_checksum, is_dry))

    def watch() -> None:
        # The main thread ends when the controller's connection does.
        while threading.main_thread().is_alive() and time.monotonic() - transfer.renewed_at < LEASE_SECONDS:
            if transfer.ended.wait(0.2):
                return
        end(key)

    threading.Thread(target=watch).start()


def renew(key: str) -> None:
    _find(key)


def claim(key: str, token: str, name: str, mode: int) -> tuple[str, str]:
    """Of those who see one destination, the first to leave a file there writes for all. Gives its name and the file."""
    transfer = _find(key)
    tree, is_folder = transfer.destination.tree, stat.S_ISDIR(mode)
    # Where no claim can be made, the first write will say why.
    with contextlib.suppress(OSError), contextlib.ExitStack() as opened:
        if is_folder:
            transfer.mode_to_restore = transfer.destination.make_top(mode)
        # A disk that is mounted below a shared folder may be this node's own, which no other can write for it.
        if any(mount.path.startswith(f"{tree.shown('')}/") for mount in current_mounts()):
            token += name
        file_name = scratch_name(os.fsencode(token + ("" if is_folder else tree.top)), "claim")
        folder, _ = opened.enter_context(tree.parent(file_name if is_folder else ""))
        path = tree.shown(file_name) if is_folder else os.path.join(os.path.dirname(tree.shown("")), file_name)
        if (file := open_regular(folder, file_name, os.O_WRONLY | os.O_CREAT | os.O_EXCL)) is not None:
            transfer.claim = path
            transfer.destination.ignores_case = status_in(folder, file_name.upper()) is not None
            with open(file, "w") as writing:
                writing.write(name)
            return name, path
        for _attempt in range(100):
            with open(path) as reading:
                if first := reading.read(1024):
                    return first, path
            time.sleep(0.02)
    return name, ""


def release(key: str) -> bool:
    """Whether `restore_mode` is due, once all have released."""
    transfer = _find(key)
    _remove_claim(transfer)
    return transfer.mode_to_restore is not None


def restore_mode(key: str) -> None:
    """The writer may be another node, which keeps the mode that it finds on the top."""
    _restore_top(_find(key))


def _restore_top(transfer: _Transfer) -> None:
    if transfer.mode_to_restore is not None:
        with contextlib.suppress(OSError), transfer.destination.tree.parent("") as (folder, name):
            placement.set_folder(folder, name, transfer.mode_to_restore, None)
    transfer.mode_to_restore = None


def _remove_claim(transfer: _Transfer) -> None:
    if transfer.claim:
        with contextlib.suppress(OSError):
            os.unlink(transfer.claim)
    transfer.claim = None


def compare(key: str, listing: bytes) -> bytes:
    return _find(key).destination.compare(unpack(listing))


def reuse(key: str, pieces: list[Piece]) -> list[bool]:
    return _find(key).destination.reuse(pieces)


def write(key: str, pieces: list[Piece], contents: list[bytes]) -> None:
    if not _find(key).destination.write(pieces, contents):
        problem = "a file changed while it was being sent, or was damaged on its way"
        raise Refusal(problem, "It was not put in place. Try again once nothing is writing to it.")


def join(key: str, credentials: Credentials, address: str) -> int:
    """Start to serve peers. Gives the port."""
    transfer = _find(key)
    transfer.relay = Relay(credentials, address, transfer.destination.read)
    return transfer.relay.port


def fetch(key: str, pieces: list[Piece], address: str, port: int) -> bool | str:
    """Whether the peer had them; or why it could not be asked."""
    transfer = _find(key)
    assert transfer.relay
    try:
        contents = transfer.relay.fetch(address, port, pieces)
    except OSError as error:
        return error.strerror or str(error)
    return transfer.destination.write(pieces, contents)


def finish(key: str, path: str) -> None:
    _find(key).destination.finish(path)


def abandon(key: str, path: str) -> None:
    _find(key).destination.abandon(path)


def end_page(key: str) -> Outcome:
    return _find(key).destination.end_page()


def end(key: str) -> None:
    if transfer := _transfers.pop(key, None):
        transfer.ended.set()
        _remove_claim(transfer)
        _restore_top(transfer)
        if transfer.relay:
            transfer.relay.close()
        transfer.destination.close()

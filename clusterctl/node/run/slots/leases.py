"""The folder in which all of a node's users see who holds its slots, and who waits for them.

A run has two files there, both its own. NAME.json says what it holds or waits for, and counts for as long as some
process has NAME.lock under a shared flock. So no user opens another's file for writing, and there is no common lock
that a frozen process could keep. A run writes its slots down first and then looks for a clash: of two that want the
same slot, at least one sees the other.

A reboot frees every lock. The files of a run that has a boot hook stay, and for a short time the runs that are back
already count them, so that it does not matter whose hook fires first.

Anyone can write there. So no link is followed, reading is bounded, and a user is known by a file's owner alone.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import pwd
import random
import re
import stat
import time
from typing import Any, Iterator

from clusterctl.node.deadlines import wait_until
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.plan import Claim
from clusterctl.node.run.record import boot_hook
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.slots import queue_order
from clusterctl.node.run.slots.queue_order import Entry, Ticket
from clusterctl.node.statedir import has_state, state_dir

FORMAT = 1
# Not /run/lock, which only root may write on some systems, nor /dev/shm, which logind clears at a logout.
FOLDER = "/var/tmp/clusterctl-leases"
# Gives each process of a run the path of its lock.
VARIABLE = "CLUSTERCTL_LEASE"
# A ticket that has not been renewed for this long is of a frozen or cut-off run.
STALE_SECONDS = 15.0
_RENEW_SECONDS = 2.0
_LEFTOVER_SECONDS = 60.0
_OPENING_SECONDS = 2.0
_LOCK_SECONDS = 15.0  # An instant, unless the machine is overloaded.
_MAX_BYTES = 32 * 1024
_TRIES = 8
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")
_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_FIX = "Run 'clusterctl bootstrap --tags base', or have root make it a folder with the mode 1777."


def new_name(run_id: str) -> str:
    """Nobody can guess it, and so nobody can have put something there."""
    return f"{run_id}.{os.urandom(6).hex()}"


def folder_path() -> str:
    # The nodes of a loopback lab share one filesystem and one login, and differ in their homes.
    return str(state_dir() / "leases") if "CLUSTERCTL_LAB_NODE" in os.environ else FOLDER


def entries(with_returning: bool = False) -> list[Entry]:
    try:
        folder = os.open(folder_path(), _READING | os.O_DIRECTORY)
    except OSError:
        return []  # Whoever wants to write there is told what is wrong with it.
    with _closing(folder):
        names = sorted(name[: -len(".lock")] for name in os.listdir(folder) if name.endswith(".lock"))
        return [entry for entry in (_read(folder, name, with_returning) for name in names) if entry]


def rivals_of(run_id: str) -> list[Entry]:
    return queue_order.rivals_of(run_id, entries(with_returning=boot_hook.has_just_fired(RunFolder.of(run_id))))


@contextlib.contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _read(folder: int, name: str, with_returning: bool) -> Entry | None:
    try:
        with _closing(os.open(f"{name}.lock", _READING, dir_fd=folder)) as lock:
            owner = os.fstat(lock).st_uid
            is_held = _is_held(lock)
        if not is_held and not with_returning:
            return None
        with _closing(os.open(f"{name}.json", _READING, dir_fd=folder)) as file:
            status = os.fstat(file)
            if not stat.S_ISREG(status.st_mode) or status.st_uid != owner:
                return None
            written = json.loads(os.read(file, _MAX_BYTES))
            if is_held:
                return _checked(written, owner, is_fresh=abs(time.time() - status.st_mtime) < STALE_SECONDS)
            return _checked(written, owner, is_fresh=True) if written["returns"] is True else None
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _is_held(lock: int) -> bool:
    """Holders share the lock. So whoever has it alone is only asking as we are, and has found it free."""
    return not _try_lock(lock, fcntl.LOCK_EX) and _try_lock(lock, fcntl.LOCK_SH)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _checked(written: Any, owner: int, is_fresh: bool) -> Entry:
    def number(value: Any, highest: int = 1 << 16) -> int:
        if type(value) is not int or not 0 <= value <= highest:
            raise ValueError(value)
        return value

    def name(value: Any) -> str:
        if not _NAME.fullmatch(value):
            raise ValueError(value)
        return str(value)

    ticket: Ticket | None = None
    if asked := written["ticket"]:
        ticket = {
            "number": number(asked["number"], queue_order.LAST_NUMBER),
            "claim": {"among": list(map(number, asked["claim"]["among"])), "count": number(asked["claim"]["count"])},
            "nodes": number(asked["nodes"], 1 << 20),
            "since": number(asked["since"], 1 << 34),
            "is_active": is_fresh and asked["is_active"] is True,
        }
    return {
        "run": name(written["run"]),
        "job": name(written["job"]),
        "user": _user_name(owner),
        "is_mine": owner == os.getuid(),
        "slots": sorted(set(map(number, written["slots"]))),
        "ticket": ticket,
    }


def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _open_for_writing() -> int:
    path = folder_path()
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700)
    # Another user may have made it this moment, and not yet opened it to all.
    wait_until(lambda: os.access(path, os.R_OK | os.W_OK | os.X_OK), _OPENING_SECONDS)
    folder = os.open(path, _READING | os.O_DIRECTORY)
    status = os.fstat(folder)
    if status.st_uid == os.getuid():
        os.fchmod(folder, 0o1777)
    elif status.st_mode & 0o022 and not status.st_mode & stat.S_ISVTX:
        os.close(folder)
        raise Refusal(f"any user could remove another's leases from {path}", _FIX)
    return folder


def _remove_leftovers(folder: int) -> None:
    """What this user's dead runs have left. A young file may be about to be locked."""
    for name in os.listdir(folder):
        with contextlib.suppress(OSError):
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            stem, _, kind = name.rpartition(".")
            is_old = status.st_uid == os.getuid() and time.time() - status.st_mtime > _LEFTOVER_SECONDS
            if is_old and kind in ("lock", "json", "new") and not _is_alive(folder, stem) and not _returns(stem):
                os.unlink(name, dir_fd=folder)


def _returns(name: str) -> bool:
    """Whether the run of one of this user's leases comes back after a reboot."""
    return has_state() and boot_hook.exists(RunFolder.of(name.rpartition(".")[0]))


def _is_alive(folder: int, name: str) -> bool:
    try:
        with _closing(os.open(f"{name}.lock", _READING, dir_fd=folder)) as lock:
            return _is_held(lock)
    except FileNotFoundError:
        return False


def _hold(folder: int, name: str) -> int:
    try:
        lock = os.open(name, _READING | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
    except FileExistsError:
        lock = os.open(name, _READING, dir_fd=folder)
    status = os.fstat(lock)
    if status.st_uid == os.getuid() and status.st_nlink == 1 and stat.S_ISREG(status.st_mode):
        os.fchmod(lock, 0o644)
        # Someone may be asking whether it is held.
        if wait_until(lambda: _try_lock(lock, fcntl.LOCK_SH), _LOCK_SECONDS, poll_seconds=0.01):
            return lock
    os.close(lock)
    raise Refusal(f"someone else has {name} in {folder_path()}", "Launch again.")


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fix = "Make room there." if error.errno in (errno.ENOSPC, errno.EDQUOT) else _FIX
        raise Refusal(f"cannot keep leases in {folder_path()}: {error.strerror}", fix) from None


class Lease:
    """One run's two files. Several processes may each have an object for them, and a fork shares its parent's."""

    def __init__(self, name: str, run: str, job: str, slots: list[int], ticket: Ticket | None = None) -> None:
        self.slots = slots
        self.ticket = ticket
        self._name, self._run, self._job = name, run, job
        self._held: contextlib.ExitStack | None = None
        self._renewed_at = time.monotonic()
        self._open()

    def _open(self) -> None:
        with _writing(), contextlib.ExitStack() as opened:
            folder = opened.enter_context(_closing(_open_for_writing()))
            _try_lock(folder, fcntl.LOCK_SH)  # systemd-tmpfiles leaves a locked folder alone.
            _remove_leftovers(folder)
            opened.enter_context(_closing(_hold(folder, f"{self._name}.lock")))
            self.close()
            self._folder, self._held = folder, opened.pop_all()
        self.publish()

    def publish(self) -> None:
        written = {"format": FORMAT, "run": self._run, "job": self._job, "slots": self.slots, "ticket": self.ticket}
        written["returns"] = _returns(self._name)
        new, folder = f"{os.urandom(8).hex()}.new", self._folder
        with _writing():
            with open(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder), "w") as file:
                os.fchmod(file.fileno(), 0o644)  # Whatever the umask.
                json.dump(written, file)
            os.replace(new, f"{self._name}.json", src_dir_fd=folder, dst_dir_fd=folder)

    @property
    def place(self) -> queue_order.Place | None:
        return (self.ticket["number"], self._run) if self.ticket else None

    @property
    def lock_file(self) -> str:
        return os.path.join(folder_path(), f"{self._name}.lock")

    def rivals(self) -> list[Entry]:
        return rivals_of(self._run)

    def take(self, claim: Claim) -> bool:
        """All of the claim, or none of it."""
        for attempt in range(_TRIES):
            if not (slots := queue_order.slots_for(claim, self.rivals(), self.place)):
                break
            self.slots = slots
            self.publish()
            if not any(set(slots) & set(entry["slots"]) for entry in self.rivals()):
                return True
            self.give_back()
            time.sleep(random.uniform(0, 0.005 * 2**attempt))
        return False

    def give_back(self) -> None:
        if self.slots:
            self.slots = []
            self.publish()

    def renew(self) -> None:
        """Keeps a ticket fresh and the files young, and puts them back if something has cleaned them away."""
        if not self._held or time.monotonic() - self._renewed_at < _RENEW_SECONDS:
            return
        self._renewed_at = time.monotonic()
        with contextlib.suppress(OSError, Refusal):
            try:
                for kind in ("lock", "json"):
                    os.utime(os.path.join(folder_path(), f"{self._name}.{kind}"), follow_symlinks=False)
            except FileNotFoundError:
                self._open()

    def close(self) -> None:
        """The lease lasts for as long as any other process holds it."""
        if self._held:
            self._held.close()
        self._held = None

    def end(self) -> None:
        for kind in ("json", "lock") if self._held else ():
            with contextlib.suppress(OSError):
                os.unlink(f"{self._name}.{kind}", dir_fd=self._folder)
        self.close()


@contextlib.contextmanager
def inheritable(lock_file: str | None) -> Iterator[list[int]]:
    """What a process is given, so that its slots stay taken while it lives, even as an orphan."""
    with contextlib.ExitStack() as opened:
        held = []
        with contextlib.suppress(OSError):  # A container does not see the folder, and ends with its supervisor.
            if lock_file:
                lock = opened.enter_context(_closing(os.open(lock_file, _READING)))
                held += [lock] * _try_lock(lock, fcntl.LOCK_SH)
        yield held

"""Ranks in lock step, which number their lines, save, and verify what they resume from.

Each keeps its own account in a folder that clusterctl knows nothing of. The rig gives its orders there too.
"""

import fcntl
import hashlib
import json
import os
import shutil
import socket
import sys
import time
from pathlib import Path

STEP_SECONDS, SAVE_EVERY, KEPT_SAVES, PART_BYTES = 0.1, 15, 3, 40_000
GO_ON, FINISH, DISBAND = b".", b"!", b"~"

folder, needs_all_parts, secret_digest = Path(sys.argv[1]), sys.argv[2] == "all", sys.argv[3]
attempt, rank, size, port = (
    int(os.environ[key]) for key in ("CLUSTERCTL_ATTEMPT", "RANK", "WORLD_SIZE", "MASTER_PORT")
)
saves = Path("ckpt")
account = os.open(folder / f"{attempt}-{port}-{rank}.account", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)


def note(kind: str, *details: object) -> None:
    os.write(account, json.dumps([kind, time.time(), *details]).encode() + b"\n")


def look_for_another_gang() -> None:
    """All lab nodes have one kernel, so a lock shows a rank or its child that is alive, even if blocked or frozen."""
    fcntl.flock(account, fcntl.LOCK_EX)
    for path in folder.glob("*.account"):
        if not path.name.startswith(f"{attempt}-{port}-"):
            with path.open() as other:
                try:
                    fcntl.flock(other, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    note("overlap", path.stem)


def part(step: int, of_rank: int, in_attempt: int, of_size: int) -> bytes:
    noise = hashlib.shake_128(f"{folder} {step} {of_rank} {in_attempt}".encode()).digest(PART_BYTES)
    return f"{in_attempt:5} {of_size:5}\n".encode() + noise


def resume() -> int:
    """From the newest folder, as many programs do, so a torn save that was left in place is noticed."""
    if not (newest := max(saves.glob("step_*"), default=None)):
        note("resumed", 0, None)
        return 0
    step = int(newest.name.removeprefix("step_"))
    try:
        saved_in, saved_size = map(int, min(newest.iterdir()).read_bytes()[:11].split())
        for each in range(saved_size) if needs_all_parts or saved_size != size else [rank]:
            if (newest / f"rank{each}.bin").read_bytes() != part(step, each, saved_in, saved_size):
                note("damage", f"{newest}/rank{each}.bin is not what attempt {saved_in} wrote")
        note("resumed", step, saved_in)
    except (OSError, ValueError) as error:
        note("damage", f"{newest}: {error}")
    return step


def connect() -> list[socket.socket]:
    master = os.environ["MASTER_ADDR"], port
    if rank == 0:
        with socket.create_server(master) as server:
            return [server.accept()[0] for _ in range(size - 1)]
    while (link := socket.socket()).connect_ex(master):
        time.sleep(0.1)
    return [link]


def receive(link: socket.socket) -> bytes:
    if not (word := link.recv(1)):
        raise RuntimeError("Connection closed by peer")
    return word


def barrier() -> bytes:
    """Returns what rank 0 tells all to do."""
    if rank:
        links[0].sendall(GO_ON)
        return receive(links[0])
    order = FINISH if (folder / "finish").exists() else DISBAND if (folder / f"early-{attempt}").exists() else GO_ON
    for link in links:
        receive(link)
    for link in links:
        link.sendall(order)
    return order


def save(step: int) -> None:
    """Slowly and with a barrier in the middle, so that many faults tear one."""
    (target := saves / f"step_{step:06}").mkdir(parents=True, exist_ok=True)
    content = part(step, rank, attempt, size)
    with (target / f"rank{rank}.bin").open("wb", buffering=0) as file:
        file.write(content[: PART_BYTES // 2])
        time.sleep(STEP_SECONDS)
        barrier()
        file.write(content[PART_BYTES // 2 :])
    barrier()
    (saves / "latest").write_text(target.name)
    for old in sorted(saves.glob("step_*"))[:-KEPT_SAVES]:
        shutil.rmtree(old)


def take_step(step: int) -> int:
    print(f"step {step + 1}", flush=True)
    note("step", step + 1)
    time.sleep(STEP_SECONDS)
    return step + 1


look_for_another_gang()
note("started", os.environ["CLUSTERCTL_NODE"], size)
if secret_digest not in ("none", hashlib.sha256(os.environ.get("GANG_TOKEN", "").encode()).hexdigest()):
    sys.exit("the secret did not arrive")
if not os.fork():  # As a data loader, which its rank forgets to end.
    os.setsid()
    os.set_inheritable(account, True)
    os.execvp("sleep", ["sleep", "3600"])
last = resume()
links = connect()
while (told := barrier()) == GO_ON:
    if (last := take_step(last)) % SAVE_EVERY == 0:
        save(last)
if told == DISBAND and str(rank) not in (folder / f"early-{attempt}").read_text().split():
    while not (folder / "finish").exists():  # As in an evaluation, for which a rank needs no other.
        last = take_step(last)
note("finished")

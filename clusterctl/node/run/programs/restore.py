"""The first two stages of an attempt that resumes: the first node chooses a checkpoint, and every node fetches it."""

from __future__ import annotations

import errno
import json
import os
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, Callable, Iterable, TypeVar, cast

from clusterctl.node import file_stream, messages, tls
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.checkpoints.disk import has_room, require_room
from clusterctl.node.run.checkpoints.listing import Listing, file_at
from clusterctl.node.run.checkpoints.names import SMALL_FILE_BYTES
from clusterctl.node.run.checkpoints.parts import Manifest, checked_manifest, id_of
from clusterctl.node.run.checkpoints.replicate import part_copy
from clusterctl.node.run.checkpoints.restore import scope
from clusterctl.node.run.checkpoints.restore.choice import Choice, Offer, Source, choose
from clusterctl.node.run.checkpoints.restore.placement import Placement
from clusterctl.node.run.checkpoints.store import Store, store_of
from clusterctl.node.run.model.checkpoints import MAJOR_LEVEL
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record.folder import RunFolder

_ASKED_AT_ONCE = 32
_FETCHED_AT_ONCE = 4
_ANSWER_SECONDS = 60
# A worker may first have to sync a large save. If it is dead, the coordinator ends the attempt.
_WORKER_ANSWER_SECONDS = 3600
_REDIAL_SECONDS, _LONGEST_PATIENCE_SECONDS = 0.5, 60

T = TypeVar("T")


class _Decision(Choice):
    has_own_failed: bool


def main(path: Path) -> int:
    try:
        restore = Restore(RunFolder(path).spec(), path, dict(os.environ))
        restore.choose() if sys.argv[3] == "choose" else restore.fetch()
    except (OSError, Refusal) as error:
        print(f"cannot restore a checkpoint: {problem_of(error)}")
        return 1
    return 0


class Restore:
    def __init__(self, spec: Spec, run_folder: Path, environment: dict[str, str]) -> None:
        assert spec["checkpoints"]
        self._settings, self._run_id = spec["checkpoints"], spec["id"]
        self._node, self._workers = spec["plan"]["node"], spec["workers"]
        self._attempt = int(environment["CLUSTERCTL_ATTEMPT"])
        self._managers: dict[str, Any] = json.loads(environment["CLUSTERCTL_CHECKPOINT_MANAGERS"])
        self._context = tls.context_for(json.loads(environment["CLUSTERCTL_SHARING_KEY"]), run_folder, server=False)
        self._store = Store(store_of(spec["id"], self._settings))
        # By then a link is back, or the coordinator has found which node is lost, which is a better cause than ours.
        self._patience = min(2 * spec["failure_timeout"], _LONGEST_PATIENCE_SECONDS)
        status = RunFolder(run_folder).status()
        self._history = status["run"]["history"] if status and status["run"] else []

    def _address(self, node: str) -> tuple[str, int]:
        if node not in self._managers:
            raise Refusal(f"{node} does not answer")
        return self._managers[node][0], self._managers[node][1]

    def _ask(self, node: str, verb: str, **details: Any) -> Any:
        message = {"verb": verb, "attempt": self._attempt, **details}
        if node not in self._workers:
            return part_copy.request(self._address(node), self._context, message, _ANSWER_SECONDS)
        return self._patiently(
            lambda: part_copy.request(self._address(node), self._context, message, _WORKER_ANSWER_SECONDS)
        )

    def _patiently(self, work: Callable[[], T]) -> T:
        deadline = None
        while True:
            try:
                return work()
            except (OSError, Refusal) as error:
                deadline = deadline or time.monotonic() + self._patience
                if not _is_link_fault(error.__cause__ or error) or time.monotonic() >= deadline:
                    raise
            time.sleep(_REDIAL_SECONDS)

    def _offer(self, node: str) -> Offer | None:
        """To go on without a worker's answer could set aside a checkpoint that is whole."""
        try:
            return cast(Offer, self._ask(node, "get_offer"))
        except (OSError, Refusal) as error:
            if node in self._workers:
                raise Refusal(f"{node} does not say what it holds: {problem_of(error)}") from None
            print(f"==> {node} does not say which checkpoints it holds: {problem_of(error)}")
            return None

    def choose(self) -> None:
        with ThreadPoolExecutor(_ASKED_AT_ONCE) as pool:
            answers = dict(zip(self._managers, pool.map(self._offer, self._managers)))
        offers = {node: offer for node, offer in answers.items() if offer}
        choice = choose(offers)
        for reason in choice["passed_over"][:3]:
            print(f"==> {reason}")
        if choice["unconfirmed"]:
            raise Refusal(
                f"{choice['unconfirmed']}, the run's first save, may have been cut short: nothing shows that the job "
                f"finished it. No file was touched. If it is whole, launch the job with --resume-from {self._run_id}"
            )
        if choice["is_loss"]:
            why = next(iter(choice["passed_over"]), "the nodes that answer have no part that is known to be whole")
            raise Refusal(f"none is whole any more ({why}). No file was touched")
        inherit, has_none = self._settings["inherit"], not choice["name"]
        if inherit and has_none and inherit["run"] != self._run_id:
            raise Refusal(f"{inherit['run']} left none on the nodes that answer")
        failed = scope.failed_own_attempt(filter(None, (offer["outcome"] for offer in offers.values())), self._history)
        self._ask(self._node, "put_choice", choice={**choice, "has_own_failed": bool(failed)})
        if has_none:
            print("==> This run has no whole checkpoint yet, so the job starts as it did at first")
        else:
            print(f"==> Resuming from {choice['name']}")
            if self._may_be_own(choice) and failed:
                print(
                    f"==> Attempt {failed} made no progress with each node's own part, so every node gets all parts. "
                    "If the ranks read other nodes' files, name those in checkpoints.everywhere"
                )
            elif self._wants_own and not self._may_be_own(choice):
                print("==> It was not saved on the disks of this number of nodes, so every node gets all parts")

    @property
    def _wants_own(self) -> bool:
        return self._settings["restore"] == "own" and not self._settings["is_shared"] and len(self._workers) > 1

    def _may_be_own(self, choice: Choice) -> bool:
        return self._wants_own and scope.suits_own([each["part"] for each in choice["sources"]], len(self._workers))

    def fetch(self) -> None:
        node_rank, started = self._workers.index(self._node), time.monotonic()
        if self._settings["is_shared"] and node_rank:
            return
        choice: _Decision = self._ask(self._workers[0], "get_choice")
        name, sources = choice["name"], choice["sources"]
        own = [each for each in sources if each["part"]["node_rank"] == node_rank]
        sources = sources if name else own  # With no save yet, each node gets back what it began with.
        is_own = bool(name) and self._may_be_own(choice)
        if is_own and choice["has_own_failed"]:
            absent = (each["part"] for each in sources if not self._store.manifest(id_of(each["part"])))
            if is_own := not has_room(self._store.path, sum(part["size"] for part in absent)):
                print("==> There is no room for all parts here, so this node gets only its own")
        whole = own if is_own else sources[node_rank:] + sources[:node_rank]
        held, size = self._fetch_parts(whole, name)
        placement = Placement(self._store, self._settings, self._attempt, node_rank, is_own)
        if is_own:
            size += self._fetch_files([each for each in sources if each not in own], held, placement)
        manifests = [held[id_of(each["part"])] for each in sources]
        placement.place(manifests, choice["pointers"])
        self._store.drop_staged("some")
        self._note_restored(choice, manifests, placement.user_paths, is_own)
        if size:
            print(f"==> Fetched {size / 2**20:,.1f} MiB of the checkpoint in {time.monotonic() - started:.1f}s")
        if placement.moved:
            print(f"==> Set aside in {placement.aside}: {', '.join(placement.moved)}")

    def _fetch_parts(self, sources: list[Source], name: str | None) -> tuple[dict[str, Manifest], int]:
        """Their manifests by id, and the size of those that had to be fetched."""
        held = {id_of(each["part"]): manifest for each in sources if (manifest := self._held(each))}
        lacking = [each for each in sources if id_of(each["part"]) not in held]
        size = sum(each["part"]["size"] for each in lacking)
        require_room(self._store.path, size - self._store.staged_size("fetch"), name or "the checkpoint")

        def fetch(source: Source) -> Manifest:
            return self._get(source, "get_part", lambda stream: part_copy.receive_part(stream, self._store, "fetch"))

        with ThreadPoolExecutor(_FETCHED_AT_ONCE) as pool:
            held.update((id_of(each["part"]), each) for each in pool.map(fetch, lacking))
        return held, size

    def _fetch_files(self, others: list[Source], held: dict[str, Manifest], placement: Placement) -> int:
        """Adds the other nodes' parts to `held`, with only the files that this node needs. Returns the size fetched."""

        def list_files(source: Source) -> Manifest:
            return self._get(source, "get_manifest", lambda stream: checked_manifest(messages.receive(stream)))

        with ThreadPoolExecutor(_ASKED_AT_ONCE) as pool:
            held.update((id_of(each["part"]), each) for each in pool.map(list_files, others))
        lacking = placement.lacking(list(held.values()))

        def fetch(source: Source) -> int:
            part_id = id_of(source["part"])
            files = lacking[part_id]
            if manifest := self._held(source, files):
                held[part_id] = manifest
                return 0
            held[part_id] = self._get(
                source, "get_part", lambda stream: part_copy.receive_files(stream, self._store, "some", files)
            )
            return sum(file.size for file in files.values())

        with ThreadPoolExecutor(_FETCHED_AT_ONCE) as pool:
            return sum(pool.map(fetch, (each for each in others if id_of(each["part"]) in lacking)))

    def _note_restored(self, choice: Choice, manifests: list[Manifest], user_paths: set[str], is_own: bool) -> None:
        """For the watcher. Each restored file belongs to one node's parts, so that a checkpoint holds it once."""
        name, node_rank, node_count = choice["name"], self._workers.index(self._node), len(self._workers)
        own = [each for each in manifests if each["part"]["node_rank"] % node_count == node_rank]
        listing = Listing(Path(self._settings["folder"]), self._settings["exclude"])
        listing.scan()
        foreign = listing.everything().keys() - user_paths - {path for each in own for path in each["files"]}
        if any(each["part"]["format"] == 1 for each in manifests):  # Its parts do not hold every file.
            foreign = {path for path in foreign if any(path in each["files"] for each in manifests)}
        writers = [each for each in manifests if each["part"]["level"] == MAJOR_LEVEL and each["part"]["versions"]]
        # The lost node may have had the only copy of this node's part, and unless all get all, nobody has fetched it.
        to_copy = [each["part"] for each in choice["sources"] if each["part"]["node_rank"] == node_rank]
        restored = {
            "node_count": node_count,
            "is_own": is_own,
            "to_copy": to_copy if name and self._may_be_own(choice) else [],
            "attempt": self._attempt,
            "name": name,
            "pattern": own[0]["pattern"] if own and own[0]["part"]["node_count"] == node_count else None,
            "expects_all": bool(writers) and 1 < len(writers) == writers[0]["part"]["node_count"],
            "foreign": sorted(foreign) if name else [],
            "logs": [path for each in own for path in each["logs"]],
        }
        self._store.write("restored", restored)

    def _held(self, source: Source, paths: Iterable[str] | None = None) -> Manifest | None:
        """The part, if this node's store has it, and `paths` or else all files pass their checksums.

        Another run's files are copied: through a link, this run's job could overwrite them.
        """
        if not (manifest := self._store.manifest(id_of(source["part"]))):
            return None
        if manifest["root"]:
            folder, inherit = Path(self._settings["folder"]), self._settings["inherit"]
            large = {path: file for path, file in manifest["files"].items() if file.size > SMALL_FILE_BYTES}
            is_here = bool(inherit and inherit["folder"] == self._settings["folder"])
            is_here = is_here and all(file.is_same(file_at(folder / path)) for path, file in large.items())
            return manifest if is_here else None
        sources = self._store.sources(manifest)
        for path in manifest["checksums"].keys() & sources.keys() & set(sources if paths is None else paths):
            with open(sources[path], "rb", buffering=0) as file:
                if file_stream.checksum_of(file) != manifest["checksums"][path]:
                    self._store.drop(id_of(source["part"]))
                    return None
        return manifest

    def _get(self, source: Source, verb: str, receive: Callable[[BinaryIO], T]) -> T:
        return self._patiently(lambda: self._get_from_any_holder(source, verb, receive))

    def _get_from_any_holder(self, source: Source, verb: str, receive: Callable[[BinaryIO], T]) -> T:
        reasons, link_fault = [], None
        holders = source["holders"]
        turn = self._workers.index(self._node) % len(holders)
        for node in sorted(holders[turn:] + holders[:turn], key=lambda holder: holder != self._node):
            try:
                with part_copy.connect(self._address(node), self._context) as stream:
                    messages.send(stream, {"verb": verb, "id": id_of(source["part"])})
                    return receive(stream)
            except (OSError, Refusal) as error:
                reasons.append(f"{node}: {problem_of(error)}")
                link_fault = error if _is_link_fault(error) else link_fault
        raise Refusal(f"{source['part']['name']} could not be fetched from {'; '.join(reasons[:3])}") from link_fault


def _is_link_fault(error: BaseException) -> bool:
    is_unreachable = isinstance(error, OSError) and error.errno in (errno.EHOSTUNREACH, errno.ENETUNREACH)
    return is_unreachable or isinstance(error, (ConnectionError, socket.timeout))

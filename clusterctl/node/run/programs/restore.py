"""The first two stages of an attempt that resumes: the first node chooses a checkpoint, and every node fetches it."""

from __future__ import annotations

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, cast

from clusterctl.node import file_stream, messages, tls
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.checkpoints.listing import Listing, file_at
from clusterctl.node.run.checkpoints.names import SMALL_FILE_BYTES
from clusterctl.node.run.checkpoints.parts import Manifest, id_of
from clusterctl.node.run.checkpoints.replicate import part_copy
from clusterctl.node.run.checkpoints.restore.choice import Choice, Offer, Source, choose
from clusterctl.node.run.checkpoints.restore.placement import Placement
from clusterctl.node.run.checkpoints.store import Store, require_room, store_of
from clusterctl.node.run.model.checkpoints import MAJOR_LEVEL
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record.folder import RunFolder

_ASKED_AT_ONCE = 32
_FETCHED_AT_ONCE = 4
_ANSWER_SECONDS = 60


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

    def _address(self, node: str) -> tuple[str, int]:
        if node not in self._managers:
            raise Refusal(f"{node} does not answer")
        return self._managers[node][0], self._managers[node][1]

    def _ask(self, node: str, verb: str, **details: Any) -> Any:
        message = {"verb": verb, "attempt": self._attempt, **details}
        return part_copy.request(self._address(node), self._context, message, _ANSWER_SECONDS)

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
        choice = choose({node: offer for node, offer in answers.items() if offer})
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
        self._ask(self._node, "put_choice", choice=choice)
        if has_none:
            print("==> This run has no whole checkpoint yet, so the job starts as it did at first")
        else:
            print(f"==> Resuming from {choice['name']}")

    def fetch(self) -> None:
        node_rank = self._workers.index(self._node)
        is_shared = self._settings["is_shared"]
        if is_shared and node_rank:
            return
        choice: Choice = self._ask(self._workers[0], "get_choice")
        # With no save yet, each node gets back what it began with.
        sources = [each for each in choice["sources"] if choice["name"] or each["part"]["node_rank"] == node_rank]
        lacking = [each for each in sources[node_rank:] + sources[:node_rank] if not self._holds(each)]
        size, started = sum(each["part"]["size"] for each in lacking), time.monotonic()
        require_room(self._store.path, size - self._store.staged_size("fetch"), choice["name"] or "the checkpoint")
        with ThreadPoolExecutor(_FETCHED_AT_ONCE) as pool:
            list(pool.map(self._fetch_part, lacking))
        manifests = list(map(self._manifest, sources))
        placement = Placement(self._store, self._settings, self._attempt, node_rank)
        placement.place(manifests, choice["pointers"])
        self._note_restored(choice["name"], manifests, placement.user_paths)
        if lacking:
            print(f"==> Fetched {size / 2**20:,.1f} MiB of the checkpoint in {time.monotonic() - started:.1f}s")
        if placement.moved:
            print(f"==> Set aside in {placement.aside}: {', '.join(placement.moved)}")

    def _note_restored(self, name: str | None, manifests: list[Manifest], user_paths: set[str]) -> None:
        """For the watcher. Each restored file belongs to one node's parts, so that a checkpoint holds it once."""
        node_rank, node_count = self._workers.index(self._node), len(self._workers)
        own = [each for each in manifests if each["part"]["node_rank"] % node_count == node_rank]
        listing = Listing(Path(self._settings["folder"]), self._settings["exclude"])
        listing.scan()
        foreign = listing.everything().keys() - user_paths - {path for each in own for path in each["files"]}
        if any(each["part"]["format"] == 1 for each in manifests):  # Its parts do not hold every file.
            foreign = {path for path in foreign if any(path in each["files"] for each in manifests)}
        writers = [each for each in manifests if each["part"]["level"] == MAJOR_LEVEL and each["part"]["versions"]]
        restored = {
            "attempt": self._attempt,
            "name": name,
            "pattern": own[0]["pattern"] if own and own[0]["part"]["node_count"] == node_count else None,
            "expects_all": bool(writers) and 1 < len(writers) == writers[0]["part"]["node_count"],
            "foreign": sorted(foreign) if name else [],
            "logs": [path for each in own for path in each["logs"]],
        }
        self._store.write("restored", restored)

    def _holds(self, source: Source) -> bool:
        """Another run's files are copied: through a link, this run's job could overwrite them."""
        if not (manifest := self._store.manifest(id_of(source["part"]))):
            return False
        if manifest["root"]:
            folder, inherit = Path(self._settings["folder"]), self._settings["inherit"]
            large = {path: file for path, file in manifest["files"].items() if file.size > SMALL_FILE_BYTES}
            is_here = bool(inherit and inherit["folder"] == self._settings["folder"])
            return is_here and all(file.is_same(file_at(folder / path)) for path, file in large.items())
        for path in manifest["checksums"].keys() & manifest["files"].keys():
            with open(self._store.source_of(manifest, path), "rb") as file:
                if file_stream.checksum_of(file) != manifest["checksums"][path]:
                    self._store.drop(id_of(source["part"]))
                    return False
        return True

    def _manifest(self, source: Source) -> Manifest:
        if not (manifest := self._store.manifest(id_of(source["part"]))):
            raise Refusal(f"{source['part']['name']} changed while it was being restored")
        return manifest

    def _fetch_part(self, source: Source) -> None:
        reasons = []
        holders = source["holders"]
        turn = self._workers.index(self._node) % len(holders)
        for node in sorted(holders[turn:] + holders[:turn], key=lambda holder: holder != self._node):
            try:
                with part_copy.connect(self._address(node), self._context) as stream:
                    messages.send(stream, {"verb": "get_part", "id": id_of(source["part"])})
                    return part_copy.receive_part(stream, self._store, "fetch")
            except (OSError, Refusal) as error:
                reasons.append(f"{node}: {problem_of(error)}")
        raise Refusal(f"{source['part']['name']} could not be fetched from {'; '.join(reasons[:3])}")

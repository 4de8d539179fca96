"""What a node can offer for a restore: its own store, and what it inherits from the run that this one resumes."""

from __future__ import annotations

from pathlib import Path

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints import names, parts
from clusterctl.node.run.checkpoints.detect.part_description import Position, describe_part
from clusterctl.node.run.checkpoints.detect.saves import Change, Save, Saves, Write
from clusterctl.node.run.checkpoints.listing import Files, Listing
from clusterctl.node.run.checkpoints.parts import id_of
from clusterctl.node.run.checkpoints.restore.choice import Offer
from clusterctl.node.run.checkpoints.restore.scope import Outcome
from clusterctl.node.run.checkpoints.store import Store, store_beside
from clusterctl.node.run.model.checkpoints import EMPTY_LEVEL, MAJOR_LEVEL, Inheritance, Part, Settings

# Inherited attempts are numbered this much lower, which keeps their order and puts them before all of ours.
_GENERATION = 1_000_000


def make_offer(store: Store, settings: Settings, node: str) -> Offer:
    inherit, marker = settings["inherit"], f"adopted_{node.replace('/', '_')}"
    if inherit and inherit["folder"] and not (store.path / f"{marker}.json").exists():
        folder, is_same_folder = Path(inherit["folder"]), inherit["folder"] == settings["folder"]
        old = Store(store_beside(folder, inherit["run"]))
        if old.records() or old.manifests():
            if old.path != store.path:  # A run that goes on after it succeeded has its own records.
                _inherit_store(store, old, folder, is_same_folder, inherit["is_shared"] and not settings["is_shared"])
        elif inherit["node_rank"] is not None:
            _inherit_folder(store, inherit, Listing(folder, settings["exclude"]), is_same_folder)
        store.write(marker, inherit["run"])
    offer = _offer_of(store, Path(settings["folder"]))
    return {**offer, "records": [{**each, "final_files": None, "logs": []} for each in offer["records"]]}


def _offer_of(store: Store, folder: Path) -> Offer:
    """To delete the newest checkpoints of a stopped run is the way to go back to an older one."""
    manifests, records = store.manifests(), store.records()
    last = max((each["attempt"] for each in records), default=0)
    for record in (each for each in records if each["attempt"] == last):
        final_files = {entry for entry in map(names.entry_of, record["final_files"] or ()) if entry.is_checkpoint}
        there = sorted(
            (entry for entry in final_files if (folder / entry.path).exists()), key=lambda each: each.numbers
        )
        newest = {entry.kind: entry.numbers for entry in there}
        deleted = {
            (each.kind, each.numbers) for each in final_files if each.numbers > newest.get(each.kind, each.numbers)
        }
        record["withdrawn"] += [
            id_of(each["part"])
            for each in (manifests if deleted else ())
            if each["part"]["attempt"] <= last
            if any((entry.kind, entry.numbers) in deleted for entry in map(names.entry_of, each["files"]))
        ]
    return {"parts": [each["part"] for each in manifests], "records": records, "outcome": _outcome(store, last)}


def _outcome(store: Store, last_watched: int) -> Outcome | None:
    """An attempt that was never watched failed in a step before the ranks. One that never ended lost its power."""
    if not (restored := store.read("restored")):
        return None
    attempt, ended = restored["attempt"], store.read("ended")
    is_fruitless = last_watched < attempt or (ended.get("attempt") == attempt and not ended["has_progressed"])
    is_own, node_count = bool(restored.get("is_own")), restored.get("node_count", 0)
    return {"attempt": attempt, "node_count": node_count, "is_own": is_own, "is_fruitless": is_fruitless}


def _inherit_store(store: Store, old: Store, folder: Path, is_same_folder: bool, leaves_shared: bool) -> None:
    for manifest in old.manifests():
        part: Part = {**manifest["part"], "attempt": manifest["part"]["attempt"] - _GENERATION}
        if leaves_shared:  # The first node's part has the files of all, so no node can do with only its own.
            part["node_count"] = 1
        store.refer({**manifest, "part": part}, old.root_of(manifest))
    for record in _offer_of(old, folder)["records"]:
        record["attempt"] -= _GENERATION
        ids = (each.partition("_") for each in record["withdrawn"])
        record["withdrawn"] = [f"{int(attempt) - _GENERATION}_{rest}" for attempt, _, rest in ids]
        record["final_files"] = record["final_files"] if is_same_folder else None
        store.write_record(record)
    if is_same_folder and (origin := old.read("origin")):
        store.write("origin", origin)  # So that what the old run left unfinished is set aside.


def _inherit_folder(store: Store, inherit: Inheritance, listing: Listing, is_same_folder: bool) -> None:
    """No watcher saw it being written, so a checkpoint is judged only against the ones before it."""
    node_rank, node_count = (0, 1) if inherit["is_shared"] else (inherit["node_rank"] or 0, inherit["node_count"])
    position, has_succeeded = Position(1 - _GENERATION, node_rank, node_count, 1, node_count), inherit["has_succeeded"]
    listing.scan()
    files = listing.everything()
    numbered = {path: file for path, file in files.items() if names.entry_of(path, node_count).is_checkpoint}
    counted = {names.entry_of(path, node_count).numbers[-1:] for path in numbered}
    numbered.update(
        {path: file for path, file in files.items() if names.entry_of(path, node_count).numbers[-1:] in counted}
    )
    numbered = {path: file for path, file in numbered.items() if has_succeeded or not names.is_temporary(path)}
    loose = {path: file for path, file in files.items() if path not in numbered}
    if not has_succeeded:
        loose = {path: file for path, file in loose.items() if not names.is_temporary(path)}
        _require_one_save(inherit, loose, node_count)
    saves, found = _replayed(numbered, node_count, has_succeeded)
    record = parts.new_record(position.attempt, node_rank, node_count)
    writer_info = record["writer_info"]
    for save in found or ([Save(1, written=loose)] if loose and not numbered else []):
        save.is_major = bool(found) or any(saves.contents.is_major(*each) for each in loose.items())
        part = describe_part(save, saves.contents, position, save.index, {**loose, **save.files}, {})
        manifest = parts.new_manifest(part, {**loose, **save.files}, str(listing.folder))
        manifest["logs"], manifest["pattern"] = list(filter(names.is_log, loose)), saves.pattern_after(saves.current)
        store.refer(manifest, listing.folder)
        writer_info["level"] = part["level"]
    record["is_inferred"], writer_info["has_ended_well"] = True, has_succeeded
    writer_info["level"] = MAJOR_LEVEL if numbered else writer_info["level"]
    writer_info["begun"] = saves.current.index if numbered else int(bool(loose))
    writer_info["expects_all"] = any(names.is_shard(path, node_count) for path in files)
    if node_rank == 0 and writer_info["level"] == MAJOR_LEVEL and not writer_info["expects_all"]:
        record["levels"] = [MAJOR_LEVEL] + [EMPTY_LEVEL] * (node_count - 1)
    store.write_record(record)
    if is_same_folder:
        store.write("origin", {"format": parts.FORMAT, "entries": {}})


def _require_one_save(inherit: Inheritance, loose: Files, node_count: int) -> None:
    weights = sorted(path for path in loose if names.is_weights(path) and "best" not in path)
    if len(weights) > 1 or any(names.is_shard(path, node_count) for path in weights):
        raise Refusal(
            f"{inherit['run']} had no 'checkpoints' and did not succeed, so {' and '.join(weights[:2])} may be of "
            "different saves. To take its files as they are, resume it with a job that has no 'checkpoints' either"
        )


def _replayed(files: Files, node_count: int, has_succeeded: bool) -> tuple[Saves, list[Save]]:
    """The saves that lack nothing, as if they had been watched."""
    saves, found = Saves(node_count, 1), []
    entries: dict[str, Files] = {}
    for path, file in files.items():
        entries.setdefault(names.entry_of(path, node_count).path, {})[path] = file
    # Times may not have survived a copy. They order only what has no numbers in common, as epochs and steps.
    series: dict[str, list[str]] = {}
    for name in sorted(entries, key=lambda each: names.entry_of(each, node_count).numbers):
        series.setdefault(names.kind_of(name), []).append(name)
    counts = [{names.entry_of(name, node_count).numbers[-1] for name in each} for each in series.values()]
    is_one_series = bool(counts and set.intersection(*counts))

    def order(name: str) -> tuple[int, ...]:
        numbers = names.entry_of(name, node_count).numbers
        return numbers[-1:] + numbers if is_one_series else (max(file.mtime for file in entries[name].values()),)

    ordered = next(iter(series.values())) if len(series) == 1 else sorted(entries, key=order)
    for at, name in enumerate(ordered):
        save, is_lacking = saves.current, bool(saves.lacks(saves.current))
        saves.add_scan([Write(path, file, at, Change.NEW) for path, file in entries[name].items()], (), at, 0)
        if saves.current is not save and (has_succeeded or not is_lacking):
            found.append(save)
    if saves.current.written and (has_succeeded or not saves.lacks(saves.current)):
        found.append(saves.current)
    return saves, found

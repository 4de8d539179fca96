"""What a node can offer for a restore: its own vault, and what it inherits from the run that this one resumes."""

from __future__ import annotations

from pathlib import Path

from clusterctl.node.files import read_json
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints import names, parts
from clusterctl.node.run.checkpoints.choice import Stock
from clusterctl.node.run.checkpoints.detect.part_description import Seating, describe_part
from clusterctl.node.run.checkpoints.detect.saves import Change, Save, Saves, Write
from clusterctl.node.run.checkpoints.listing import Files, Listing
from clusterctl.node.run.checkpoints.parts import MAJOR_LEVEL, Part, id_of
from clusterctl.node.run.checkpoints.settings import Inheritance, Settings
from clusterctl.node.run.checkpoints.store import Vault, vault_beside

# Inherited attempts are numbered this much lower, which keeps their order and puts them before all of ours.
_GENERATION = 1_000_000


def take_stock(vault: Vault, settings: Settings, node: str) -> Stock:
    inherit, mark = settings["inherit"], f"adopted_{node.replace('/', '_')}"
    if inherit and inherit["folder"] and not (vault.path / f"{mark}.json").exists():
        folder, is_same_folder = Path(inherit["folder"]), inherit["folder"] == settings["folder"]
        old = Vault(vault_beside(folder, inherit["run"]))
        if old.path == vault.path and (old.stints() or old.manifests()):
            pass  # A run that goes on after it succeeded has its own account.
        elif old.stints() or old.manifests():
            _adopt_vault(vault, old, folder, is_same_folder)
        elif inherit["seat"] is not None:
            _adopt_folder(vault, inherit, Listing(folder, settings.get("exclude", ())), is_same_folder)
        vault.write(mark, inherit["run"])
    stock = _stock_of(vault, Path(settings["folder"]))
    return {**stock, "stints": [{**each, "left": None, "logs": []} for each in stock["stints"]]}


def _stock_of(vault: Vault, folder: Path) -> Stock:
    """To delete the newest checkpoints of a stopped run is the way to go back to an older one."""
    manifests, stints = vault.manifests(), vault.stints()
    last = max((each["attempt"] for each in stints), default=0)
    for stint in (each for each in stints if each["attempt"] == last):
        left = {entry for entry in map(names.entry_of, stint["left"] or ()) if entry.is_checkpoint}
        there = sorted((entry for entry in left if (folder / entry.path).exists()), key=lambda each: each.numbers)
        newest = {entry.kind: entry.numbers for entry in there}
        deleted = {(each.kind, each.numbers) for each in left if each.numbers > newest.get(each.kind, each.numbers)}
        stint["withdrawn"] += [
            id_of(each["part"])
            for each in (manifests if deleted else ())
            if each["part"]["attempt"] <= last
            if any((entry.kind, entry.numbers) in deleted for entry in map(names.entry_of, each["files"]))
        ]
    return {"parts": [each["part"] for each in manifests], "stints": stints}


def _adopt_vault(vault: Vault, old: Vault, folder: Path, is_same_folder: bool) -> None:
    for manifest in old.manifests():
        part: Part = {**manifest["part"], "attempt": manifest["part"]["attempt"] - _GENERATION}
        vault.refer({**manifest, "part": part}, old.root_of(manifest))
    for stint in _stock_of(old, folder)["stints"]:
        stint["attempt"] -= _GENERATION
        ids = (each.partition("_") for each in stint["withdrawn"])
        stint["withdrawn"] = [f"{int(attempt) - _GENERATION}_{rest}" for attempt, _, rest in ids]
        stint["left"] = stint["left"] if is_same_folder else None
        vault.record(stint)
    if is_same_folder and (origin := read_json(old.path / "origin.json")):
        vault.write("origin", origin)  # So that what the old run left unfinished is set aside.


def _adopt_folder(vault: Vault, inherit: Inheritance, listing: Listing, is_same_folder: bool) -> None:
    """Nobody watched it being written, so a checkpoint is judged only against the ones before it."""
    seat, seats = (0, 1) if inherit["is_shared"] else (inherit["seat"] or 0, inherit["seats"])
    seating, has_succeeded = Seating(1 - _GENERATION, seat, seats, 1, seats), inherit["has_succeeded"]
    listing.look()
    files = listing.everything()
    numbered = {path: file for path, file in files.items() if names.entry_of(path, seats).is_checkpoint}
    counted = {names.entry_of(path, seats).numbers[-1:] for path in numbered}
    numbered.update({path: file for path, file in files.items() if names.entry_of(path, seats).numbers[-1:] in counted})
    numbered = {path: file for path, file in numbered.items() if has_succeeded or not names.is_temporary(path)}
    loose = {path: file for path, file in files.items() if path not in numbered}
    if not has_succeeded:
        loose = {path: file for path, file in loose.items() if not names.is_temporary(path)}
        _require_one_save(inherit, loose, seats)
    saves, found = _replayed(numbered, seats, has_succeeded)
    stint = parts.new_stint(seating.attempt, seat, seats)
    conduct = stint["conduct"]
    for save in found or ([Save(1, written=loose)] if loose and not numbered else []):
        save.is_major = bool(found) or any(saves.contents.is_major(*each) for each in loose.items())
        part = describe_part(save, saves.contents, seating, save.index, {**loose, **save.files}, {})
        manifest = parts.new_manifest(part, {**loose, **save.files}, str(listing.folder))
        manifest["logs"], manifest["habits"] = list(filter(names.is_log, loose)), saves.habits_after(saves.current)
        vault.refer(manifest, listing.folder)
        conduct["level"] = part["level"]
    stint["is_hearsay"], conduct["has_ended_well"] = True, has_succeeded
    conduct["level"] = MAJOR_LEVEL if numbered else conduct["level"]
    conduct["begun"] = saves.current.index if numbered else int(bool(loose))
    conduct["expects_all"] = any(names.is_shard(path, seats) for path in files)
    if seat == 0 and conduct["level"] == MAJOR_LEVEL and not conduct["expects_all"]:
        stint["levels"] = [MAJOR_LEVEL] + [parts.EMPTY_LEVEL] * (seats - 1)
    vault.record(stint)
    if is_same_folder:
        vault.write("origin", {"format": parts.FORMAT, "entries": {}})


def _require_one_save(inherit: Inheritance, loose: Files, seats: int) -> None:
    weights = sorted(path for path in loose if names.is_weights(path) and "best" not in path)
    if len(weights) > 1 or any(names.is_shard(path, seats) for path in weights):
        raise Refusal(
            f"{inherit['run']} had no 'checkpoints' and did not succeed, so {' and '.join(weights[:2])} may be of "
            "different saves. To take its files as they are, resume it with a job that has no 'checkpoints' either"
        )


def _replayed(files: Files, seats: int, has_succeeded: bool) -> tuple[Saves, list[Save]]:
    """The saves that lack nothing, as if they had been watched."""
    saves, found = Saves(seats, 1), []
    entries: dict[str, Files] = {}
    for path, file in files.items():
        entries.setdefault(names.entry_of(path, seats).path, {})[path] = file
    # Times may not have survived a copy. They order only what has no numbers in common, as epochs and steps.
    series: dict[str, list[str]] = {}
    for name in sorted(entries, key=lambda each: names.entry_of(each, seats).numbers):
        series.setdefault(names.kind_of(name), []).append(name)
    counts = [{names.entry_of(name, seats).numbers[-1] for name in each} for each in series.values()]
    is_one_series = bool(counts and set.intersection(*counts))

    def order(name: str) -> tuple[int, ...]:
        numbers = names.entry_of(name, seats).numbers
        return numbers[-1:] + numbers if is_one_series else (max(file.mtime for file in entries[name].values()),)

    ordered = next(iter(series.values())) if len(series) == 1 else sorted(entries, key=order)
    for at, name in enumerate(ordered):
        save, is_lacking = saves.current, bool(saves.lacks(saves.current))
        saves.see([Write(path, file, at, Change.NEW) for path, file in entries[name].items()], (), at, 0)
        if saves.current is not save and (has_succeeded or not is_lacking):
            found.append(save)
    if saves.current.written and (has_succeeded or not saves.lacks(saves.current)):
        found.append(saves.current)
    return saves, found

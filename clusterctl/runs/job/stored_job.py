"""A job as it is kept with its run, so that any machine can restart the run without the job's files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from clusterctl.documents.values import Items, Table, Text
from clusterctl.errors import ClusterctlError, Place
from clusterctl.inventory.model import Inventory
from clusterctl.node.run.model.spec import Spec
from clusterctl.runs.job.job_file import DICT_JOB
from clusterctl.runs.job.keys import JOB
from clusterctl.runs.job.model import Job, job_from, load_job

# They name files on the controller. What they stood for is in the run's record.
_RESOLVED = ("sync", "signatures", "nodes")
_IMAGE_SOURCES = ("image", "tarball", "checksum", "dockerfile", "context", "build_args", "pull", "pull_on")


def as_stored(job: Job) -> dict[str, Any]:
    return {
        "path": str(job.path.resolve()),
        "written": _plain(job.written.table),
        "templates": job.templates,
        "settings": {name: str(value) for name, value in job.settings.items()},
        "arguments": list(job.arguments),
        "sync": job.sync and str(job.sync),
        "nodes": job.nodes,
    }


def _plain(value: Any) -> list[Any]:
    """Its kind, file, line and content."""
    place = [str(Path(value.place.file).resolve()), value.place.line]
    if isinstance(value, Table):
        return ["table", *place, [[_plain(key), _plain(item)] for key, item in value.items()]]
    if isinstance(value, Items):
        return ["items", *place, list(map(_plain, value))]
    return ["quoted" if value.quoted else "text", *place, str(value)]


def _placed(plain: list[Any]) -> Any:
    kind, file, line, content = plain
    place = Place(file, line)
    if kind == "table":
        entries = {_placed(key): _placed(item) for key, item in content}
        return Table(place, entries, {key: key.place for key in entries})
    if kind == "items":
        return Items(place, map(_placed, content))
    return Text(content, place, quoted=kind == "quoted")


def from_stored(stored: Mapping[str, Any], spec: Spec, inventory: Inventory, settings: Mapping[str, str]) -> Job:
    """`spec` is that of a node that trained. The inventory's variables are today's, as they may hold passwords."""
    table = _placed(stored["written"])
    for key in _RESOLVED:
        table.pop(key, None)
    assert spec["node_template"]
    if container := spec["node_template"]["container"]:
        own = table["container"] if isinstance(table["container"], Table) else Table(table.place)
        for key in _IMAGE_SOURCES:
            own.pop(key, None)
        own.update(image=Text(container["image"], table.place), pull=Text("never", table.place))
        table["container"] = own
    written = JOB.fields(table, table.place)
    given = {**stored["settings"], **settings}
    job = job_from(
        written, Path(stored["path"]), inventory, given, stored["arguments"], stored["templates"], stored["settings"]
    )
    sync = Path(stored["sync"]) if stored["sync"] else None
    return replace(
        job,
        written=JOB.fields(_placed(stored["written"]), table.place),
        name=spec["job"],
        sync=sync,
        nodes=stored["nodes"],
        signatures=spec["signatures"],
    )


def read_again(stored: Mapping[str, Any], inventory: Inventory, settings: Mapping[str, str]) -> Job:
    """For `restart --sync`. A job that was a dict keeps its values, and the files that they name are read again."""
    path, given = Path(stored["path"]), {**stored["settings"], **settings}
    is_dict = path.name == DICT_JOB.name
    if not (needed := Path(stored["sync"] or path.parent) if is_dict else path).exists():
        raise ClusterctlError(f"--sync reads the job again, and {needed} is not on this machine", "Leave --sync out.")
    if not is_dict:
        return load_job(path, inventory, given, stored["arguments"])
    table = _placed(stored["written"])
    if stored["sync"]:  # Else it would depend on whether the script is still there.
        table[Text("sync", table.place)] = Text(stored["sync"], table.place, quoted=True)
    return job_from(JOB.fields(table, table.place), path, inventory, given, stored["arguments"], {})

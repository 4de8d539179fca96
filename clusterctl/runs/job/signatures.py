"""Reading failure signatures: the job's, the user's and the built-in ones, in the order that they are tried."""

import os
import re
import warnings
from pathlib import Path
from typing import Any

import platformdirs

from clusterctl.documents.fields import Fields, one_of
from clusterctl.documents.values import Text
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BAD_PATTERN, BadInput, Place
from clusterctl.node.run.diagnosis.signature_match import FLAGS
from clusterctl.node.run.model.spec import Signature
from clusterctl.runs.job.job_file import folder_of, relative_to
from clusterctl.runs.job.keys import SIGNATURE

FORMAT = 1
BUILT_IN = Path(__file__).with_name("signatures.yaml")
ROLES = {
    "output": ("hardware", "root", "wrapper", "echo"),
    "clean_exit": ("root",),
    "kernel": ("hardware", "root", "note"),
}
_MAX_FIX_CHARACTERS = 1000


def load_signatures(fields: Fields) -> list[Signature]:
    """One with the name of a later one takes its place."""
    found: list[Signature] = []
    for item in fields.items("signatures"):
        if not isinstance(item, Text):
            found.append(_signature(item))
        elif item:
            path = folder_of(item) / os.path.expanduser(item)
            if not os.path.isfile(path):
                fix = f"Give a path relative to {relative_to(item.place)}, or list the signatures here."
                raise BadInput(f"there is no file of signatures at {path}", fix, item.place)
            found += _read_file(path)
    users_file = platformdirs.user_config_path("clusterctl") / "signatures.yaml"
    for path in filter(os.path.exists, (users_file, BUILT_IN)):
        names = {signature["name"] for signature in found}
        found += [signature for signature in _read_file(path) if signature["name"] not in names]
    return found


def built_in_signatures() -> list[Signature]:
    return _read_file(BUILT_IN)


def _read_file(path: Path) -> list[Signature]:
    written = read_yaml(path, as_written=True)
    if isinstance(written, list):
        return list(map(_signature, written))
    fields = Fields(written, "a file of signatures", ("format", "signatures"), Place(str(path), 1))
    fields.require_format(FORMAT)
    return list(map(_signature, fields.items("signatures")))


def _signature(written: Any) -> Signature:
    fields = SIGNATURE.fields(written, written.place)
    for key in ("name", "pattern"):
        if not fields.items(key):
            fix = "Each needs a 'name' and a 'pattern', which is a regular expression."
            raise BadInput(f"the signature has no '{key}'", fix, written.place)
    source = SIGNATURE.read(fields, "source")
    role = fields.parsed("role", one_of(*ROLES[source])) or "root"
    faults_node = SIGNATURE.read(fields, "faults_node")
    patterns = [_checked(pattern) for pattern in fields.texts("pattern")]
    either = Text("|".join(f"(?:{each})" for each in patterns), fields.place_of("pattern"))
    return {
        "name": SIGNATURE.read(fields, "name"),
        "source": source,
        "pattern": _checked(either) if len(patterns) > 1 else patterns[0],
        "role": role,
        "restartable": SIGNATURE.read(fields, "restartable"),
        "faults_node": role == "hardware" if faults_node is None else faults_node,
        "fix": fields.parsed("fix", _fix) or "",
    }


def _fix(text: str) -> str:
    if len(text) > _MAX_FIX_CHARACTERS:
        raise BadInput(f"'fix' is longer than {_MAX_FIX_CHARACTERS} characters", "Shorten it, or give a link.")
    return text.strip()


def _checked(written: Text) -> str:
    pattern = written.rstrip("\n")  # As a block scalar leaves it.
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = re.compile(pattern, FLAGS)
    except BAD_PATTERN as error:
        fix = r"Put \ before each of ( ) [ ] { } * + ? . | that stands for itself, and single quotes around it all."
        raise BadInput(f"the pattern is not a regular expression: {error}", fix, written.place) from None
    if compiled.search(""):
        fix = "Look for a stray | or *."
        raise BadInput("the pattern matches an empty line, so it would fit every failure", fix, written.place)
    return pattern

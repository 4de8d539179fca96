"""A job's `files`: templates that are rendered for each node."""

import json
import os
import posixpath

from clusterctl.documents.fields import Fields
from clusterctl.documents.text import decode_text, read_bytes
from clusterctl.documents.values import Text
from clusterctl.errors import BadInput, Place
from clusterctl.runs.job.job_file import folder_of, relative_to
from clusterctl.templating.job_expressions import compile_file
from clusterctl.templating.substitution import JobScope

MAX_BYTES = 1024**2


def render_files(job: Fields, scope: JobScope, templates: dict[str, str]) -> dict[str, str]:
    """`templates` has those that were read before, and gains the others."""
    files = {}
    table = job.mapping("files")
    for written_name, template in table.items():
        place = table.place_of(written_name)
        name = posixpath.normpath(str(scope.resolve(Text(str(written_name), place))))
        if name.partition("/")[0] in ("", ".", "..", "~"):
            raise BadInput(f"'{name}' is not inside the working directory", "Give a relative name.", place)
        if not isinstance(template, Text):
            raise BadInput(f"{name} needs the path of a template", f"Write: {name}: {name}.j2", place)
        path = folder_of(template) / os.path.expanduser(str(scope.resolve(template)))
        top = Place(str(path), 1)
        if str(path) not in templates:
            if not os.path.isfile(path):
                fix = f"Its path is relative to {relative_to(place)}."
                raise BadInput(f"the template {path} does not exist", fix, place)
            templates[str(path)] = decode_text(read_bytes(path), top)
        files[name] = compile_file(templates[str(path)], top).run(scope, Place(str(path)))
        if len(files[name]) > MAX_BYTES:
            raise BadInput(f"{name} would be larger than 1 MiB", "Send large files with 'sync' or 'push'.", place)
        if name.endswith(".json"):
            _check_json(name, files[name], scope, Place(str(path)))
    return files


def _check_json(name: str, text: str, scope: JobScope, place: Place) -> None:
    try:
        content = json.loads(text)
    except ValueError as error:
        fix = "Write text and truth values as {{ value | to_json }}."
        raise BadInput(f"{name} would not be valid JSON: {error}", fix, place) from None
    half = content.get("fp16") if isinstance(content, dict) else None
    if isinstance(half, dict) and half.get("enabled") is True and scope["accelerator"] == "cpu":
        raise BadInput(f"{name} turns fp16 on, which DeepSpeed cannot do on CPUs", "Use bf16 or fp32.", place)

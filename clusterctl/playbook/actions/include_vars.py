import re
from pathlib import Path
from typing import Any

from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BAD_PATTERN, BadInput, Place
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.call import Call
from clusterctl.playbook.loading.value_checks import mapping, variable_name


@module(free_form="file", read_only=True)
async def include_vars(
    call: Call,
    *,
    file: str | None = None,
    dir: str | None = None,  # noqa: A002
    name: str | None = None,
    depth: int = 0,
    files_matching: str = "",
    ignore_files: list[str] | None = None,
    extensions: list[str] | None = None,
    ignore_unknown_extensions: bool = False,
) -> Result:
    """Read variables from a file, or from the files in a folder."""
    if (file is None) == (dir is None):
        raise BadInput("include_vars takes either 'file' or 'dir'")
    if file is not None:
        files = [call.find(file, "vars")]
    else:
        try:
            files = [
                path
                for path in _files_in(call.find(dir or "", "vars"), depth)
                if re.search(files_matching, path.name)
                and not any(re.search(f"{pattern}$", path.name) for pattern in ignore_files or ())
            ]
        except BAD_PATTERN as error:
            raise BadInput(f"'files_matching' or 'ignore_files' is not a valid regular expression: {error}") from None
        known = [path for path in files if path.suffix[1:] in (extensions or ("json", "yaml", "yml"))]
        for path in (path for path in files if path not in known and not ignore_unknown_extensions):
            raise BadInput(f"{path} is not named like a file of variables", "Set 'ignore_unknown_extensions'.")
        files = known
    variables: dict[str, Any] = {}
    for path in files:
        variables |= mapping(read_yaml(path, vault=call.scope.vault), Place(str(path), 1))
    facts = {variable_name(name): variables} if name else {str(key): value for key, value in variables.items()}
    return {"ansible_facts": facts, "ansible_included_var_files": list(map(str, files))}


def _files_in(folder: Path, depth: int) -> list[Path]:
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder")
    files = (path for path in folder.rglob("*") if path.is_file())
    near = (path for path in files if not depth or len(path.relative_to(folder).parts) <= depth)
    return sorted(near, key=lambda path: (str(path.parent), path.name))

"""What -e can give: KEY=VALUE, several of those, a mapping in JSON or YAML, or @FILE."""

import os
import re
from pathlib import Path
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.documents.vault import Vault
from clusterctl.documents.yaml_file import parse_yaml, read_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.playbook.loading.key_value import split_arguments
from clusterctl.playbook.loading.value_checks import mapping, variable_name

TO_FILL_IN = "<as before>"  # In a suggested command, where a secret was.


def read_extra_variables(written: str, vault: Vault) -> dict[str, Any]:
    if written == TO_FILL_IN:
        raise BadInput(f"{TO_FILL_IN} stands for a secret", "Put back the value that you gave.", "-e")
    if written.startswith("@"):
        return mapping(read_yaml(Path(os.path.expanduser(written[1:])), vault=vault), Place(written[1:], 1))
    if written.lstrip().startswith("{"):
        return mapping(parse_yaml(written, "-e", as_ansible=True), Place("-e"))
    if not re.match(r"\w+=", written):
        raise BadInput(f"'{written}' is not KEY=VALUE, JSON or @FILE", place="-e")
    return {variable_name(name): Text(value, Place(f"-e {name}")) for name, value in _pairs(written).items()}


def _pairs(written: str) -> dict[str, str]:
    """Unless every word is a pair, it is one value with spaces, such as `packages=torch==2.13.0 numpy`."""
    try:
        pairs, rest = split_arguments(written)
        if not rest and all(name.isidentifier() and not value.startswith("=") for name, value in pairs.items()):
            return pairs
    except BadInput:
        pass
    return dict([written.split("=", 1)])

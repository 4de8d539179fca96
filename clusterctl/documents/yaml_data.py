"""YAML as mere data, for the filters that read and write it. Nothing read here is a template."""

from typing import Any

import yaml

from clusterctl.documents.vault import Decrypted


# As in Ansible, which shows: the two dumpers end a lone scalar differently.
class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    pass


_Dumper.add_representer(Decrypted, lambda dumper, text: dumper.represent_scalar("!vault", text.ciphertext, style="|"))


def load_documents(text: str) -> list[Any]:
    try:
        return list(yaml.safe_load_all(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line} of the text is not valid YAML: {error.problem}") from None


def dump(value: Any, **options: Any) -> str:
    return str(yaml.dump(value, Dumper=_Dumper, **{"allow_unicode": True, **options}))

"""The longer names of Ansible's own filters, tests and lookups."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def qualified(table: Mapping[str, T]) -> dict[str, T]:
    prefixes = ("", "ansible.builtin.", "ansible.legacy.")
    return {prefix + name: value for prefix in prefixes for name, value in table.items()}

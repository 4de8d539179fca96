"""The filters that Ansible adds to Jinja's own. What only a rare one needs is imported when it runs."""

from collections.abc import Callable
from typing import Any

from clusterctl.templating.filters import digests, formats, logic, numbers, paths, regexes, structures, text

FILTERS: dict[str, Callable[..., Any]] = {
    name: function
    for family in (digests, formats, logic, numbers, paths, regexes, structures, text)
    for name, function in family.FILTERS.items()
}

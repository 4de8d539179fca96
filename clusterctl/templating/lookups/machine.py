"""Lookups that ask this machine."""

import os
from typing import Any

from clusterctl.templating.scope import Scope


def env_lookup(terms: list[Any], scope: Scope, *, default: Any = "") -> list[Any]:
    return [os.environ.get(term.split()[0], default) for term in terms]

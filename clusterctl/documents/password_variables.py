"""The environment variables that hold passwords, which no program that we start may inherit."""

import os

PASSWORD_VARIABLES = {kind: f"CLUSTERCTL_{kind}_PASSWORD" for kind in ("SSH", "BECOME", "JUMP")}


def child_environment() -> dict[str, str]:
    """The command takes the passwords out of its environment, but the Python API must leave its caller's alone."""
    return {name: value for name, value in os.environ.items() if name not in PASSWORD_VARIABLES.values()}

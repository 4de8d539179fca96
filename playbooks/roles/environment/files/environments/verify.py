"""On a node with GPUs: whether the torch of each environment can use them."""

from __future__ import annotations

import signal

from environments import gpus, torch_builds
from environments.activated import Activated
from environments.installed import Environment, name_and_version
from environments.model import Setup
from environments.programs import Failed, open_shop


def main(root: str, setup: Setup, trial: str) -> list[str]:
    """Gives the complaints. `trial` is the text of torch_trial.py."""
    complaints = []
    with open_shop(setup["access"]) as shop:
        for name, definition in setup["definitions"].items():
            environment = Environment(root, name)
            version = dict(map(name_and_version, environment.metadata_folders())).get("torch")
            if not version or torch_builds.is_for_cpus(definition):
                continue
            try:
                Activated(environment, definition, shop, None).python(trial)
            except Failed as failure:
                is_late = failure.what.endswith(f"status {-signal.SIGALRM}.")
                cause = "it did not answer" if is_late else (failure.output.strip().splitlines() or [failure.what])[-1]
                complaints.append(f"{name}: torch {version} cannot use this node's GPUs: {cause}")
    return complaints and [*complaints, torch_builds.advice(gpus.main(root))]

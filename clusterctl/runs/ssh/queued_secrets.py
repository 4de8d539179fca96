"""Giving a queued run the secrets that its nodes have lost in a reboot. It keeps its place."""

from clusterctl.errors import BadInput
from clusterctl.fleet import Fleet
from clusterctl.node.run.control import lifecycle
from clusterctl.runs.launch.options import RestartOptions
from clusterctl.runs.launch.preparation import secrets_named
from clusterctl.runs.ssh.watch import refresh
from clusterctl.runs.status.view import RunStatus


async def give_secrets(fleet: Fleet, run: RunStatus, options: RestartOptions) -> RunStatus:
    if options.sync or options.settings:
        raise BadInput(f"{run.id} is queued, and its job cannot change", "To change it, stop it and launch again.")
    secrets = secrets_named(run.spec["secrets"], run.spec["notify"])
    nodes = [run.hosts[name] for name in run.nodes_without_secrets]
    (await fleet.call(nodes, lifecycle.give_secrets, run.id, secrets.for_ranks, secrets.for_notices)).require_all()
    return await refresh(fleet, run)

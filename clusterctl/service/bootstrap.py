"""Making the nodes a training cluster."""

from clusterctl.bootstrap.procedure import BootstrapResult, bootstrap_nodes
from clusterctl.inventory import loader
from clusterctl.playbook.execution.engine import Driver, Engine
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.observer import Observer
from clusterctl.service.core import Service
from clusterctl.service.play import WarningsOnly


async def bootstrap(
    service: Service,
    sources: Sources,
    force: bool = False,
    remember: bool = True,
    observer: Observer | None = None,
    drive: Driver = Engine.run,
) -> BootstrapResult:
    """With `remember`, the inventory becomes the default of later commands, once any node has been set up."""
    result = await bootstrap_nodes(service.fleet, sources, observer or WarningsOnly(service), drive, force)
    recap = result.recap
    if remember and len(recap.to_retry()) < len(recap.counts) and not (sources.options.check or recap.was_interrupted):
        loader.remember(service.inventory)
    return result

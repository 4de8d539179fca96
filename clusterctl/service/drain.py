"""Taking nodes out of service, and bringing them back."""

from clusterctl.node.run.record.drains import Note
from clusterctl.runs.backend import backend_for
from clusterctl.service.core import Service


async def drain(service: Service, names: list[str], reason: str | None) -> dict[str, Note]:
    """With no reason it undrains them, and with no names it changes nothing. Gives all that are then drained."""
    inventory = service.inventory
    notes, silent = await backend_for(inventory).drain(service.fleet, names, reason)
    service.warn_of_nodes(silent)
    return {node.name: note for node in inventory.nodes if (note := notes.get(node.name)) and note["reason"]}

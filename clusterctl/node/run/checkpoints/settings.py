"""Moved to model/checkpoints.py."""

from clusterctl.node.run.model.checkpoints import Inheritance, Settings

__all__ = ["Inheritance", "Settings"]

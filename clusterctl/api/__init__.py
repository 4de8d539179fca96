"""The Python API, which docs/python.md describes. Nothing else in the package is a public interface."""

from clusterctl.api.cluster import Cluster, Run
from clusterctl.errors import BadInput, ClusterctlError

__all__ = ["BadInput", "Cluster", "ClusterctlError", "Run"]

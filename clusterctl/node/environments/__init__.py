"""Inspecting and installing a node's Python environments. `clusterctl.environments` decides what to install."""

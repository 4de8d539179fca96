"""Defining Python environments, and deciding what each node must install. Nothing here reaches a node."""

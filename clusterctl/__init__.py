"""From a list of addresses to a supervised multi-node training run, over SSH alone."""

__version__ = "0.1.0"

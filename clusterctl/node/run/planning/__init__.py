"""From a run's spec to the stages and processes of one node. Nothing here starts anything."""

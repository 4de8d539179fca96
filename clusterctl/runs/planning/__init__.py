"""From a job and the facts about its nodes to what each node will run. Nothing here reaches a node."""

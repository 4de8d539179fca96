"""Keeping a job's checkpoints safe across nodes that share no storage. docs/checkpoints.md has the rules.

detect/ finds each *save* in the job's folder, and *pins* this node's files of it, its *part*, in the node's *store*.
The coordinator's *ledger* calls a checkpoint *whole* once every node that writes has its part of the same save.
replicate/ then copies each part to the next node, which makes it *safe*. restore/ brings one back for a new attempt.

An *entry* is the file or folder that carries a save's number, such as step500/, and its *kind* is its name with the
numbers blanked. A *major* file is training state, and a *minor* one is anything else.
"""

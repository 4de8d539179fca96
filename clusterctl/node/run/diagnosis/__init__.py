"""Finding the root cause of a failed attempt, from its output, its stacks and its nodes."""

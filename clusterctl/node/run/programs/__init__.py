"""The short programs that a supervisor or a launcher starts: steps, the restore, and what stands around a rank."""

"""Both ends of a transfer. The controller runs the sending end of a push, and the receiving end of a pull."""

"""How a queued run waits for slots, and gets them on all of its nodes at once."""

"""What each node can offer, which checkpoint is chosen, and putting it in place. programs/restore.py drives them."""

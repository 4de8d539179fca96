"""Copying parts to the next node, and dropping old ones. checkpoint_manager.py runs this and detect/."""

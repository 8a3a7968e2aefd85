"""What becomes of a turn's state, and which items are sent for it."""

"""Programs that run in a process of their own, and answer one JSON line with another."""

"""The Python client of replaystate."""

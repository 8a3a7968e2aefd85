"""The `replaystate` command."""

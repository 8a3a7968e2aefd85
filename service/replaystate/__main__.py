"""`python -m replaystate` is the `replaystate` command."""

from replaystate.cli.main import main

main(prog_name="replaystate")

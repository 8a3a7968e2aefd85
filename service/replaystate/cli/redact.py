"""`replaystate redact`."""

import sys

import click

from replaystate.cli.text_files import PATH, open_text
from replaystate.wires.redact_log import redact_log


@click.command()
@click.argument("files", nargs=-1, type=PATH)
def redact(files: tuple[str, ...]) -> None:
    """Copy FILES, or stdin, to stdout with `[redacted]` for each opaque value.

    Takes JSON, JSON Lines, server-sent events and plain logs, and writes each line as it
    arrives. Readable reasoning stays. Needs no service.
    """
    for path in files or ("-",):
        with open_text(path) as lines:
            for entry in redact_log(lines):
                sys.stdout.buffer.write(entry.encode(errors="surrogateescape"))
                sys.stdout.buffer.flush()

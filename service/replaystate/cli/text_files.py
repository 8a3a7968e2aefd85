"""Opens files as people save them: UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from replaystate.cli.output import safe

PATH = click.Path(exists=True, dir_okay=False, allow_dash=True)

# gzip, zstd, xz, bzip2 and zip. A filter would pass their content through unread.
_ARCHIVES = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zX", b"BZh9", b"PK\x03\x04")


@contextmanager
def open_text(path: str) -> Iterator[TextIO]:
    """`-` is stdin. Line endings stay, and so do stray bytes, as lone surrogates."""
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        start = file.peek(4)[:4]
        if start.startswith(_ARCHIVES):
            raise click.ClickException(safe(f"{path} is compressed; decompress it first"))
        encoding = json.detect_encoding(start)
        try:
            yield io.TextIOWrapper(file, encoding, "surrogateescape", newline="")
        except UnicodeDecodeError:
            raise click.ClickException(safe(f"{path} is not valid {encoding}")) from None

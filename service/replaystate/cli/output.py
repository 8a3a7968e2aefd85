"""What commands print: a table for people or JSON for programs, and progress on stderr."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

import click
from rich.console import Console
from rich.filesize import pick_unit_and_suffix
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")


class Size(int):
    """A number of bytes: exact in JSON, and rounded in a table."""


def safe(value: object) -> str:
    """`value` as text that cannot steer a terminal: control and format characters are escaped."""
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode()
        for char in str(value)
    )


def print_json(value: object) -> None:
    """Print ASCII JSON. A time becomes ISO 8601, in UTC."""
    click.echo(json.dumps(value, indent=2, default=_timestamp))


def print_rows(
    rows: Sequence[Mapping[str, object]], as_json: bool, *, empty: str = "Nothing to list."
) -> None:
    """Print rows that have the same keys. In a table the keys are the headings."""
    if as_json:
        print_json(rows)
    elif not rows:
        note(empty)
    else:
        table = Table(box=None, pad_edge=False)
        for key in rows[0]:
            table.add_column(key.replace("_", " ").upper())
        for row in rows:
            table.add_row(*(Text(_cell(value)) for value in row.values()))
        # One line to a row, on any terminal: an id folded in its cell cannot be read or copied.
        console = Console(width=100_000)
        with console.capture() as drawn:
            console.print(table)
        click.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def note(message: str) -> None:
    """Tell the person something, on stderr, so that stdout holds only the result."""
    click.echo(safe(message), err=True)


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of `done` and `total`. Draws a bar, or off a terminal a line per tenth."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _progress_lines(description)
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _progress_lines(description: str) -> Callable[[int, int], None]:
    reported = 0

    def report(done: int, total: int) -> None:
        nonlocal reported
        if (tenths := 10 * done // max(total, done, 1)) > reported:
            reported = tenths
            note(f"{description}: {done} of {total}")

    return report


def _cell(value: object) -> str:
    match value:
        case None | "":
            return "-"
        case bool():
            return "yes" if value else "no"
        case Size():
            unit, suffix = pick_unit_and_suffix(value, ["B", "KiB", "MiB", "GiB", "TiB"], 1024)
            return f"{value / unit:.4g} {suffix}"
        case datetime():
            return _timestamp(value)
        case list() | tuple():
            return ",".join(map(_cell, value)) or "-"
        case _:
            return safe(value)


def _timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

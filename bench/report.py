"""Results as Markdown."""

from typing import NamedTuple

LEGEND = "ms: median (p99, spread)"


class Table(NamedTuple):
    title: str
    head: list
    rows: list[list]

    def __str__(self):
        lines = [self.head, ["---"] * len(self.head), *self.rows]
        cells = (" | ".join(map(_cell, line)) for line in lines)
        return "\n".join([f"### {self.title}", "", *(f"| {line} |" for line in cells), ""])


def _cell(value):
    return f"{value:,}" if isinstance(value, int) else str(value)


def at_least(ratio, goal):
    return _judged(ratio, ratio >= goal)


def at_most(ratio, goal):
    return _judged(ratio, ratio <= goal)


def _judged(ratio, is_met):
    return f"{ratio:.{2 if ratio < 10 else 1}f}x" + ("" if is_met else " **missed**")

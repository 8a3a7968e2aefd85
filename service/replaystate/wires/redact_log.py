"""Removes opaque state from a log: any mix of JSON, server-sent events and plain text."""

import re
from collections.abc import Iterable, Iterator

from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import dump, scan
from replaystate.wires.pretty import JSON_STRING, pretty
from replaystate.wires.redact import redact, redact_text

_STRINGS = re.compile(JSON_STRING)
# A line from inside a pretty-printed value. One that starts with `{` is taken for the next value.
_INNER_LINE = re.compile(rf"(?!\{{)(?:{JSON_STRING}|[-+\d.eE\s\[\]{{}}:,]++|true|false|null)*+")


def redact_log(lines: Iterable[str]) -> Iterator[str]:
    """Yields each entry as soon as its last line has come."""
    return map(_redact_entry, _entries(lines))


def _entries(lines: Iterable[str]) -> Iterator[str]:
    """Each line, except that the lines of a pretty-printed value come as one."""
    held: list[str] = []
    depth = 0
    for line in lines:
        if held and not _INNER_LINE.fullmatch(line):
            yield "".join(held)
            held = []
        if not held and not line.rstrip().endswith(("{", "[", ",")):
            yield line
            continue
        bare = _STRINGS.sub("", line)
        depth = (depth if held else 0) + sum(map(bare.count, "{[")) - sum(map(bare.count, "]}"))
        held.append(line)
        if depth <= 0:
            yield "".join(held)
            held = []
    yield "".join(held)


def _redact_entry(entry: str) -> str:
    """JSON objects are redacted by their structure, and all else by patterns."""
    pieces = []
    done = 0
    while (start := entry.find("{", done)) >= 0:
        try:
            value, end = scan(entry, start, "")
        except BadInput:
            break
        pieces += [redact_text(entry[done:start]), _redact_object(entry[start:end], dump(value))]
        done = end
    return "".join([*pieces, redact_text(entry[done:])])


def _redact_object(text: str, compact: bytes) -> str:
    redacted = redact(compact)
    # The patterns see what parsing hides: the earlier of two values with one key.
    if redacted == compact and redact_text(text) == text:
        return text
    return pretty(redacted) if "\n" in text else redacted.decode()

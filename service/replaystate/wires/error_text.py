"""Finds a provider's own words in an error body."""

import re

from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import Json, parse

_READ_LIMIT = 1 << 20  # Gateways put the cause first, and an echo of the request after it.
_ECHOES = frozenset({"input", "messages", "contents", "request", "failed_generation"})
_ECHO_IN_TEXT = re.compile(r", (?:value: |input_value=).*")
_NAMES_STATE = re.compile(r"(?i)encrypted|signature|thinking|reasoning|compaction|\brs_")
_ERROR_FIELDS = ("error", "stop_details", "incomplete_details")


def error_text(body: bytes, *, succeeded: bool) -> str:
    """What the provider said, apart from what it echoed and from what the model wrote."""
    try:
        error = parse(body, "error_body")
    except BadInput:
        return body[:_READ_LIMIT].decode(errors="replace")
    return "\n".join(_strings(error, counts=not succeeded))[:_READ_LIMIT]


def names_state(text: str) -> bool:
    return _NAMES_STATE.search(text) is not None


def _strings(value: Json, *, counts: bool) -> list[str]:
    if type(value) is str:
        return [_ECHO_IN_TEXT.sub("", value)] if counts else []
    found = []
    if type(value) is list:
        for entry in value:
            found += _strings(entry, counts=counts)
    elif type(value) is dict:
        counts = counts or value.get("type") == "error"
        for key, child in value.items():
            if key not in _ECHOES:
                is_error = key in _ERROR_FIELDS or key.endswith("Exception")
                found += _strings(child, counts=counts or is_error)
    return found

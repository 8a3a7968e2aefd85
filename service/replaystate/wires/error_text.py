"""Finds a provider's own words in an error body."""

import re

from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import Json, parse, parse_nested

_READ_LIMIT = 1 << 20  # Gateways put the cause first, and an echo of the request after it.
_ECHOES = frozenset({"input", "messages", "contents", "request", "failed_generation"})
_ECHO_IN_TEXT = re.compile(
    r""", (?:value: |input_value=).*?(?=; Extra inputs|$)|\{\\{0,7}["']role\\{0,7}["']:.*""",
    re.MULTILINE,
)
_ERROR_FIELDS = ("error", "stop_details", "incomplete_details")


def error_text(body: bytes, *, succeeded: bool) -> str:
    """What the provider said, apart from what it echoed and from what the model wrote."""
    try:
        error = parse(body, "error_body")
    except BadInput:
        return _ECHO_IN_TEXT.sub("", body[:_READ_LIMIT].decode(errors="replace"))
    return "\n".join(_strings(error, counts=not succeeded))[:_READ_LIMIT]


def _strings(value: Json, *, counts: bool, unwraps: int = 2) -> list[str]:
    if type(value) is str and counts and unwraps and value.startswith(("{", "[")):
        # A gateway's copy of the provider's error.
        return _strings(parse_nested(value), counts=True, unwraps=unwraps - 1)
    if type(value) is str:
        return [_ECHO_IN_TEXT.sub("", value)] if counts else []
    found = []
    if type(value) is list:
        for entry in value:
            found += _strings(entry, counts=counts, unwraps=unwraps)
    elif type(value) is dict:
        counts = counts or value.get("type") == "error"
        for key, child in value.items():
            if key not in _ECHOES:
                is_error = key in _ERROR_FIELDS or key.endswith("Exception")
                found += _strings(child, counts=counts or is_error, unwraps=unwraps)
    return found

"""Recognises a provider's rejection of reasoning state. `rejections.toml` has the wordings."""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec

from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import Json, parse

_READ_LIMIT = 1 << 20  # Gateways put the cause first, and an echo of the request after it.
_NEVER_ABOUT_STATE = frozenset({401, 402, 403, 407, 408, 429})
_ECHOES = frozenset({"input", "messages", "contents", "request", "failed_generation"})
_ERROR_FIELDS = ("error", "stop_details", "incomplete_details")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_QUOTING = re.compile(r"[`'\"\\\u2018\u2019]|&#39;|&#x27;|&quot;")

Phrase = Annotated[str, msgspec.Meta(min_length=4)]


class Rejection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[a-z_]{1,40}$")]  # A metric's label.
    phrases: tuple[Phrase | Annotated[tuple[Phrase, ...], msgspec.Meta(min_length=1)], ...]
    advice: str = ""
    quarantines: bool = False
    repairs: tuple[str, ...] = ()

    def fits(self, text: str) -> bool:
        groups = ((entry,) if isinstance(entry, str) else entry for entry in self.phrases)
        return any(all(_plain(phrase) in text for phrase in group) for group in groups)


def classify(known: Iterable[Rejection], http_status: int, body: bytes) -> Rejection | None:
    if http_status in _NEVER_ABOUT_STATE:
        return None
    text = _plain(_error_text(body, succeeded=200 <= http_status < 300))
    return next((rejection for rejection in known if rejection.fits(text)), None)


def _plain(text: str) -> str:
    """Without the case, quotes and escapes that gateways change as they wrap an error."""
    return _QUOTING.sub("", _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)).lower()


def _error_text(body: bytes, *, succeeded: bool) -> str:
    """What the provider said, apart from what it echoed and from what the model wrote."""
    try:
        error = parse(body, "error_body")
    except BadInput:
        return body[:_READ_LIMIT].decode(errors="replace")
    return "\n".join(_strings(error, counts=not succeeded))[:_READ_LIMIT]


def _strings(value: Json, *, counts: bool) -> list[str]:
    if type(value) is str:
        return [value] if counts else []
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

"""Recognises a provider's rejection of reasoning state. `rejections.toml` has the wordings."""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec

from replaystate.wires.error_text import error_text, names_state

_NEVER_ABOUT_STATE = frozenset({401, 402, 403, 407, 408, 429})
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_QUOTING = re.compile(r"[`'\"\\\u2018\u2019]|&#39;|&#x27;|&quot;")

Phrase = Annotated[str, msgspec.Meta(min_length=4)]


class Rejection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[a-z_]{1,40}$")]  # A metric's label.
    phrases: tuple[Phrase | Annotated[tuple[Phrase, ...], msgspec.Meta(min_length=1)], ...]
    naming: tuple[Phrase, ...] = ()  # If set, the error must hold one of these as well.
    advice: str = ""
    quarantines: bool = False
    repairs: tuple[str, ...] = ()

    def fits(self, text: str) -> bool:
        if self.naming and not any(_plain(name) in text for name in self.naming):
            return False
        groups = ((entry,) if isinstance(entry, str) else entry for entry in self.phrases)
        return any(all(_plain(phrase) in text for phrase in group) for group in groups)


def classify(known: Iterable[Rejection], http_status: int, body: bytes) -> Rejection | None:
    if http_status in _NEVER_ABOUT_STATE:
        return None
    text = _plain(error_text(body, succeeded=200 <= http_status < 300))
    # Gateways relay rejections as their own faults. Those of TLS also "could not be verified".
    if http_status >= 500 and not names_state(text):
        return None
    return next((rejection for rejection in known if rejection.fits(text)), None)


def _plain(text: str) -> str:
    """Without the case, quotes and escapes that gateways change as they wrap an error."""
    return _QUOTING.sub("", _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)).lower()

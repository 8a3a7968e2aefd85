"""Recognises a provider's rejection of reasoning state. `rejections.toml` has the wordings."""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec

from replaystate.wires.error_text import error_text

_NEVER_ABOUT_STATE = frozenset({401, 402, 403, 407, 408, 429})
_NEAR = 80  # Characters. Further off, a name is more likely part of an echo of the request.
_INDEX = re.compile(r"\.\d+(?=\.)")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_QUOTING = re.compile(r"[`'\"\\\u2018\u2019]|&#39;|&#x27;|&quot;")

Phrase = Annotated[str, msgspec.Meta(min_length=4)]


class Rejection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^[a-z_]{1,40}$")]  # A metric's label.
    phrases: tuple[Phrase | Annotated[tuple[Phrase, ...], msgspec.Meta(min_length=1)], ...]
    naming: tuple[Phrase, ...] = ()  # If set, one of these must stand beside the phrase.
    max_status: int = 599
    advice: str = ""
    quarantines: bool = False
    repairs: tuple[str, ...] = ()

    def fits(self, text: str) -> bool:
        groups = ((entry,) if isinstance(entry, str) else entry for entry in self.phrases)
        held = [group for group in groups if all(_plain(phrase) in text for phrase in group)]
        return any(self._names(_plain(group[0]), text) for group in held)

    def _names(self, phrase: str, text: str) -> bool:
        if not self.naming:
            return True
        name = "(?:{})(?!\\w)".format("|".join(re.escape(_plain(each)) for each in self.naming))
        places = re.finditer(re.escape(phrase), text)
        near = (text[max(at.start() - _NEAR, 0) : at.end() + _NEAR] for at in places)
        return any(re.search(name, each) for each in near)


def classify(known: Iterable[Rejection], http_status: int, body: bytes) -> Rejection | None:
    if http_status in _NEVER_ABOUT_STATE:
        return None
    text = _plain(error_text(body, succeeded=200 <= http_status < 300))
    fitting = (each for each in known if http_status <= each.max_status and each.fits(text))
    return next(fitting, None)


def _plain(text: str) -> str:
    """Without the case, quotes and escapes that gateways change, and with one form of index."""
    unescaped = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)
    return _INDEX.sub("[]", _QUOTING.sub("", unescaped)).lower()

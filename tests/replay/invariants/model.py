"""A conversation as the client and the providers know it, on no wire in particular."""

from dataclasses import dataclass, field

from tests.replay.invariants.exact import spell


@dataclass(frozen=True)
class Call:
    id: str  # Empty if the provider issued none.
    name: str
    arguments: dict


@dataclass(frozen=True)
class Novel:
    """An item or block of a type that no wire knows."""

    value: object


@dataclass(frozen=True)
class Piece:
    """State: a "block" before part `at`, fields on that "part" or on the "message", or the end
    of that part's call "id"."""

    place: str
    value: object
    at: int = 0


@dataclass(eq=False)
class Turn:
    """One answer. Its parts are strings, `Call`s and `Novel`s."""

    number: int
    provider: object
    parts: list
    pieces: list = field(default_factory=list)
    reasoning: list = field(default_factory=list)  # The readable texts in its pieces.
    blobs: list = field(default_factory=list)  # The opaque values in its pieces.
    step: object = None  # The request that it answers.
    has_receipt: bool = True


@dataclass(frozen=True)
class Style:
    """How a client writes an answer back. None of this changes its meaning."""

    inline: bool = False
    folded: bool = False  # Readable reasoning in `<think>` tags, where state is not inline.
    item_ids: bool = True
    strings: bool = False
    merged: bool = False
    padded: bool = False  # With an empty assistant message before it.
    respelled: bool = False  # Arguments, and Gemini's keys and signatures.
    invents_ids: bool = False
    split: str = ""  # One message for each of its "parts", or for each call with its "results".


@dataclass(frozen=True, eq=False)
class User:
    text: str
    extra: dict = field(default_factory=dict)  # Unknown fields.
    novel: Novel | None = None


@dataclass(frozen=True, eq=False)
class Said:
    """An assistant turn in a history, with the results of its calls."""

    turn: Turn | None  # None if the client wrote it.
    parts: list
    results: list = field(default_factory=list)
    style: Style = field(default_factory=Style)
    extra: dict = field(default_factory=dict)


def calls_in(parts):
    return [part for part in parts if isinstance(part, Call)]


def looks(parts):
    """Text and calls in order, without ids."""
    seen = [""]
    for part in parts:
        if isinstance(part, Call):
            seen += [(part.name, spell(part.arguments, sort=True)), ""]
        elif isinstance(part, str):
            seen[-1] += part
    return tuple(seen)


def fits(said, turn):
    """The carrier is unchanged."""
    pairs = zip(calls_in(said.parts), calls_in(turn.parts), strict=False)
    return looks(said.parts) == looks(turn.parts) and all(
        issued.id in ("", given.id) or not given.id for given, issued in pairs
    )

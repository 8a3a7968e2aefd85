"""What a stand-in answers: a scripted reply, or what a model would do."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from replaystate.standins.conversation import Conversation, Json, ProviderError


@dataclass(frozen=True)
class Call:
    """A tool call for a stand-in to make."""

    name: str
    arguments: Json = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Reply:
    """How to answer one acceptable request. Whatever is left out is done as usual."""

    text: str | None = None
    """The answer's text. Without `calls`, the model then calls nothing."""
    calls: Sequence[Call] | None = None
    """The calls to make, in parallel. Empty for an answer in text."""
    reasoning: str | None = None
    """The readable reasoning. By default it is unique."""
    thinks: bool = True
    """False for an answer without state. Gemini signs its answers regardless."""
    redacted: bool = False
    """Claude returns a redacted block."""
    ciphertext: bool = True
    """False makes OpenAI return a summary alone."""
    error: ProviderError | None = None
    """Fail with this: as the HTTP status, or inside the stream if `cut_after` is set too."""
    cut_after: int | None = None
    """Hang up after this many events, and always before the closing ones."""
    pause: threading.Event | None = None
    """Hold back the stream's closing events, or a whole answer, until this is set."""


def choose_calls(reply: Reply, usual: Sequence[Call]) -> Sequence[Call]:
    if reply.calls is not None:
        return reply.calls
    return usual if reply.text is None else ()


def usual_calls(conversation: Conversation) -> Sequence[Call]:
    """The model calls the first tool, and then answers in text unless it must call another."""
    if not (conversation.tools and conversation.turns):
        return ()
    has_result = bool(conversation.turns[-1].results)
    if has_result and not conversation.must_call:
        return ()
    name, schema = list(conversation.tools.items())[-1 if has_result else 0]
    return [Call(name, _example_object(schema))]


def _example_object(schema: Json) -> Json:
    return {name: _example(member) for name, member in schema.get("properties", {}).items()}


def _example(schema: Json | bool) -> object:
    if isinstance(schema, bool):
        return "Paris"
    if schema.get("enum"):
        return schema["enum"][0]
    examples = {
        "integer": 1,
        "number": 1,
        "boolean": True,
        "array": [],
        "object": _example_object(schema),
    }
    return examples.get(str(schema.get("type")).lower(), "Paris")

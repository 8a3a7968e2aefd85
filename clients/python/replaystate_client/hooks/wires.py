"""All that a hook knows of the wires: their paths, and how their streams end."""

import enum
import json
import re
from urllib.parse import unquote, urlsplit

from ..v1 import replaystate_pb2 as pb
from .events import warn_uncovered

DONE = b"[DONE]"

_INVOKE_MODEL = r"/model/.+/invoke(-with-response-stream)?"
_PATHS = {
    pb.WIRE_OPENAI_RESPONSES: r"/responses(/compact)?",
    pb.WIRE_OPENAI_CHAT: r"/chat/completions",
    pb.WIRE_ANTHROPIC_MESSAGES: (
        r"/v1/messages|/publishers/anthropic/models/(?!count-tokens:)[^/]+:(raw|streamRaw)Predict"
        f"|{_INVOKE_MODEL}"
    ),
    pb.WIRE_GEMINI: r":(generate|streamGenerate)Content",
    pb.WIRE_BEDROCK_CONVERSE: r"/model/.+/converse(-stream)?",
}
_PATTERNS = {wire: re.compile(f"({path})/?$") for wire, path in _PATHS.items()}


def target_of(url: str, account: str) -> pb.Target | None:
    """The target of a POST, if its path is that of a model call on a known wire."""
    path = unquote(urlsplit(url).path)
    for wire, pattern in _PATTERNS.items():
        if pattern.search(path):
            return pb.Target(wire=wire, url=public_url(url), account=account)
    return None


def is_on_wire(target: pb.Target, body: bytes) -> bool:
    """InvokeModel takes each vendor's own format, for embeddings and images too."""
    if not re.search(f"{_INVOKE_MODEL}/?$", target.url):
        return True
    if not re.search(rb'"messages"\s*:', body):
        return False
    if re.search(rb'"anthropic_version"\s*:', body):
        return True
    warn_uncovered("Outside Claude's format, Bedrock's InvokeModel", "Converse")
    return False


def public_url(url: str) -> str:
    """Leaves out the query and the userinfo, which can hold a key."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


class Signal(enum.Enum):
    NONE = enum.auto()
    # The answer is whole unless more follows; some applications stop reading here.
    FINISHING = enum.auto()
    TERMINAL = enum.auto()
    ERROR = enum.auto()


def signal_of(event: bytes) -> Signal:
    """What an event says of its stream. The wires' shapes do not overlap."""
    if event == DONE:
        return Signal.TERMINAL
    try:
        payload = json.loads(event)
    except (ValueError, RecursionError):
        return Signal.NONE
    if not isinstance(payload, dict):
        return Signal.NONE
    kind = payload.get("type")
    is_exception = len(payload) == 1 and next(iter(payload)).endswith("Exception")
    if kind in ("error", "response.failed") or payload.get("error") or is_exception:
        return Signal.ERROR
    if (
        kind in ("response.completed", "response.incomplete", "message_stop")
        or "messageStop" in payload
        or _any_has(payload.get("candidates"), "finishReason")
    ):
        return Signal.TERMINAL
    return Signal.FINISHING if _any_has(payload.get("choices"), "finish_reason") else Signal.NONE


def _any_has(items: object, key: str) -> bool:
    return isinstance(items, list) and any(isinstance(i, dict) and i.get(key) for i in items)

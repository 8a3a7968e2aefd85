"""Turns one request into one HTTP answer, and records both."""

import json
import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from replaystate.standins.anthropic import Anthropic
from replaystate.standins.audit import Audit, Fate, Finding
from replaystate.standins.bedrock import Bedrock
from replaystate.standins.chat import DeepSeekChat
from replaystate.standins.conversation import Json, ProviderError, Request, ToolCall, canonical
from replaystate.standins.gemini import Gemini
from replaystate.standins.invoke import InvokeModel
from replaystate.standins.ledger import Answer, Ledger
from replaystate.standins.openai import OpenAI
from replaystate.standins.provider import Provider
from replaystate.standins.responses import DeepSeekResponses
from replaystate.standins.script import Reply, choose_calls

_ROUTES: dict[str, type[Provider]] = {
    r"/responses(/compact)?$": OpenAI,
    r"/chat/completions$": DeepSeekChat,
    r"/messages$": Anthropic,
    r":(generateContent|streamGenerateContent)$": Gemini,
    r"/model/.+/converse(-stream)?$": Bedrock,
    r"/model/.+/invoke(-with-response-stream)?$": InvokeModel,
}


@dataclass
class Exchange:
    """One request that a stand-in received, and what came of it."""

    path: str
    """Without the query."""
    headers: dict[str, str]
    """Names are in lower case."""
    raw: bytes
    body: Json = field(default_factory=dict)
    account: str = ""
    status: int = 200
    rejection: ProviderError | None = None
    """Why the provider's rules refused the request. A scripted error is no rejection."""
    findings: list[Finding] = field(default_factory=list)
    answer: Answer | None = None
    sent: bytes = b""
    """The body of the HTTP answer."""

    @property
    def fates(self) -> list[Fate]:
        return [finding.fate for finding in self.findings]


@dataclass
class Delivery:
    """An HTTP answer's headers and body: `chunks`, a wait for `pause`, and `closing`."""

    headers: dict[str, str]
    chunks: list[bytes]
    closing: list[bytes]
    streamed: bool = False
    cut: bool = False
    pause: threading.Event | None = None


class Desk:
    """What a stand-in knows and does, apart from sockets. Not safe for threads."""

    def __init__(self, seed: int | None, rejects_in_stream: bool) -> None:
        self.replies: deque[Reply] = deque()
        self._ledger = Ledger(seed)
        self._rejects_in_stream = rejects_in_stream

    def handle(self, exchange: Exchange, method: str) -> Delivery:
        kind: type[Provider] = OpenAI
        provider = None
        try:
            kind = _route(method, exchange.path)
            exchange.account = _account(exchange.headers)
            with _refusing_malformed():
                provider = self._read(kind, exchange)
            return self._answer(provider, _audit(provider, exchange), exchange)
        except ProviderError as error:
            exchange.rejection = error
            exchange.findings = [f for f in exchange.findings if f.fate is Fate.REJECTED]
            if provider and provider.conversation.streamed and self._rejects_in_stream:
                return _stream(provider, [provider.error_event(error)], [])
            return _failure(kind, error, exchange)

    def _read(self, kind: type[Provider], exchange: Exchange) -> Provider:
        exchange.body = json.loads(exchange.raw)
        if kind is OpenAI and exchange.body["model"].startswith("deepseek-"):
            kind = DeepSeekResponses
        request = Request(exchange.path, exchange.headers, exchange.account, exchange.body)
        return kind(request, self._ledger)

    def _answer(self, provider: Provider, audit: Audit, exchange: Exchange) -> Delivery:
        if isinstance(provider, OpenAI) and exchange.path.endswith("/compact"):
            return _whole(provider.compact())
        reply = self.replies.popleft() if self.replies else Reply()
        streamed = provider.conversation.streamed
        if reply.error and (reply.cut_after is None or not streamed):
            return _failure(type(provider), reply.error, exchange)
        exchange.answer = answer = self._compose(provider, audit, reply)
        ignored = {f.path: f.reason for f in audit.findings if f.fate is Fate.IGNORED}
        response = provider.respond(answer, reply, ignored)
        if not streamed:
            delivery = _whole(response)
        else:
            events, closing = provider.stream(response)
            if reply.cut_after is not None:
                events = events[: reply.cut_after]
                closing = [provider.error_event(reply.error)] if reply.error else []
            delivery = _stream(provider, events, closing)
            if reply.cut_after is None and provider.end_of_stream:
                delivery.closing.append(provider.end_of_stream)
        delivery.cut = reply.cut_after is not None and not reply.error
        delivery.pause = reply.pause
        return delivery

    def _compose(self, provider: Provider, audit: Audit, reply: Reply) -> Answer:
        conversation, prefix = provider.conversation, provider.call_id_prefix
        answer_id = self._ledger.new_id()
        calls = tuple(
            ToolCall(
                prefix + self._ledger.new_id() if prefix else "", c.name, canonical(c.arguments)
            )
            for c in choose_calls(reply, provider.usual_calls)
        )
        usual_text = "" if calls else f"Here is answer {answer_id[:10]}."
        thought = reply.reasoning or f"Thinking through step {answer_id[-10:]}."
        reasoning, token = provider.mint(reply, thought)
        answer = Answer(
            id=answer_id,
            wire=provider.wire,
            account=provider.request.account,
            model=conversation.model,
            text=usual_text if reply.text is None else reply.text,
            calls=calls,
            reasoning=reasoning,
            token=token,
            place=audit.place(),
        )
        self._ledger.add(answer, audit.cue)
        return answer


@contextmanager
def _refusing_malformed() -> Iterator[None]:
    """Only for reading a request. Any later error is the stand-in's own, and no rejection."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ProviderError(f"The request is malformed: {type(error).__name__}: {error}") from error


def _audit(provider: Provider, exchange: Exchange) -> Audit:
    """Raises if the provider's rules refuse the request."""
    audit = Audit(provider)
    exchange.findings = audit.findings
    if audit.error:
        raise audit.error
    provider.check()
    return audit


def _route(method: str, path: str) -> type[Provider]:
    for pattern, kind in _ROUTES.items():
        if method == "POST" and re.search(pattern, path):
            return kind
    raise ProviderError(f"Invalid URL ({method} {path})", 404)


def _account(headers: dict[str, str]) -> str:
    signed = re.search(r"(?:Bearer |Credential=)([^/\s]+)", headers.get("authorization", ""))
    account = headers.get("x-api-key") or headers.get("x-goog-api-key") or (signed and signed[1])
    if not account:
        raise ProviderError("The request has no credential.", 401)
    return account


def _whole(body: Json) -> Delivery:
    return Delivery({"Content-Type": "application/json"}, [], [json.dumps(body).encode()])


def _failure(kind: type[Provider], error: ProviderError, exchange: Exchange) -> Delivery:
    exchange.status = error.status
    delivery = _whole(kind.error_body(error))
    delivery.headers |= kind.error_headers(error)
    return delivery


def _stream(provider: Provider, events: list[Json], closing: list[Json]) -> Delivery:
    return Delivery(
        {"Content-Type": provider.stream_type},
        [provider.frame(event) for event in events],
        [provider.frame(event) for event in closing],
        streamed=True,
    )

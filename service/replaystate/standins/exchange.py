"""Answers one request as the provider would, and records what happened."""

import json
import re
from collections import deque
from dataclasses import dataclass, field

from replaystate.standins.anthropic import Anthropic
from replaystate.standins.audit import Audit, Fate, Finding
from replaystate.standins.bedrock import Bedrock
from replaystate.standins.chat import DeepSeekChat
from replaystate.standins.conversation import Json, ProviderError, Request, ToolCall, canonical
from replaystate.standins.deepseek_responses import DeepSeekResponses
from replaystate.standins.gemini import Gemini
from replaystate.standins.ledger import Answer, Ledger
from replaystate.standins.openai import OpenAIResponses
from replaystate.standins.provider import Provider
from replaystate.standins.script import Reply, choose_calls

_ROUTES: list[tuple[str, type[Provider]]] = [
    (r"/responses(/compact)?$", OpenAIResponses),
    (r"/chat/completions$", DeepSeekChat),
    (r"/messages$", Anthropic),
    (r":(streamG|g)enerateContent$", Gemini),
    (r"/model/.+/converse(-stream)?$", Bedrock),
]


@dataclass
class Exchange:
    """One request, and what the stand-in made of it."""

    request: Request
    status: int = 200
    error: ProviderError | None = None
    findings: list[Finding] = field(default_factory=list)
    answer: Answer | None = None
    response: Json | None = None  # The whole answer, also if it was streamed.

    def count(self, fate: Fate) -> int:
        return sum(finding.fate is fate for finding in self.findings)


@dataclass
class Transmission:
    """What goes back over HTTP. A reply's pause falls between `chunks` and `closing`."""

    status: int
    headers: dict[str, str]
    chunks: list[bytes]
    closing: list[bytes] = field(default_factory=list)
    reply: Reply = field(default_factory=Reply)
    hangs_up: bool = False

    @classmethod
    def of_json(cls, status: int, body: Json, headers: dict[str, str]) -> "Transmission":
        data = json.dumps(body).encode()
        described = {"Content-Type": "application/json", "Content-Length": str(len(data))}
        return cls(status, headers | described, [], [data])


def transact(exchange: Exchange, ledger: Ledger, script: deque[Reply]) -> Transmission:
    request = exchange.request
    kind = next((kind for path, kind in _ROUTES if re.search(path, request.path)), None)
    if kind is OpenAIResponses and str(request.body.get("model")).startswith("deepseek-"):
        kind = DeepSeekResponses
    try:
        if kind is None:
            raise ProviderError("Unknown path.", 404)
        provider = _read(kind, request, ledger)
        audit = Audit(provider)
        exchange.findings = audit.findings
        if audit.error:
            raise audit.error
        provider.check()
        if isinstance(provider, OpenAIResponses) and request.path.endswith("/compact"):
            exchange.response = provider.compact()
            return Transmission.of_json(200, exchange.response, {})
        reply = script.popleft() if script else Reply()
        if reply.error and (reply.cut_after is None or not provider.conversation.streamed):
            raise reply.error
    except ProviderError as error:
        exchange.status, exchange.error = error.status, error
        shape = kind or DeepSeekChat
        return Transmission.of_json(
            error.status, shape.error_body(error), shape.error_headers(error)
        )
    exchange.answer = _answer(provider, reply, audit)
    ignored = {found.path: found.reason for found in audit.findings if found.fate is Fate.IGNORED}
    exchange.response = provider.respond(exchange.answer, reply, ignored)
    sent = _transmission(provider, reply, exchange.response)
    sent.reply = reply
    return sent


def _read(kind: type[Provider], request: Request, ledger: Ledger) -> Provider:
    if not request.account:
        raise ProviderError("No credential was given.", 401)
    try:
        return kind(request, ledger)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise ProviderError(f"The request is malformed: {error!r}") from None


def _answer(provider: Provider, reply: Reply, audit: Audit) -> Answer:
    ledger, conversation, prefix = provider.ledger, provider.conversation, provider.call_id_prefix
    answer_id = ledger.new_id()
    calls = tuple(
        ToolCall(prefix + ledger.new_id() if prefix else "", call.name, canonical(call.arguments))
        for call in choose_calls(reply, conversation)
    )
    text = reply.text if reply.text is not None else "" if calls else f"Answer {answer_id[:8]}."
    thought = f"Thought {answer_id[8:]}." if reply.reasoning is None else reply.reasoning
    reasoning, token = provider.mint(reply, thought)
    account, model = provider.request.account, conversation.model
    answer = Answer(
        answer_id, provider.wire, account, model, text, calls, reasoning, token, audit.place()
    )
    ledger.add(answer, next(reversed(conversation.turns[-1].blocks), None))
    return answer


def _transmission(provider: Provider, reply: Reply, response: Json) -> Transmission:
    if not provider.conversation.streamed:
        return Transmission.of_json(200, response, {})
    events, closing = provider.stream(response)
    headers = {"Content-Type": provider.stream_type}
    chunks = [provider.frame(event) for event in events[: reply.cut_after]]
    if reply.cut_after is None:
        return Transmission(
            200, headers, chunks, [*map(provider.frame, closing), provider.end_of_stream]
        )
    if reply.error:
        return Transmission(
            200, headers, chunks, [provider.frame(provider.error_event(reply.error))]
        )
    return Transmission(200, headers, chunks, hangs_up=True)

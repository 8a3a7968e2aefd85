"""Targets, and the state that each issues. Issuers and scopes are spelled out, not computed."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, replace

from tests.replay.invariants.exact import STRINGS, Literal, awkward
from tests.replay.invariants.model import Call, Piece


class Mint:
    """Makes one turn's state. Every text and blob is unique, and so can be traced."""

    def __init__(self, rng, turn):
        self.rng, self.turn = rng, turn
        public = [at for at, part in enumerate(turn.parts) if isinstance(part, str | Call)]
        calls = [at for at in public if isinstance(turn.parts[at], Call)]
        self.first_call = calls[0] if calls else None
        self.last = public[-1] if public else 0
        self.places = [0, self.last] if self.last and rng.random() < 0.4 else [0]

    def text(self):
        label = f"{self.turn.number}.{len(self.turn.reasoning)}"
        self.turn.reasoning.append(f"why{label} {self.rng.choice(STRINGS)} so;")
        return self.turn.reasoning[-1]

    def blob(self):
        self.turn.blobs.append(base64.b64encode(b"\xfb\xff\xbf" + self.rng.randbytes(27)).decode())
        return self.turn.blobs[-1]

    def sometimes(self, make, otherwise):
        return make() if self.rng.random() < 0.7 else otherwise

    def unknown_field(self):
        return {"novel": awkward(self.rng)} if self.rng.random() < 0.3 else {}


def reasoning_items(mint):
    def item(at):
        summary = mint.sometimes(lambda: [{"type": "summary_text", "text": mint.text()}], [])
        named = {"type": "reasoning", "id": f"rs_{mint.turn.number:024}_{at}", "summary": summary}
        return named | {"encrypted_content": mint.blob()} | mint.unknown_field()

    return [Piece("block", item(at), at) for at in mint.places]


def plain_reasoning_item(mint):
    content = [{"type": "reasoning_text", "text": mint.text()}]
    return [Piece("block", {"type": "reasoning", "summary": [], "content": content})]


def _thinking(mint):
    if mint.rng.random() < 0.2:
        return {"type": "redacted_thinking", "data": mint.blob()}
    return {"type": "thinking", "thinking": mint.sometimes(mint.text, ""), "signature": mint.blob()}


def thinking_blocks(mint):
    return [Piece("block", _thinking(mint) | mint.unknown_field(), at) for at in mint.places]


def thought_signature(mint):
    thought = mint.sometimes(lambda: [Piece("block", {"text": mint.text(), "thought": True})], [])
    signed = mint.last if mint.first_call is None else mint.first_call
    return [*thought, Piece("part", {"thoughtSignature": mint.blob()}, signed)]


def signed_reasoning_content(mint):
    def block():
        signed = {"text": mint.text(), "signature": mint.blob()}
        return {"reasoningContent": {"reasoningText": signed}}

    return [Piece("block", block(), at) for at in mint.places]


def unsigned_reasoning_content(mint):
    return [Piece("block", {"reasoningContent": {"reasoningText": {"text": mint.text()}}})]


def redacted_content(mint):
    return [Piece("block", {"reasoningContent": {"redactedContent": mint.blob()}})]


def plain_field(name):
    return lambda mint: [Piece("message", {name: mint.text()})]


def reasoning_details(mint):
    signed = {"type": "reasoning.text", "text": mint.text(), "signature": mint.blob()}
    encrypted = {"type": "reasoning.encrypted", "data": mint.blob()}
    details = [
        detail
        | {"format": "anthropic-claude-v1", "index": Literal(str(index))}
        | mint.unknown_field()
        for index, detail in enumerate([signed, encrypted])
    ]
    return [Piece("message", {"reasoning_details": details})]


def encrypted_summary(mint):
    return [Piece("message", {"reasoning_content": mint.text(), "encrypted_content": mint.blob()})]


def thinking_chunk(mint):
    chunk = {"type": "thinking", "thinking": [{"type": "text", "text": mint.text()}]}
    return [Piece("block", chunk)]


def litellm_thinking(mint):
    return [Piece("message", {"thinking_blocks": [_thinking(mint)]})]


def extra_content(mint):
    if mint.first_call is None:
        return []
    fields = {"extra_content": {"google": {"thought_signature": mint.blob()}}}
    return [Piece("part", fields, mint.first_call)]


def signature_in_id(mint):
    if mint.first_call is None:
        return []
    blob = mint.blob()
    return [
        Piece("message", {"provider_specific_fields": {"thought_signatures": [blob]}}),
        Piece("part", {"provider_specific_fields": {"thought_signature": blob}}, mint.first_call),
        Piece("id", f"__thought__{blob}", mint.first_call),
    ]


@dataclass(frozen=True)
class Provider:
    wire: str
    url: str
    model: str
    issue: Callable
    family: str = ""  # The models that share its state, if it has any.
    binds: bool = False
    account: str = "main"

    @property
    def issuer(self):
        return self.url, self.account

    @property
    def scope(self):
        return self.wire, self.family or self.model

    @property
    def rejection(self):
        """What it says of state that it cannot read."""
        if "gemini" in self.model:
            return "Corrupted thought signature."
        if self.family == "claude":
            return "messages.1.content.0: Invalid `signature` in `thinking` block"
        return "The encrypted content could not be verified."


OPENAI = "https://api.openai.com/v1"
AZURE = "https://example.openai.azure.com/openai/v1"
DEEPSEEK = "https://api.deepseek.com"
ANTHROPIC = "https://api.anthropic.com"
STUDIO = "https://generativelanguage.googleapis.com"
VERTEX = "https://us-central1-aiplatform.googleapis.com"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
QWEN = "https://dashscope.aliyuncs.com/compatible-mode/v1"
OPENROUTER = "https://openrouter.ai/api/v1"
GATEWAY = "https://gateway.example/v1"

_OF_ONE_ACCOUNT = [
    Provider("openai_responses", OPENAI, "gpt-5.5", reasoning_items),
    Provider("openai_responses", OPENAI, "gpt-5.6", reasoning_items),
    Provider("openai_responses", AZURE, "gpt-5.5", reasoning_items),
    Provider("openai_responses", DEEPSEEK, "deepseek-v4-pro", plain_reasoning_item),
    Provider("openai_chat", DEEPSEEK, "deepseek-v4-pro", plain_field("reasoning_content")),
    Provider("openai_chat", "https://api.groq.com/openai/v1", "gpt-oss", plain_field("reasoning")),
    Provider("openai_chat", OPENROUTER, "anthropic/claude-opus-4.8", reasoning_details, "claude"),
    Provider("openai_chat", QWEN, "qwen4-max", encrypted_summary),
    Provider("openai_chat", "https://api.mistral.ai/v1", "magistral-medium", thinking_chunk),
    Provider("openai_chat", STUDIO, "gemini-3-pro", extra_content),
    Provider("openai_chat", GATEWAY, "gemini-3-pro", signature_in_id),
    Provider("openai_chat", GATEWAY, "claude-opus-4-8", litellm_thinking, "claude"),
    Provider("anthropic_messages", ANTHROPIC, "claude-opus-4-8", thinking_blocks, "claude"),
    Provider("anthropic_messages", ANTHROPIC, "claude-opus-5-6", thinking_blocks, "claude", True),
    Provider("anthropic_messages", GATEWAY, "local-1", thinking_blocks),
    Provider("anthropic_messages", GATEWAY, "local-2", thinking_blocks),
    Provider("gemini", STUDIO, "gemini-3-pro", thought_signature),
    Provider("gemini", STUDIO, "gemini-3-flash", thought_signature),
    Provider("gemini", VERTEX, "gemini-3-pro", thought_signature),
    Provider(
        "bedrock_converse", BEDROCK, "anthropic.claude-opus-4-8", signed_reasoning_content, "claude"
    ),
    Provider(
        "bedrock_converse",
        BEDROCK,
        "anthropic.claude-opus-5-6",
        signed_reasoning_content,
        "claude",
        binds=True,
    ),
    Provider("bedrock_converse", BEDROCK, "openai.gpt-5.6", redacted_content),
    Provider("bedrock_converse", BEDROCK, "openai.gpt-oss-120b", unsigned_reasoning_content),
]
PROVIDERS = [replace(p, account=account) for p in _OF_ONE_ACCOUNT for account in ("main", "other")]
WIRES = list(dict.fromkeys(provider.wire for provider in PROVIDERS))


def on_wire(wire):
    return [provider for provider in PROVIDERS if provider.wire == wire]

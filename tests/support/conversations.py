"""Write a conversation once, and get its requests, answers and streams on any wire.

    first = answer(1, "Let me look.", call(1))
    CLAUDE.response(first)                                   # a whole answer
    CLAUDE.events(first)                                     # the same, streamed
    CLAUDE.request("Weather?", first.bare, result(call(1)))  # the history, without state

In a history, a string is a user message, and a dict is an item that is sent as it is.
"""

import base64
import json
from dataclasses import dataclass, field, replace
from itertools import groupby

from replaystate.v1 import replaystate_pb2 as pb

SENTINEL = "skip_thought_signature_validator"


@dataclass(frozen=True)
class Call:
    id: str | None
    name: str = "look_up"
    arguments: dict = field(default_factory=dict)

    but = replace


@dataclass(frozen=True)
class Result:
    call: Call
    text: str


@dataclass(frozen=True)
class Answer:
    """`thought` is readable state and `blob` opaque state. Item ids end in `number`."""

    number: int | None
    text: str
    calls: tuple[Call, ...]
    thought: str | None
    blob: str | None

    but = replace

    @property
    def bare(self):
        """As Capture returns it: without state."""
        return self.but(thought=None, blob=None)

    @property
    def plain(self):
        """As most frameworks keep it: without state or item ids."""
        return self.bare.but(number=None)


def blob(number):
    """Base64 with `+`, `/` and padding, so that every spelling of it differs."""
    return base64.b64encode(b"\xfb\xef\xff" + f"opaque state {number:06}.".encode() * 2).decode()


def answer(number, *content):
    """An answer with state of its own. `content` is a text and calls; the default is a text."""
    content = content or (f"Answer {number}.",)
    text = "".join(each for each in content if isinstance(each, str))
    calls = tuple(each for each in content if isinstance(each, Call))
    return Answer(number, text, calls, f"Private thought {number}.", blob(number))


def call(number):
    return Call(f"call_{number:04}Xq7TbW2mKp9ZrLd4Hs8V", "look_up", {"page": number})


def result(call, text="Found it."):
    return Result(call, text)


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def present(**fields):
    return {key: value for key, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Provider:
    """A target, and the shapes in which it speaks."""

    url: str
    model: str
    account: str = "main"

    but = replace
    history_key = "messages"
    has_blob = True
    has_thought = True

    def __str__(self):
        return f"{type(self).__name__}-{self.model}".replace("/", "-")

    @property
    def target(self):
        return pb.Target(wire=self.wire, url=self.url, model=self.model, account=self.account)

    def request(self, *history, **fields):
        return self.settings() | {self.history_key: self.items(*history)} | fields

    def items(self, *history):
        items = []
        for kind, run in groupby(history, type):
            if kind is Result:
                items += self.results(list(run))
            elif kind is Answer:
                items += [item for each in run for item in self.turn(each)]
            else:
                items += [self.user(each) if kind is str else each for each in run]
        return items

    def settings(self):
        return {"model": self.model}

    def user(self, text):
        return {"role": "user", "content": text}

    def turn(self, answer):
        return [self.message(answer)]


class Responses(Provider):
    wire = pb.WIRE_OPENAI_RESPONSES
    history_key = "input"

    def settings(self):
        return {"model": self.model, "store": False}

    def reasoning(self, answer):
        summary = [{"type": "summary_text", "text": answer.thought}] if answer.thought else []
        return present(
            type="reasoning",
            id=self.item_id("rs", answer),
            summary=summary,
            encrypted_content=answer.blob,
        )

    def item_id(self, prefix, answer, place=0):
        return None if answer.number is None else f"{prefix}_68a1f0c2{answer.number:012}{place:04}"

    def turn(self, answer):
        items = [self.reasoning(answer)] if answer != answer.bare else []
        if answer.text:
            content = [{"type": "output_text", "text": answer.text}]
            item_id = self.item_id("msg", answer)
            items.append(present(type="message", id=item_id, role="assistant", content=content))
        return items + [
            present(
                type="function_call",
                id=self.item_id("fc", answer, place),
                call_id=each.id,
                name=each.name,
                arguments=json.dumps(each.arguments),
            )
            for place, each in enumerate(answer.calls)
        ]

    def results(self, results):
        return [
            {"type": "function_call_output", "call_id": each.call.id, "output": each.text}
            for each in results
        ]

    def response(self, answer):
        return self.envelope(self.turn(answer))

    def envelope(self, output):
        head = {"id": "resp_1", "object": "response", "status": "completed"}
        return head | self.settings() | {"output": output}

    def events(self, answer):
        """Only `output_item.done` holds the ciphertext that can be replayed."""

        def with_other_blob(item, other):
            return item | {"encrypted_content": other} if "encrypted_content" in item else item

        started = self.envelope([]) | {"status": "in_progress"}
        events = [{"type": "response.created", "response": started}]
        for index, item in enumerate(self.turn(answer)):
            added = with_other_blob(item, blob(999_998))
            events += [
                {"type": "response.output_item.added", "output_index": index, "item": added},
                {"type": "response.output_item.done", "output_index": index, "item": item},
            ]
        output = [with_other_blob(item, blob(999_999)) for item in self.turn(answer)]
        return [*events, {"type": "response.completed", "response": self.envelope(output)}]


class PlaintextResponses(Responses):
    has_blob = False

    def reasoning(self, answer):
        content = [{"type": "reasoning_text", "text": answer.thought}]
        return present(type="reasoning", id=self.item_id("rs", answer), summary=[], content=content)


class Anthropic(Provider):
    wire = pb.WIRE_ANTHROPIC_MESSAGES

    def settings(self):
        return {"model": self.model, "max_tokens": 2048, "thinking": {"type": "adaptive"}}

    def message(self, answer):
        blocks = []
        if answer.thought is not None:
            blocks.append(present(type="thinking", thinking=answer.thought, signature=answer.blob))
        elif answer.blob:
            blocks.append({"type": "redacted_thinking", "data": answer.blob})
        if answer.text:
            blocks.append({"type": "text", "text": answer.text})
        for each in answer.calls:
            blocks.append(
                present(type="tool_use", id=each.id, name=each.name, input=each.arguments)
            )
        return {"role": "assistant", "content": blocks}

    def results(self, results):
        blocks = [
            {"type": "tool_result", "tool_use_id": each.call.id, "content": each.text}
            for each in results
        ]
        return [{"role": "user", "content": blocks}]

    def response(self, answer):
        stop_reason = "tool_use" if answer.calls else "end_turn"
        head = {"id": "msg_1", "type": "message", "model": self.model, "stop_reason": stop_reason}
        return head | self.message(answer)

    def events(self, answer):
        whole = self.response(answer)
        events = [
            {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
        ]
        for index, block in enumerate(whole["content"]):
            empty, deltas = self._fragments(block)
            events += [
                {"type": "content_block_start", "index": index, "content_block": block | empty},
                *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
                {"type": "content_block_stop", "index": index},
            ]
        stop = {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}}
        return [*events, stop, {"type": "message_stop"}]

    def _fragments(self, block):
        if block["type"] == "tool_use":
            pieces = halves(json.dumps(block["input"]))
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": p} for p in pieces]
        keys = [key for key in ("text", "thinking", "signature") if key in block]
        return dict.fromkeys(keys, ""), [
            {"type": f"{key}_delta", key: piece}
            for key in keys
            for piece in ([block[key]] if key == "signature" else halves(block[key]))
            if piece
        ]


class Gemini(Provider):
    wire = pb.WIRE_GEMINI
    history_key = "contents"

    def settings(self):
        return {}

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def message(self, answer):
        thoughts = [{"text": answer.thought, "thought": True}] if answer.thought else []
        texts = [{"text": answer.text}] if answer.text else []
        calls = [
            {"functionCall": present(id=each.id, name=each.name, args=each.arguments)}
            for each in answer.calls
        ]
        if answer.blob:
            (calls or texts or thoughts)[0]["thoughtSignature"] = answer.blob
        return {"role": "model", "parts": thoughts + texts + calls}

    def results(self, results):
        responses = [
            present(id=each.call.id, name=each.call.name, response={"output": each.text})
            for each in results
        ]
        return [{"role": "user", "parts": [{"functionResponse": each} for each in responses]}]

    def response(self, answer):
        return self.chunk(self.message(answer)["parts"], finishReason="STOP")

    def chunk(self, parts, **candidate):
        content = {"role": "model", "parts": parts}
        return {"candidates": [{"content": content, **candidate}], "modelVersion": self.model}

    def events(self, answer):
        """The signature of a text comes last, on an empty part."""
        parts, last = [], {"text": ""}
        for part in self.message(answer)["parts"]:
            if "text" in part:
                last |= present(thoughtSignature=part.pop("thoughtSignature", None))
                parts += [part | {"text": piece} for piece in halves(part["text"])]
            else:
                parts.append(part)
        return [*(self.chunk([part]) for part in parts), self.chunk([last], finishReason="STOP")]


class Converse(Provider):
    wire = pb.WIRE_BEDROCK_CONVERSE

    def settings(self):
        return {}

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def reasoning(self, answer):
        if answer.thought is None:
            return {"redactedContent": answer.blob}
        signature = answer.blob if self.has_blob else None
        return {"reasoningText": present(text=answer.thought, signature=signature)}

    def message(self, answer):
        blocks = [{"reasoningContent": self.reasoning(answer)}] if answer != answer.bare else []
        blocks += [{"text": answer.text}] if answer.text else []
        blocks += [
            {"toolUse": {"toolUseId": each.id, "name": each.name, "input": each.arguments}}
            for each in answer.calls
        ]
        return {"role": "assistant", "content": blocks}

    def results(self, results):
        blocks = [
            {"toolResult": {"toolUseId": each.call.id, "content": [{"text": each.text}]}}
            for each in results
        ]
        return [{"role": "user", "content": blocks}]

    def response(self, answer):
        stop_reason = "tool_use" if answer.calls else "end_turn"
        return {"output": {"message": self.message(answer)}, "stopReason": stop_reason}

    def events(self, answer):
        events = [{"messageStart": {"role": "assistant"}}]
        for index, block in enumerate(self.message(answer)["content"]):
            place = {"contentBlockIndex": index}
            if use := block.get("toolUse"):
                start = {"toolUse": {"toolUseId": use["toolUseId"], "name": use["name"]}}
                events.append({"contentBlockStart": place | {"start": start}})
            events += [{"contentBlockDelta": place | {"delta": d}} for d in self._deltas(block)]
            events.append({"contentBlockStop": place})
        return [*events, {"messageStop": {"stopReason": self.response(answer)["stopReason"]}}]

    def _deltas(self, block):
        match block:
            case {"text": text}:
                return [{"text": piece} for piece in halves(text)]
            case {"toolUse": {"input": arguments}}:
                return [{"toolUse": {"input": piece}} for piece in halves(json.dumps(arguments))]
            case {"reasoningContent": {"redactedContent": data}}:
                encoded = [base64.b64encode(p).decode() for p in halves(base64.b64decode(data))]
                pieces = [{"redactedContent": piece} for piece in encoded]
            case {"reasoningContent": {"reasoningText": {"text": text, **signature}}}:
                pieces = [*({"text": piece} for piece in halves(text)), signature]
        return [{"reasoningContent": piece} for piece in pieces if piece]


class UnsignedConverse(Converse):
    has_blob = False


class RedactedConverse(Converse):
    has_thought = False

    def reasoning(self, answer):
        return {"redactedContent": answer.blob}


class Chat(Provider):
    """DeepSeek's dialect, which Kimi, GLM and Qwen share."""

    wire = pb.WIRE_OPENAI_CHAT
    has_blob = False

    def settings(self):
        tool = {"type": "function", "function": {"name": "look_up", "parameters": {}}}
        return {"model": self.model, "tools": [tool]}

    def state(self, answer):
        return present(reasoning_content=answer.thought)

    def state_deltas(self, answer):
        return [
            {key: piece}
            for key, value in self.state(answer).items()
            for piece in (halves(value) if key.startswith("reasoning") else [value])
        ]

    def call_state(self, answer):
        """The fields that the first call gains."""
        return {}

    def message(self, answer):
        calls = [
            {
                "id": each.id,
                "type": "function",
                "function": {"name": each.name, "arguments": json.dumps(each.arguments)},
            }
            for each in answer.calls
        ]
        if calls and answer.blob:
            calls[0] |= self.call_state(answer)
        message = {"role": "assistant", "content": answer.text or None}
        state = self.state(answer) if answer != answer.bare else {}
        return message | present(tool_calls=calls or None) | state

    def results(self, results):
        return [
            {"role": "tool", "tool_call_id": each.call.id, "content": each.text} for each in results
        ]

    def response(self, answer):
        finish_reason = "tool_calls" if answer.calls else "stop"
        return self.envelope("", message=self.message(answer), finish_reason=finish_reason)

    def envelope(self, suffix, **choice):
        head = {"id": "chatcmpl-1", "object": f"chat.completion{suffix}", "model": self.model}
        return head | {"choices": [{"index": 0, **choice}]}

    def chunk(self, delta, finish_reason=None):
        return self.envelope(".chunk", delta=delta, finish_reason=finish_reason)

    def events(self, answer):
        deltas = [{"role": "assistant"}]
        deltas += self.state_deltas(answer) if answer != answer.bare else []
        deltas += [{"content": piece} for piece in halves(answer.text) if piece]
        for index, each in enumerate(self.message(answer).get("tool_calls", [])):
            head, tail = halves(each["function"]["arguments"])
            opening = each | {"index": index, "function": each["function"] | {"arguments": head}}
            rest = {"index": index, "function": {"arguments": tail}}
            deltas += [{"tool_calls": [opening]}, {"tool_calls": [rest]}]
        finish_reason = self.response(answer)["choices"][0]["finish_reason"]
        return [*map(self.chunk, deltas), self.chunk({}, finish_reason)]


class ReasoningChat(Chat):
    """Groq, Cerebras, vLLM and Ollama."""

    def state(self, answer):
        return present(reasoning=answer.thought)


class EncryptedChat(Chat):
    """Qwen with summarised thinking."""

    has_blob = True

    def state(self, answer):
        return present(reasoning_content=answer.thought, encrypted_content=answer.blob)


class MistralChat(Chat):
    def chunk_of(self, thought):
        return {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}

    def state(self, answer):
        texts = [{"type": "text", "text": answer.text}] if answer.text else []
        return {"content": [self.chunk_of(answer.thought), *texts]}

    def state_deltas(self, answer):
        return [{"content": [self.chunk_of(piece)]} for piece in halves(answer.thought)]


class MiniMaxChat(Chat):
    def detail(self, text):
        kind = {"type": "reasoning.text", "id": "reasoning-text-1", "index": 0}
        return kind | {"format": "MiniMax-response-v1", "text": text}

    def state(self, answer):
        return {"reasoning_details": [self.detail(answer.thought)]}

    def state_deltas(self, answer):
        return [{"reasoning_details": [self.detail(piece)]} for piece in halves(answer.thought)]


class OpenRouterChat(Chat):
    """With Claude as the upstream."""

    has_blob = True

    def detail(self, **fields):
        return present(type="reasoning.text", format="anthropic-claude-v1", index=0, **fields)

    def state(self, answer):
        return {"reasoning_details": [self.detail(text=answer.thought, signature=answer.blob)]}

    def state_deltas(self, answer):
        details = [self.detail(text=piece) for piece in halves(answer.thought)]
        details.append(self.detail(signature=answer.blob))
        return [{"reasoning_details": [each]} for each in details]


class GeminiChat(Chat):
    """Google's own Chat endpoint, which signs only calls."""

    has_blob = True
    has_thought = False

    def state(self, answer):
        return {}

    def call_state(self, answer):
        return {"extra_content": {"google": {"thought_signature": answer.blob}}}


class LiteLLMClaude(Chat):
    has_blob = True

    def state(self, answer):
        block = present(type="thinking", thinking=answer.thought, signature=answer.blob)
        return {"reasoning_content": answer.thought, "thinking_blocks": [block]}

    def state_deltas(self, answer):
        signed = {"type": "thinking", "thinking": "", "signature": answer.blob}
        pieces = [answer.but(thought=piece, blob=None) for piece in halves(answer.thought)]
        return [*map(self.state, pieces), {"thinking_blocks": [signed]}]


class LiteLLMGemini(GeminiChat):
    def state(self, answer):
        return {"provider_specific_fields": {"thought_signatures": [answer.blob]}}

    def call_state(self, answer):
        return {
            "id": f"{answer.calls[0].id}__thought__{answer.blob}",
            "provider_specific_fields": {"thought_signature": answer.blob},
        }

    def items(self, *history):
        """A result repeats its call's id, signature included."""
        items = super().items(*history)
        ids = [each["id"] for item in items for each in item.get("tool_calls", [])]
        signed = {each.partition("__thought__")[0]: each for each in ids}
        return [item | present(tool_call_id=signed.get(item.get("tool_call_id"))) for item in items]


_BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
_DASHSCOPE = "https://dashscope.aliyuncs.com/compatible-mode/v1"
_GOOGLE = "https://generativelanguage.googleapis.com/v1beta"
_LITELLM = "https://litellm.example.com/v1"

OPENAI = Responses("https://api.openai.com/v1", "gpt-5.2")
AZURE = Responses("https://east.openai.azure.com/openai/v1", "gpt-5.2")
CODEX = Responses("https://chatgpt.com/backend-api/codex", "gpt-5.2-codex")
XAI = Responses("https://api.x.ai/v1", "grok-4")
DEEPSEEK_RESPONSES = PlaintextResponses("https://api.deepseek.com", "deepseek-v4-pro")

CLAUDE = Anthropic("https://api.anthropic.com", "claude-sonnet-4-5")
BINDING_CLAUDE = CLAUDE.but(model="claude-opus-5-6")

GEMINI = Gemini(_GOOGLE, "gemini-3-pro-preview")
VERTEX = GEMINI.but(url="https://us-central1-aiplatform.googleapis.com/v1")

BEDROCK_CLAUDE = Converse(_BEDROCK, "us.anthropic.claude-sonnet-4-5-20250929-v1:0")
BEDROCK_GPT = RedactedConverse(_BEDROCK, "openai.gpt-5.6-sol")
BEDROCK_MINIMAX = UnsignedConverse(_BEDROCK, "minimax.minimax-m2")
BEDROCK_R1 = UnsignedConverse(_BEDROCK, "us.deepseek.r1-v1:0")

DEEPSEEK = Chat("https://api.deepseek.com", "deepseek-reasoner")
KIMI = Chat("https://api.moonshot.ai/v1", "kimi-k2.6")
GLM = Chat("https://api.z.ai/api/paas/v4", "glm-4.7")
QWEN = Chat(_DASHSCOPE, "qwen3.8-max")
QWEN_ENCRYPTED = EncryptedChat(_DASHSCOPE, "qwen4-max")
MINIMAX = MiniMaxChat("https://api.minimax.io/v1", "MiniMax-M2")
GROQ = ReasoningChat("https://api.groq.com/openai/v1", "openai/gpt-oss-120b")
CEREBRAS = ReasoningChat("https://api.cerebras.ai/v1", "zai-glm-4.7")
VLLM = ReasoningChat("https://vllm.example.com/v1", "house-model")
OLLAMA = ReasoningChat("http://localhost:11434/v1", "qwen3:8b")
MISTRAL = MistralChat("https://api.mistral.ai/v1", "magistral-medium-latest")
OPENROUTER = OpenRouterChat("https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.5")
GEMINI_CHAT = GeminiChat(f"{_GOOGLE}/openai", "gemini-3-pro-preview")
LITELLM_CLAUDE = LiteLLMClaude(_LITELLM, "claude-sonnet-4-5")
LITELLM_GEMINI = LiteLLMGemini(_LITELLM, "gemini/gemini-3-pro-preview")
GPT_CHAT = Chat(OPENAI.url, OPENAI.model)
UNKNOWN_CHAT = Chat("https://models.example.com/v1", "house-model")

# One provider for each wire. All five issue both readable and opaque state.
EACH_WIRE = [OPENAI, OPENROUTER, CLAUDE, GEMINI, BEDROCK_CLAUDE]
CHAT_DIALECTS = [
    *(DEEPSEEK, KIMI, GLM, QWEN, QWEN_ENCRYPTED, MINIMAX, GROQ, CEREBRAS, VLLM, OLLAMA, MISTRAL),
    *(OPENROUTER, GEMINI_CHAT, LITELLM_CLAUDE, LITELLM_GEMINI, UNKNOWN_CHAT),
]
EVERY_PROVIDER = [
    *(OPENAI, AZURE, XAI, DEEPSEEK_RESPONSES, CLAUDE, BINDING_CLAUDE, GEMINI, VERTEX),
    *(BEDROCK_CLAUDE, BEDROCK_GPT, BEDROCK_MINIMAX, *CHAT_DIALECTS),
]

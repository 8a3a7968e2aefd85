"""Bedrock Converse, for Claude and for the other models that reason there."""

import json
import re
from collections.abc import Iterator

from replaystate.standins.aws import OnAws
from replaystate.standins.claude import Claude
from replaystate.standins.conversation import (
    Block,
    Conversation,
    Json,
    Other,
    ProviderError,
    State,
    Text,
    ToolCall,
    ToolResult,
    canonical,
)
from replaystate.standins.ledger import Answer, Place
from replaystate.standins.provider import INPUT_TOKENS, OUTPUT_TOKENS, fragments
from replaystate.standins.script import Reply

_REFUSE_REASONING = ("deepseek.r1", "amazon.nova")
_ENCRYPT_REASONING = "openai.gpt-5"


class Bedrock(OnAws):
    wire = "bedrock_converse"
    call_id_prefix = "tooluse_"

    def read(self) -> Conversation:
        model, streamed = self.model_and_streamed()
        tool_config = self.body.get("toolConfig", {})
        tools = [tool["toolSpec"] for tool in tool_config.get("tools", []) if "toolSpec" in tool]
        system = [block for block in self.body.get("system", []) if "cachePoint" not in block]
        conversation = Conversation(
            model=model,
            streamed=streamed,
            preamble=canonical([system, tools]),
            tools={tool["name"]: tool["inputSchema"]["json"] for tool in tools},
            must_call=bool(tool_config.get("toolChoice", {}).keys() & {"any", "tool"}),
        )
        self._claude = None
        if "claude-" in conversation.model:
            fields = self.body.get("additionalModelRequestFields", {})
            thinking, betas = fields.get("thinking", {}), ",".join(fields.get("anthropic_beta", []))
            self._claude = Claude(conversation, self.request.account, thinking, betas)
        for at, message in enumerate(self.body["messages"]):
            blocks = [
                self._read_block(block, f"messages.{at}.content.{n}")
                for n, block in enumerate(message["content"])
                if "cachePoint" not in block
            ]
            if not blocks:
                raise ProviderError(f"The content field at messages.{at} is empty.")
            conversation.add(message["role"] == "assistant", blocks)
        return conversation

    def _read_block(self, block: Json, path: str) -> Block:
        match block:
            case {"reasoningContent": {"redactedContent": data}}:
                return State(data, path)
            case {"reasoningContent": {"reasoningText": reasoning}}:
                return self._read_reasoning(reasoning, path)
            case {"text": text}:
                if not text.strip():
                    raise ProviderError(f"The text field at {path} is blank.")
                return Text(text)
            case {"toolUse": call}:
                return ToolCall(call["toolUseId"], call["name"], canonical(call["input"]))
            case {"toolResult": result}:
                return ToolResult(result["toolUseId"], canonical(result["content"]))
        return Other(canonical(block))

    def _read_reasoning(self, reasoning: Json, path: str) -> State:
        if reasoning.get("text") is None:
            raise ProviderError(f"Value at '{path}.reasoningText.text' must not be null")
        if self._claude and not reasoning.get("signature"):
            raise ProviderError(f"{path}.thinking.signature: Field required")
        if not self._claude and "signature" in reasoning:
            raise _unsupported("reasoningText.signature")
        return State(reasoning.get("signature") or reasoning["text"], path, reasoning["text"])

    def check(self) -> None:
        super().check()
        if self._claude:
            self._claude.check()

    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        model = self.conversation.model
        if self._claude:
            return self._claude.weigh(state, origin, place)
        if any(name in model for name in _REFUSE_REASONING):
            raise ProviderError("User messages cannot contain reasoning content.")
        if _ENCRYPT_REASONING not in model:
            if state.text is None or (origin and not origin.reasoning):
                raise _unsupported("redactedContent")
            if origin and "claude-" in origin.model:
                raise _unsupported("reasoningText.signature")
        elif state.text:
            raise _unsupported("reasoningText.text")
        elif origin is None or (origin.model, origin.account) != (model, self.request.account):
            raise ProviderError("The reasoning was created for a different account or model.")
        return None

    def is_foreign_text(self, answer: Answer) -> bool:
        is_plain = answer.token == answer.reasoning
        return is_plain and _vendor(answer.model) != _vendor(self.conversation.model)

    def mint(self, reply: Reply, reasoning: str) -> tuple[str, str | None]:
        if self._claude:
            return self._claude.mint(reply, reasoning, self.ledger)
        if not reply.thinks:
            return "", None
        if _ENCRYPT_REASONING in self.conversation.model:
            return "", self.ledger.new_secret()
        return reasoning, reasoning

    def respond(self, answer: Answer, reply: Reply, ignored: dict[str, str]) -> Json:
        content: list[Json] = []
        if answer.token:
            content.append({"reasoningContent": self._reasoning(answer, reply)})
        if answer.text:
            content.append({"text": answer.text})
        content += (
            {"toolUse": {"toolUseId": c.id, "name": c.name, "input": json.loads(c.arguments)}}
            for c in answer.calls
        )
        report = self._claude.report(ignored) if self._claude else {}
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": "tool_use" if answer.calls else "end_turn",
            "usage": {
                "inputTokens": INPUT_TOKENS,
                "outputTokens": OUTPUT_TOKENS,
                "totalTokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
            "metrics": {"latencyMs": 1},
            **({"additionalModelResponseFields": report} if report else {}),
        }

    def _reasoning(self, answer: Answer, reply: Reply) -> Json:
        if _ENCRYPT_REASONING in answer.model or (self._claude and reply.redacted):
            return {"redactedContent": answer.token}
        signature = {"signature": answer.token} if self._claude else {}
        return {"reasoningText": {"text": answer.reasoning, **signature}}

    def stream(self, response: Json) -> tuple[list[Json], list[Json]]:
        events: list[Json] = [{"messageStart": {"role": "assistant"}}]
        for index, block in enumerate(response["output"]["message"]["content"]):
            at = {"contentBlockIndex": index}
            if call := block.get("toolUse"):
                start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
                events.append({"contentBlockStart": {**at, "start": start}})
            events += ({"contentBlockDelta": {**at, "delta": delta}} for delta in _deltas(block))
            events.append({"contentBlockStop": at})
        stop = response.keys() & {"stopReason", "additionalModelResponseFields"}
        return events, [
            {"messageStop": {key: response[key] for key in sorted(stop)}},
            {"metadata": {"usage": response["usage"], "metrics": response["metrics"]}},
        ]


def _vendor(model: str) -> str:
    return re.sub(r"^(.*/)?((us|eu|apac|global)\.)?", "", model).partition(".")[0]


def _unsupported(field: str) -> ProviderError:
    return ProviderError(f"This model doesn't support the reasoningContent.{field} field.")


def _deltas(block: Json) -> Iterator[Json]:
    match block:
        case {"text": text}:
            yield from ({"text": part} for part in fragments(text))
        case {"toolUse": call}:
            yield from ({"toolUse": {"input": p}} for p in fragments(json.dumps(call["input"])))
        case {"reasoningContent": {"reasoningText": reasoning}}:
            yield from ({"reasoningContent": {"text": p}} for p in fragments(reasoning["text"]))
            if "signature" in reasoning:
                yield {"reasoningContent": {"signature": reasoning["signature"]}}
        case _:
            yield block

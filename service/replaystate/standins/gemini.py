"""Gemini generateContent."""

import base64
import json
import re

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
from replaystate.standins.provider import (
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Provider,
    fragments,
    unknown_model,
)
from replaystate.standins.script import Reply

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
}


def _standard_base64(signature: str) -> str:
    """Protobuf JSON takes either alphabet, padded or not."""
    bare = signature.replace("-", "+").replace("_", "/").rstrip("=")
    return bare + "=" * (-len(bare) % 4)


_SENTINELS = {
    _standard_base64(spelling)
    for name in ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
    for spelling in (name, base64.b64encode(name.encode()).decode())
}


def _camel(message: Json | None) -> Json:
    """Protobuf JSON takes either spelling of a field's name, and null for an unset field."""
    return {
        re.sub(r"_(.)", lambda found: found[1].upper(), key) if "_" in key else key: value
        for key, value in (message or {}).items()
        if value is not None
    }


class Gemini(Provider):
    wire = "gemini"
    call_id_prefix = None

    def read(self) -> Conversation:
        model, _, method = self.request.path.rpartition("/")[2].partition(":")
        if not model.startswith("gemini-"):
            raise unknown_model(model, "gemini-*")
        self._requires_signatures = not model.startswith(("gemini-1", "gemini-2"))
        body = _camel(self.body)
        thinking = _camel(_camel(body.get("generationConfig")).get("thinkingConfig"))
        self._shows_thoughts = thinking.get("includeThoughts", False)
        functions = [
            _camel(function)
            for tool in body.get("tools", [])
            for function in _camel(tool).get("functionDeclarations", [])
        ]
        calling = _camel(_camel(body.get("toolConfig")).get("functionCallingConfig"))
        conversation = Conversation(
            model=model,
            streamed=method == "streamGenerateContent",
            preamble="",
            tools={
                function["name"]: function.get("parametersJsonSchema")
                or function.get("parameters", {})
                for function in functions
            },
            must_call=calling.get("mode") == "ANY",
        )
        self._unsigned: dict[int, str] = {}  # By the identity of the call.
        for at, content in enumerate(body["contents"]):
            if not content.get("parts"):
                raise ProviderError(f"contents[{at}].parts: contents.parts must not be empty.")
            blocks = [b for part in content["parts"] for b in self._read_part(_camel(part), at)]
            conversation.add(content.get("role") == "model", blocks)
        return conversation

    def _read_part(self, part: Json, at: int) -> list[Block]:
        blocks: list[Block] = []
        signature = _standard_base64(part.get("thoughtSignature", ""))
        if signature and signature not in _SENTINELS:
            blocks.append(State(signature, f"contents[{at}]"))
        # Calls and responses pair up by name.
        if call := part.get("functionCall"):
            blocks.append(ToolCall(call["name"], call["name"], canonical(call.get("args") or {})))
            if not signature:
                self._unsigned[id(blocks[-1])] = f"`{call['name']}`, position {at + 1}"
        elif result := part.get("functionResponse"):
            blocks.append(ToolResult(result["name"], canonical(result.get("response"))))
        elif "text" not in part:
            blocks += [] if part.keys() == {"thoughtSignature"} else [Other(canonical(part))]
        elif not part.get("thought"):
            blocks.append(Text(part["text"]))
        return blocks

    def check(self) -> None:
        super().check()
        if not self._requires_signatures:
            return
        for turn in self.conversation.open_turns():
            if turn.calls and (where := self._unsigned.get(id(turn.calls[0]))):
                raise ProviderError(
                    f"Function call is missing a thought_signature in functionCall parts: {where}."
                )

    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        if origin is None or (origin.wire, origin.account) != (self.wire, self.request.account):
            raise ProviderError("Corrupted thought signature.")
        return None if origin.model == self.conversation.model else "model_mismatch"

    def mint(self, reply: Reply, reasoning: str) -> tuple[str, str | None]:
        return reasoning if self._shows_thoughts and reply.thinks else "", self.ledger.new_secret()

    def respond(self, answer: Answer, reply: Reply, ignored: dict[str, str]) -> Json:
        parts: list[Json] = [{"text": answer.text}] if answer.text or not answer.calls else []
        first_call = len(parts) if answer.calls else 0
        parts += (
            {"functionCall": {"name": call.name, "args": json.loads(call.arguments)}}
            for call in answer.calls
        )
        parts[first_call if self._requires_signatures else 0]["thoughtSignature"] = answer.token
        if answer.reasoning:
            parts.insert(0, {"text": answer.reasoning, "thought": True})
        return {
            "candidates": [_candidate(parts) | {"finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": INPUT_TOKENS,
                "candidatesTokenCount": OUTPUT_TOKENS,
                "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
            },
            "modelVersion": answer.model,
            "responseId": answer.id,
        }

    def stream(self, response: Json) -> tuple[list[Json], list[Json]]:
        parts: list[Json] = []
        trailer = {"text": ""}
        for part in response["candidates"][0]["content"]["parts"]:
            if "text" not in part:
                parts.append(part)
                continue
            thought = {"thought": True} if "thought" in part else {}
            parts += ({"text": text, **thought} for text in fragments(part["text"]))
            if "thoughtSignature" in part and self._requires_signatures:
                trailer["thoughtSignature"] = part["thoughtSignature"]
            elif "thoughtSignature" in part:
                parts.append(part | {"text": ""})
        last = _candidate([trailer]) | {"finishReason": "STOP"}
        events = [response | {"candidates": [_candidate([part])]} for part in parts]
        return events, [response | {"candidates": [last]}]

    @staticmethod
    def error_body(error: ProviderError) -> Json:
        status = _STATUSES.get(error.status, "INTERNAL")
        return {"error": {"code": error.status, "message": error.message, "status": status}}


def _candidate(parts: list[Json]) -> Json:
    return {"content": {"role": "model", "parts": parts}, "index": 0}

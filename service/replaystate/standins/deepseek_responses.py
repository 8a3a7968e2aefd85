"""DeepSeek's Responses, whose reasoning is plain text."""

from replaystate.standins.chat import missing_reasoning
from replaystate.standins.conversation import Block, Json, State
from replaystate.standins.ledger import Answer, Place
from replaystate.standins.responses import Responses
from replaystate.standins.script import Reply


class DeepSeekResponses(Responses):
    def read_reasoning(self, item: Json, path: str) -> list[Block]:
        return [State(_text(item), path)] if _text(item).strip() else []

    def check(self) -> None:
        super().check()
        has_reasoned = False
        for item in self.items:
            kind = item.get("type")
            if kind == "reasoning":
                has_reasoned |= bool(_text(item))
            elif kind == "function_call" and not has_reasoned:
                raise missing_reasoning("reasoning_text")
            elif kind != "function_call" and item.get("role") != "assistant":
                has_reasoned = False

    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        return None

    def mint(self, reply: Reply, reasoning: str) -> tuple[str, str | None]:
        return (reasoning, reasoning) if reply.thinks else ("", None)

    def reasoning_item(self, answer: Answer, reply: Reply) -> Json:
        content = [{"type": "reasoning_text", "text": answer.reasoning}]
        return {"type": "reasoning", "id": answer.id, "summary": [], "content": content}


def _text(item: Json) -> str:
    return "".join(part["text"] for part in item.get("content") or [])

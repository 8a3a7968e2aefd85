"""A request as a model sees it, whatever its wire."""

import json
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


class ProviderError(Exception):
    """A provider's refusal of a request. Each wire wraps it in its own error shape."""

    def __init__(self, message: str, status: int = 400, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.code = code


def canonical(value: object) -> str:
    """JSON in which spacing and key order do not count."""
    return json.dumps(value, sort_keys=True)


def check_text(*values: object) -> None:
    for value in values:
        if not isinstance(value, str):
            raise TypeError(f"expected a string, not {type(value).__name__}")


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # Canonical JSON.


@dataclass(frozen=True)
class ToolResult:
    id: str
    content: str


@dataclass(frozen=True)
class Other:
    """Public content that only counts as part of the prefix, such as an image."""

    content: str


@dataclass(frozen=True)
class State:
    """Reasoning state that came back in a request."""

    token: str  # The signature or ciphertext; failing that, the item id or the plain reasoning.
    path: str
    text: str | None = None  # The readable reasoning beside a signature.
    id: str | None = None


Block = Text | ToolCall | ToolResult | Other | State


@dataclass
class Turn:
    """A run of messages with one role."""

    by_model: bool
    blocks: list[Block]

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.blocks if isinstance(block, ToolCall)]

    @property
    def results(self) -> list[ToolResult]:
        return [block for block in self.blocks if isinstance(block, ToolResult)]

    @property
    def texts(self) -> list[str]:
        return [block.text for block in self.blocks if isinstance(block, Text)]


@dataclass
class Conversation:
    model: str
    streamed: bool
    preamble: str  # What a bound prefix covers besides the turns.
    tools: dict[str, Json]  # The JSON schema of each function's arguments.
    must_call: bool = False
    turns: list[Turn] = field(default_factory=list)

    def add(self, by_model: bool, blocks: list[Block]) -> None:
        if self.turns and self.turns[-1].by_model == by_model:
            self.turns[-1].blocks += blocks
        else:
            self.turns.append(Turn(by_model, blocks))

    def check_types(self) -> None:
        """The readers take values as they come, and all later code relies on their being text."""
        check_text(self.model, *self.tools)
        for turn in self.turns:
            for block in turn.blocks:
                if isinstance(block, State):
                    check_text(block.token, block.text or "", block.id or "")
                else:
                    check_text(*vars(block).values())

    def open_turns(self) -> list[Turn]:
        """The model's turns since the user last wrote something other than a tool result."""
        found: list[Turn] = []
        for turn in reversed(self.turns):
            if turn.by_model:
                found.append(turn)
            elif len(turn.results) < len(turn.blocks) or not turn.results:
                break
        return found[::-1]

    def check_tool_results(self) -> None:
        """Every provider wants all of a turn's calls answered by the turn after it."""
        if not self.turns:
            raise ProviderError("At least one message is required.")
        unanswered: list[str] = []
        for turn in self.turns:
            answered = sorted(result.id for result in turn.results)
            if answered != unanswered:
                raise ProviderError(f"Tool calls {unanswered} are followed by results {answered}.")
            unanswered = sorted(call.id for call in turn.calls)
        if unanswered:
            raise ProviderError(f"Tool calls {unanswered} have no results.")


@dataclass(frozen=True)
class Request:
    """An HTTP request to a stand-in."""

    path: str
    headers: dict[str, str]  # Names are in lower case.
    account: str
    body: Json

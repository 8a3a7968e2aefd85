"""A client's own record of a conversation, which it can write on any wire."""

from dataclasses import dataclass

from replaystate.standins import Answer


@dataclass(frozen=True)
class Model:
    site: str  # Names a stand-in.
    wire: str
    name: str


@dataclass(frozen=True)
class User:
    text: str


@dataclass(frozen=True)
class Nudge(User):
    """What a person writes after an error."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict


@dataclass(frozen=True)
class Results:
    calls: tuple[ToolCall, ...]
    text: str


@dataclass(frozen=True)
class Turn:
    """An answer. Without text and calls, it is the reasoning of a stream that was cut."""

    text: str
    calls: tuple[ToolCall, ...]
    model: Model
    answer: Answer
    redacted: bool
    ciphertext: bool
    keeps_state: bool

    @property
    def is_orphan(self):
        return not (self.text or self.calls)


@dataclass(frozen=True)
class Verbatim:
    """Items that are in the wire's format already."""

    items: tuple[dict, ...]


MODELS = [
    Model("openai", "openai_responses", "gpt-5.6"),
    Model("openai", "openai_responses", "gpt-5.6-mini"),
    Model("openai", "openai_responses", "gpt-6.2"),
    Model("azure", "openai_responses", "gpt-5.6"),
    Model("deepseek", "openai_responses", "deepseek-v4-pro"),
    Model("deepseek", "openai_chat", "deepseek-v4-pro"),
    Model("deepseek", "openai_chat", "deepseek-v4-flash"),
    Model("anthropic", "anthropic_messages", "claude-sonnet-5"),
    Model("anthropic", "anthropic_messages", "claude-opus-5-5"),
    Model("anthropic", "anthropic_messages", "claude-fable-5-2"),
    Model("gemini", "gemini", "gemini-3-pro"),
    Model("gemini", "gemini", "gemini-3.5-flash"),
    Model("bedrock", "bedrock_converse", "us.anthropic.claude-opus-5-5"),
    Model("bedrock", "bedrock_converse", "openai.gpt-5.6"),
    Model("bedrock", "bedrock_converse", "openai.gpt-oss-120b-1:0"),
    Model("bedrock", "bedrock_converse", "us.deepseek.r1-v1:0"),
]

"""The request formats: how each holds turns and state. Pure, and free of replay policy."""

from replaystate.wires.anthropic import AnthropicMessages
from replaystate.wires.base import Wire
from replaystate.wires.bedrock import BedrockConverse
from replaystate.wires.chat import OpenAIChat
from replaystate.wires.gemini import Gemini
from replaystate.wires.responses import OpenAIResponses

WIRES: dict[str, Wire] = {
    wire.name: wire
    for wire in (OpenAIResponses(), OpenAIChat(), AnthropicMessages(), Gemini(), BedrockConverse())
}

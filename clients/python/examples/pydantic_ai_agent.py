"""A pydantic-ai agent that saves its history without thinking. The hook restores it."""

from dataclasses import replace

from pydantic_ai import Agent, ThinkingPart
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from replaystate_client import Hook, thread

provider = AnthropicProvider(http_client=Hook().async_http_client())
agent = Agent(
    AnthropicModel("claude-opus-4-8", provider=provider),
    model_settings={"anthropic_thinking": {"type": "adaptive"}},
)


@agent.tool_plain
def weather(city: str) -> str:
    """Tells the weather in a city."""
    return "Sunny"


history = []
with thread("pydantic-ai-example"):
    for question in ("What is the weather in Paris?", "And in Rome?"):
        result = agent.run_sync(question, message_history=history)
        print(result.output)
        history = [
            replace(message, parts=[p for p in message.parts if not isinstance(p, ThinkingPart)])
            for message in result.all_messages()
        ]

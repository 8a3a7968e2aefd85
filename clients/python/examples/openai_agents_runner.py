"""An openai-agents agent that saves its history without reasoning items. The hook restores them."""

from agents import (
    Agent,
    ModelSettings,
    Runner,
    function_tool,
    set_default_openai_client,
    set_tracing_disabled,
)
from openai import AsyncOpenAI

from replaystate_client import Hook, thread

set_tracing_disabled(True)
set_default_openai_client(AsyncOpenAI(http_client=Hook().async_http_client()))


@function_tool
def weather(city: str) -> str:
    """Tells the weather in a city."""
    return "Sunny"


agent = Agent(
    "Forecaster", model="gpt-5.6", tools=[weather], model_settings=ModelSettings(store=False)
)

history = []
with thread("openai-agents-example"):
    for question in ("What is the weather in Paris?", "And in Rome?"):
        result = Runner.run_sync(agent, [*history, {"role": "user", "content": question}])
        print(result.final_output)
        history = [item for item in result.to_input_list() if item.get("type") != "reasoning"]

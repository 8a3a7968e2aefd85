"""A LiteLLM router over Claude and Gemini, whose caller keeps only the standard Chat fields.

The plugin keeps each tool loop with the deployment that began it, and restores its state.
"""

import asyncio
import os

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")

import litellm

from replaystate_client import Hook, thread

litellm.callbacks.append(Hook().litellm_plugin())

router = litellm.Router(
    [
        {"model_name": "thinker", "litellm_params": {"model": model, "reasoning_effort": "low"}}
        for model in ("anthropic/claude-opus-4-8", "gemini/gemini-3-pro-preview")
    ]
)
city = {"type": "object", "properties": {"city": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "weather", "parameters": city}}]


async def main():
    history = []
    for question in ("What is the weather in Paris?", "And in Rome?"):
        history.append({"role": "user", "content": question})
        while history[-1]["role"] != "assistant":
            response = await router.acompletion(model="thinker", messages=history, tools=tools)
            message = response.choices[0].message
            calls = [
                {
                    # LiteLLM appends Gemini's signature to the id.
                    "id": call.id.partition("__thought__")[0],
                    "type": "function",
                    "function": call.function.model_dump(),
                }
                for call in message.tool_calls or ()
            ]
            history.append(
                {"role": "assistant", "content": message.content, "tool_calls": calls or None}
            )
            history += [
                {"role": "tool", "tool_call_id": c["id"], "content": "Sunny"} for c in calls
            ]
        print(message.content)


with thread("litellm-example"):
    asyncio.run(main())

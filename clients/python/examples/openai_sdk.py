"""A tool loop on the OpenAI SDK that keeps no reasoning items. The hook restores them."""

import openai

from replaystate_client import Hook, thread

client = openai.OpenAI(http_client=Hook().http_client())

city = {"type": "object", "properties": {"city": {"type": "string"}}}
tools = [{"type": "function", "name": "weather", "parameters": city}]
history = [{"role": "user", "content": "What is the weather in Paris?"}]

with thread("openai-example"):
    while True:
        response = client.responses.create(model="gpt-5.6", input=history, tools=tools, store=False)
        calls = [item for item in response.output if item.type == "function_call"]
        if not calls:
            break
        history += [item for item in response.output if item.type != "reasoning"]
        history += [
            {"type": "function_call_output", "call_id": call.call_id, "output": "Sunny"}
            for call in calls
        ]

print(response.output_text)

"""The tutorial's agent. Each run asks one more question in a thread, which it saves in THREAD.json.

Like many applications, it saves the model's text and tool calls, and loses the reasoning.
"""

import argparse
import json
import sys
from pathlib import Path

import openai

from replaystate_client import Hook, thread

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("thread")
parser.add_argument("--hook", action="store_true", help="use replaystate")
parser.add_argument("--account", default="", help="the hook's label for the owner of the API key")
args = parser.parse_args()

client = openai.OpenAI(http_client=Hook(account=args.account).http_client() if args.hook else None)

city = {"type": "object", "properties": {"city": {"type": "string"}}}
tools = [{"type": "function", "name": "weather", "parameters": city}]
saved = Path(f"{args.thread}.json")
history = json.loads(saved.read_text()) if saved.exists() else []
history.append({"role": "user", "content": "What is the weather in Paris now?"})

with thread(args.thread):
    while history[-1].get("role") != "assistant":
        try:
            answer = client.responses.create(
                model="gpt-5.6", input=history, tools=tools, store=False
            )
        except openai.APIStatusError as error:
            sys.exit(f"agent: failed with {error.status_code}")
        calls = [item for item in answer.output if item.type == "function_call"]
        history += [item.to_dict() for item in answer.output if item.type != "reasoning"]
        history += [
            {"type": "function_call_output", "call_id": call.call_id, "output": "Sunny"}
            for call in calls
        ]

saved.write_text(json.dumps(history))
print("agent:", answer.output_text)

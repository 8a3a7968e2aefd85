"""An application on the real SDKs. Each line of input is one model call, each of output its result.

It runs in the SDKs' own environment.
"""

import asyncio
import contextlib
import functools
import io
import json
import re
import sys

import anthropic
import boto3
import openai
from google import genai

from replaystate_client import Hook, thread

STATE = re.compile(r"(encrypted_content|reasoning_content|signature)(=|': )b?(['\"])(?!\3)")
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CLAUDE = {
    "max_tokens": 2048,
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "tools": [{"name": "look_up", "input_schema": SCHEMA}],
}


@functools.cache
def aws_session(key):
    return boto3.Session(key, "stand-in", region_name="us-east-1")


async def settled(value):
    """Lets one function drive an SDK's sync and async client."""
    return await value if hasattr(value, "__await__") else value


async def listed(stream):
    stream = await settled(stream)
    return [each async for each in stream] if hasattr(stream, "__aiter__") else list(stream)


class Call:
    def __init__(self, hook, url, key, model, items, stream, asynchronous):
        self.hook, self.url, self.key, self.model = hook, url, key, model
        self.items, self.stream, self.asynchronous = items, stream, asynchronous

    def http_client(self, **options):
        if not self.hook:
            return None
        make = self.hook.async_http_client if self.asynchronous else self.hook.http_client
        return make(**options)

    def bedrock(self):
        client = aws_session(self.key).client("bedrock-runtime", endpoint_url=self.url)
        return self.hook.attach(client) if self.hook else client

    def client(self, sync_class, async_class):
        kind = async_class if self.asynchronous else sync_class
        return kind(base_url=self.url, api_key=self.key, http_client=self.http_client())

    async def responses(self):
        create = self.client(openai.OpenAI, openai.AsyncOpenAI).responses.create
        tools = [{"type": "function", "name": "look_up", "parameters": SCHEMA}]
        reply = create(
            model=self.model, input=self.items, tools=tools, store=False, stream=self.stream
        )
        seen = await listed(reply) if self.stream else [await settled(reply)]
        answer = seen[-1].response if self.stream else seen[0]
        if answer.error:
            raise RuntimeError(answer.error.message)
        calls = [item for item in answer.output if item.type == "function_call"]
        return answer.output_text, [(c.call_id, json.loads(c.arguments)) for c in calls], seen

    async def chat(self):
        create = self.client(openai.OpenAI, openai.AsyncOpenAI).chat.completions.create
        tools = [{"type": "function", "function": {"name": "look_up", "parameters": SCHEMA}}]
        reply = create(model=self.model, messages=self.items, tools=tools, stream=self.stream)
        seen = await listed(reply) if self.stream else [await settled(reply)]
        choices = [choice for each in seen for choice in each.choices]
        parts = [choice.delta if self.stream else choice.message for choice in choices]
        pieces = [piece for part in parts for piece in part.tool_calls or ()]
        arguments = "".join(piece.function.arguments or "" for piece in pieces)
        calls = [(pieces[0].id, json.loads(arguments))] if pieces else []
        return "".join(part.content or "" for part in parts), calls, seen

    async def messages(self):
        return await self.ask_claude(self.client(anthropic.Anthropic, anthropic.AsyncAnthropic))

    async def signed_messages(self):
        kind = anthropic.AsyncAnthropicBedrock if self.asynchronous else anthropic.AnthropicBedrock
        client = kind(
            base_url=self.url,
            aws_region="us-east-1",
            aws_access_key=self.key,
            aws_secret_key="stand-in",
            http_client=self.http_client(aws_credentials=aws_session(self.key).get_credentials()),
        )
        return await self.ask_claude(client)

    async def ask_claude(self, client):
        messages, request = client.messages, CLAUDE | {"model": self.model, "messages": self.items}
        if not self.stream:
            answer = await settled(messages.create(**request))
        elif self.asynchronous:
            async with messages.stream(**request) as stream:
                answer = await stream.get_final_message()
        else:
            with messages.stream(**request) as stream:
                answer = stream.get_final_message()
        text = "".join(block.text for block in answer.content if block.type == "text")
        return text, [(b.id, b.input) for b in answer.content if b.type == "tool_use"], [answer]

    async def gemini(self):
        option = "httpx_async_client" if self.asynchronous else "httpx_client"
        options = {"base_url": self.url, option: self.http_client()}
        client = genai.Client(api_key=self.key, http_options=options)
        models = client.aio.models if self.asynchronous else client.models
        tools = [{"function_declarations": [{"name": "look_up", "parameters": SCHEMA}]}]
        request = {"model": self.model, "contents": self.items, "config": {"tools": tools}}
        if self.stream:
            seen = await listed(models.generate_content_stream(**request))
        else:
            seen = [await settled(models.generate_content(**request))]
        parts = [part for each in seen for part in each.parts or ()]
        calls = [(c.id, c.args) for part in parts if (c := part.function_call)]
        return "".join(part.text or "" for part in parts if not part.thought), calls, seen

    async def invoke(self):
        """boto3 has no async client, so those flavours send the body as a file instead."""
        body = json.dumps(CLAUDE | {"anthropic_version": "any", "messages": self.items})
        body = io.BytesIO(body.encode()) if self.asynchronous else body
        if not self.stream:
            reply = self.bedrock().invoke_model(modelId=self.model, body=body)["body"]
            reply.set_socket_timeout(30)
            blocks = json.load(reply)["content"]
        else:
            reply = self.bedrock().invoke_model_with_response_stream(modelId=self.model, body=body)
            events = [json.loads(event["chunk"]["bytes"]) for event in reply["body"]]
            blocks = [event.get("content_block") or event.get("delta") or {} for event in events]
        streamed = "".join(block.get("partial_json", "") for block in blocks)
        calls = [(b["id"], b["input"] or json.loads(streamed)) for b in blocks if "input" in b]
        return "".join(block.get("text", "") for block in blocks), calls, blocks

    async def converse(self):
        client = self.bedrock()
        tool = {"toolSpec": {"name": "look_up", "inputSchema": {"json": SCHEMA}}}
        request = {
            "modelId": self.model,
            "messages": self.items,
            "toolConfig": {"tools": [tool]},
            "additionalModelRequestFields": {
                "thinking": {"type": "enabled", "budget_tokens": 1024}
            },
        }
        if self.stream:
            seen = list(client.converse_stream(**request)["stream"])
            blocks = [
                body.get("start") or body.get("delta") or {} for e in seen for body in e.values()
            ]
        else:
            seen = [client.converse(**request)]
            blocks = seen[0]["output"]["message"]["content"]
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        calls = []
        if uses:
            inputs = [use["input"] for use in uses if "input" in use]
            calls = [
                (uses[0]["toolUseId"], json.loads("".join(inputs)) if self.stream else inputs[0])
            ]
        return "".join(block.get("text", "") for block in blocks), calls, seen


def run(api, mode, thread_id, **request):
    events = []
    with (
        Hook(mode=mode, on_event=events.append, timeout=30)
        if mode
        else contextlib.nullcontext() as hook
    ):
        try:
            with thread(thread_id):
                text, calls, seen = asyncio.run(getattr(Call(hook, **request), api)())
            reply = {"text": text, "calls": calls, "saw_state": bool(STATE.search(repr(seen)))}
        except Exception as error:
            reply = {"error": f"{error!r} from {error.__cause__!r}"}
            reply["details"] = repr(getattr(error, "response", None))
    return reply | {"events": [event.kind for event in events]}


for line in sys.stdin:
    print(json.dumps(run(**json.loads(line))), flush=True)

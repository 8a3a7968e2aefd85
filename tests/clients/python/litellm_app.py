"""An application on LiteLLM's router. It speaks like `sdk_app.py`."""

import asyncio
import json
import sys

import litellm
from litellm.types.router import RetryPolicy

from replaystate_client import THREAD_HEADER, Hook

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


async def chat(router, items, stream, **options):
    tools = [{"type": "function", "function": {"name": "look_up", "parameters": SCHEMA}}]
    reply = await router.acompletion(messages=items, tools=tools, stream=stream, **options)
    if stream:
        reply = litellm.stream_chunk_builder([chunk async for chunk in reply])
    message = reply.choices[0].message
    calls = [
        (call.id.partition("__thought__")[0], json.loads(call.function.arguments))
        for call in message.tool_calls or ()
    ]
    return {"text": message.content or "", "calls": calls}


async def responses(router, items, stream, **options):
    tools = [{"type": "function", "name": "look_up", "parameters": SCHEMA}]
    reply = await router.aresponses(input=items, tools=tools, stream=stream, store=False, **options)
    if stream:
        reply = [event async for event in reply][-1].response
    output = reply.model_dump(exclude_none=True)["output"]
    calls = [(i["call_id"], json.loads(i["arguments"])) for i in output if "call_id" in i]
    return {"text": reply.output_text, "calls": calls, "output": output}


async def run(api, mode, thread_id, deployments, items, stream, affinity=False, masked=False):
    litellm.turn_off_message_logging = masked
    litellm.callbacks = [plugins[mode]] if mode else []
    router = litellm.Router(
        [
            {
                "model_name": "group",
                "litellm_params": params,
                "model_info": {"id": f"d{number}", "replaystate_account": params.pop("owner", "")},
            }
            for number, params in enumerate(deployments)
        ],
        retry_policy=RetryPolicy(BadRequestErrorRetries=1 if mode else 0),
        optional_pre_call_checks=["encrypted_content_affinity"] if affinity else None,
    )
    try:
        call = {"chat": chat, "responses": responses}[api]
        headers = {THREAD_HEADER: thread_id}
        return await call(router, items, stream, model="group", extra_headers=headers)
    except Exception as error:
        return {"error": repr(error)}
    finally:
        router.retire()


async def main():
    while line := await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(await run(**json.loads(line))), flush=True)


plugins = {mode: Hook(mode=mode, timeout=30).litellm_plugin() for mode in ("enforce", "observe")}
litellm.suppress_debug_info = True
asyncio.run(main())

"""The Python driver. `tests/clients/driver.py` describes the protocol."""

import asyncio
import base64
import contextlib
import json
import logging
import sys

import httpx2

from replaystate_client import Hook, thread


def send(message):
    print(json.dumps(message), flush=True)


class Warnings(logging.Handler):
    def emit(self, record):
        send({"warning": record.getMessage()})


class Operations:
    def __init__(self):
        self.hook = None
        self.clients = {}
        self.responses = {}

    async def start(self, mode, timeout_ms, cooldown_ms, failing_callback):
        def on_event(event):
            fields = {"kind": event.kind, "thread": event.thread_id, "cause": event.cause}
            send({"event": fields | {"url": event.target.url, "reasoning": event.reasoning}})
            if failing_callback:
                raise RuntimeError("the callback is broken")

        self.hook = Hook(
            mode=mode,
            timeout=timeout_ms / 1000,
            breaker_cooldown=cooldown_ms / 1000,
            on_event=on_event,
        )

    async def open(self, stream, method, url, headers, body, thread_id, account, give_up_ms):
        if account not in self.clients:
            client = httpx2.AsyncClient(timeout=None)
            self.clients[account] = (
                self.hook.attach(client, account=account) if self.hook else client
            )
        client = self.clients[account]
        request = client.build_request(method, url, headers=headers, content=body)
        with thread(thread_id) if thread_id else contextlib.nullcontext():
            response = await asyncio.wait_for(client.send(request, stream=True), give_up_ms / 1000)
        self.responses[stream] = response, response.aiter_bytes()
        return {"status": response.status_code}

    async def read(self, stream):
        chunk = await anext(self.responses[stream][1], b"")
        return {"chunk": base64.b64encode(chunk).decode()}

    async def close(self, stream):
        response, chunks = self.responses.pop(stream)
        await response.aclose()
        await chunks.aclose()

    async def tasks(self):
        return {"count": len(asyncio.all_tasks())}

    async def stop(self):
        self.hook.close()


async def answer(operations, command):
    reply = {"id": command["id"]}
    try:
        reply["result"] = await getattr(operations, command["op"])(**command["args"])
    except Exception as error:
        reason = getattr(error, "reason", "")
        reply["error"] = {"kind": type(error).__name__, "reason": reason, "message": str(error)}
    send(reply)


async def main():
    logging.getLogger("replaystate").addHandler(Warnings(logging.WARNING))
    operations = Operations()
    async with asyncio.TaskGroup() as group:
        while line := await asyncio.to_thread(sys.stdin.readline):
            group.create_task(answer(operations, json.loads(line)))


asyncio.run(main())

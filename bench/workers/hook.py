"""Posts a file's bytes, through the Python hook if a thread is named, and times the answer."""

import asyncio
import json
import sys
import time
from pathlib import Path

import httpx2

from replaystate_client import Hook, thread

_HEADERS = {"content-type": "application/json"}


def _read(client, url, body):
    with client.stream("POST", url, content=body, headers=_HEADERS) as response:
        return [(time.perf_counter(), chunk) for chunk in response.iter_bytes()]


async def _read_async(client, url, body):
    async with client.stream("POST", url, content=body, headers=_HEADERS) as response:
        return [(time.perf_counter(), chunk) async for chunk in response.aiter_bytes()]


async def main(hook, is_async):
    bare = httpx2.AsyncClient() if is_async else httpx2.Client()
    hooked = hook.async_http_client() if is_async else hook.http_client()
    for question in map(json.loads, sys.stdin):
        body = Path(question["file"]).read_bytes()  # noqa: ASYNC240
        call = (hooked if question["thread"] else bare, question["url"], body)
        started = time.perf_counter()
        with thread(question["thread"] or "unused"):
            chunks = await _read_async(*call) if is_async else _read(*call)
        times = {"total": time.perf_counter() - started, "first": chunks[0][0] - started}
        answer = b"".join(chunk for _, chunk in chunks).decode()
        print(json.dumps(times | {"answer": answer}), flush=True)


if __name__ == "__main__":
    with Hook() as hook:
        asyncio.run(main(hook, sys.argv[1:] == ["async"]))

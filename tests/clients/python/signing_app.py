"""Calls `AnthropicBedrock`, which signs as `acme`, through a hook with credentials of its own."""

import asyncio
import json
import sys

import anthropic
from botocore.credentials import Credentials, DeferredRefreshableCredentials

import replaystate_client


def fail_to_refresh():
    raise RuntimeError("the process printed a secret")


def credentials(keys):
    """Each use gives the next key. Without keys, the refresh fails."""
    if not keys:
        return DeferredRefreshableCredentials(fail_to_refresh, "test")
    rotating, remaining = Credentials("", ""), iter(keys)
    rotating.get_frozen_credentials = lambda: Credentials(next(remaining), "stand-in")
    return rotating


def ask(url, body, thread_id, keys, mode="enforce", asynchronous=False, times=1, **options):
    events, error = [], None
    with replaystate_client.Hook(mode=mode, on_event=events.append, timeout=30) as hook:
        http = hook.async_http_client if asynchronous else hook.http_client
        client = (anthropic.AsyncAnthropicBedrock if asynchronous else anthropic.AnthropicBedrock)(
            aws_access_key="acme",
            aws_secret_key="stand-in",
            aws_region="us-east-1",
            base_url=url,
            max_retries=0,
            default_headers={replaystate_client.THREAD_HEADER: thread_id} if thread_id else {},
            http_client=http(aws_credentials=credentials(keys), **options),
        )
        captures, send = [], hook._service._send
        hook._service._send = lambda *given: captures.append(given[1]) or send(*given)
        try:
            for _ in range(times):
                reply = client.messages.create(max_tokens=9, **body)
                reply = asyncio.run(reply) if asynchronous else reply
        except (anthropic.APIError, replaystate_client.ReplayStateError) as raised:
            error = repr(
                raised.__cause__ if type(raised) is anthropic.APIConnectionError else raised
            )
    return {
        "error": error,
        "events": [event.kind for event in events],
        "causes": " ".join(str(event.error) for event in events if event.error),
        "receipts": [bool(answer.receipt) for answer in captures],
    }


for line in sys.stdin:
    print(json.dumps(ask(**json.loads(line))), flush=True)

"""Capture and Prepare without a hook. It needs the service, and no provider."""

import json

from replaystate_client import Client, Target, Wire

target = Target(wire=Wire.WIRE_ANTHROPIC_MESSAGES, url="https://api.anthropic.com")
request = {
    "model": "claude-sonnet-4-5",
    "max_tokens": 2048,
    "messages": [{"role": "user", "content": "Is 91 prime?"}],
}
# What the provider would answer.
answer = {
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-5",
    "stop_reason": "end_turn",
    "content": [
        {"type": "thinking", "thinking": "7 times 13 is 91.", "signature": "ZXhhbXBsZQ=="},
        {"type": "text", "text": "No."},
    ],
}

with Client() as client:
    prepared = client.prepare("example", target, request)
    captured = client.capture("example", target, answer, receipt=prepared.receipt)

    # The history holds the answer without its state, and Prepare puts that back.
    request["messages"] += [
        {"role": "assistant", "content": json.loads(captured.response)["content"]},
        {"role": "user", "content": "And 97?"},
    ]
    prepared = client.prepare("example", target, request)
    print("restored:", json.loads(prepared.request)["messages"][1]["content"][0]["thinking"])

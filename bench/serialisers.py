"""How an application turns its request into bytes."""

import json

import msgspec


def stdlib(request):
    """With the settings of the `openai` SDK and httpx."""
    return json.dumps(request, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()


# The Python client takes a dict, and serialises it with msgspec.
SERIALISERS = {"json": stdlib, "msgspec": msgspec.json.encode, "client": lambda request: request}

"""How an application turns its request into bytes."""

import json

import msgspec
from blake3 import blake3


def stdlib(request):
    """With the settings of the `openai` SDK and httpx."""
    return json.dumps(request, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()


def digest(body):
    """Stands for a body until it is checked. Keeping each would time the kernel's page faults."""
    return blake3(body).hexdigest()


# The Python client takes a dict, and serialises it with msgspec.
SERIALISERS = {"json": stdlib, "msgspec": msgspec.json.encode, "client": lambda request: request}

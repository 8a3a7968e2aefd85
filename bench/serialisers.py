"""How an application turns its request into bytes. Both sides of a comparison use the same one."""

import json

import msgspec


def stdlib(request):
    """With the settings of the `openai` SDK and httpx."""
    return json.dumps(request, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()


SERIALISERS = {"json": stdlib, "msgspec": msgspec.json.encode}

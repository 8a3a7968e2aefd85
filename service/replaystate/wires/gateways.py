"""Which provider stands behind a gateway, in OpenRouter's terms."""

import re

from replaystate.wires.exact_json import Object

_SLUGS = {"google": "googlevertex"}  # Where an answer's name is not the request's slug.


def upstream_of(response: Object) -> str:
    name = response.get("provider")
    return _slug(name) if type(name) is str else ""


def pinned_upstreams(fields: Object) -> tuple[str, ...]:
    routing = fields.get("provider")
    if type(routing) is not dict:
        return ()
    names = routing.get("only") or (
        routing.get("allow_fallbacks") is False and routing.get("order")
    )
    return tuple(_slug(name) for name in names if type(name) is str) if type(names) is list else ()


def _slug(name: str) -> str:
    slug = re.sub(r"[^a-z0-9]", "", name[:64].partition("/")[0].lower())
    return _SLUGS.get(slug, slug)

"""Replayed reasoning that a provider took and then left unread, as it reports in its answer."""

from collections.abc import Iterator

from replaystate.wires.access import value_at
from replaystate.wires.exact_json import Object

_REASONS = (
    "model_mismatch",
    "organization_mismatch",
    "end_user_mismatch",
    "prefix_mismatch",
    "turn_boundary",
    "prefix_binding_mismatch",
    "model_binding_mismatch",
    "organization_binding_mismatch",
)


def ignored_reasoning(response: Object) -> Iterator[str]:
    """The reason for each ignored item. They become metric labels, so a new one is `other`."""
    choices = response.get("choices")
    first = choices[0] if type(choices) is list and choices else None
    holders = (
        response,
        response.get("additionalModelResponseFields"),
        value_at(first, ("message", "provider_specific_fields")),
    )
    for holder in holders:
        entries = value_at(holder, ("input_transformations",))
        for entry in entries if type(entries) is list else ():
            kind, action, reason = (value_at(entry, (key,)) for key in ("type", "action", "reason"))
            if kind == "thinking_dropped" or (kind, action) == ("reasoning", "removed"):
                yield reason if reason in _REASONS else "other"

"""Streams with one event for each token, as providers send them."""

from tests.support.conversations import Responses

TOKEN_LENGTH = 4
_STREAMED_KEYS = {"text", "thinking", "partial_json", "arguments", "input"}


def token_events(provider, answer):
    events = provider.events(answer)
    if isinstance(provider, Responses):
        return [each for event in events for each in (*_responses_deltas(event), event)]
    return [each for event in events for each in _split(event) or [event]]


def _tokens(text):
    return [text[at : at + TOKEN_LENGTH] for at in range(0, len(text), TOKEN_LENGTH)]


def _responses_deltas(event):
    """The deltas that come before an event."""
    if event["type"] != "response.output_item.done":
        return []
    item = event["item"]
    place = {"item_id": item["id"], "output_index": event["output_index"]}
    if item["type"] == "reasoning":
        place["summary_index"] = 0
        kind, text = "reasoning_summary_text", item["summary"][0]["text"]
    else:
        kind, text = "function_call_arguments", item["arguments"]
    return [{"type": f"response.{kind}.delta", **place, "delta": each} for each in _tokens(text)]


def _split(value):
    """A copy of `value` for each token of its streamed text. What opens a call stays whole."""
    if isinstance(value, list) and len(value) == 1:
        return [[each] for each in _split(value[0])]
    if isinstance(value, dict) and "name" not in value:
        for key, inner in value.items():
            is_text = key in _STREAMED_KEYS and isinstance(inner, str)
            if pieces := _tokens(inner) if is_text else _split(inner):
                return [value | {key: piece} for piece in pieces]
    return []

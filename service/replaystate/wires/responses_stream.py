"""Between a Responses stream and the whole response."""

from collections.abc import Iterator

from replaystate.wires.access import index_at, object_at, objects_at
from replaystate.wires.exact_json import Object

_ENDINGS = ("response.completed", "response.incomplete", "response.done")


def assemble(events: list[Object]) -> Object | None:
    ending = next((event for event in events if event.get("type") in _ENDINGS), None)
    if ending is None:
        return None
    response = object_at(ending, "response")
    final = dict(enumerate(objects_at(response, "output")))
    finished = [event for event in events if event.get("type") == "response.output_item.done"]
    done = {
        index_at(event, "output_index") if "output_index" in event else at: object_at(event, "item")
        for at, event in enumerate(finished)
    }
    output = [_best(done.get(at), final.get(at)) for at in sorted(done.keys() | final.keys())]
    return response | {"output": output}


def _best(done: Object | None, final: Object | None) -> Object:
    """The item as it was finished. Only xAI may leave the ciphertext to the final snapshot."""
    if done is None or final is None:
        return done or final or {}
    late = not done.get("encrypted_content") and final.get("encrypted_content")
    return final if late and final.get("id") == done.get("id") else done


def events_of(response: Object) -> Iterator[Object]:
    started: Object = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": started}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index}
        inside = at | {"item_id": item.get("id")}
        if item.get("type") == "function_call":
            yield at | {"type": "response.output_item.added", "item": item | {"arguments": ""}}
            kind, arguments = "response.function_call_arguments", item.get("arguments")
            yield inside | {"type": f"{kind}.delta", "delta": arguments}
            yield inside | {
                "type": f"{kind}.done",
                "arguments": arguments,
                "name": item.get("name"),
            }
        elif type(item.get("content")) is list:
            yield at | {"type": "response.output_item.added", "item": item | {"content": []}}
            for number, part in enumerate(objects_at(item, "content")):
                yield from _part_events(inside | {"content_index": number}, part)
        else:
            yield at | {"type": "response.output_item.added", "item": item}
        yield at | {"type": "response.output_item.done", "item": item}
    ending = "incomplete" if response.get("status") == "incomplete" else "completed"
    yield {"type": f"response.{ending}", "response": response}


def _part_events(place: Object, part: Object) -> Iterator[Object]:
    has_text = "text" in part
    yield place | {
        "type": "response.content_part.added",
        "part": part | {"text": ""} if has_text else part,
    }
    if has_text:
        yield place | {"type": "response.output_text.delta", "delta": part["text"], "logprobs": []}
        yield place | {"type": "response.output_text.done", "text": part["text"], "logprobs": []}
    yield place | {"type": "response.content_part.done", "part": part}

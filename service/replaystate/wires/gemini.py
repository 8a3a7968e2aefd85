"""Gemini generateContent. Requests may spell every key in camelCase or in snake_case."""

import re
from collections.abc import Iterator
from itertools import islice

from replaystate.wires import fragments
from replaystate.wires.access import (
    index_at,
    object_at,
    objects_at,
    spelled,
    text_at,
    value_at,
    without,
    without_nulls,
)
from replaystate.wires.base import Answer, Path, Preamble, Wire
from replaystate.wires.errors import WrongShape
from replaystate.wires.exact_json import MAX_DEPTH, Json, Object
from replaystate.wires.message import Part
from replaystate.wires.reading import MessageReader

_SIGNATURE = "thoughtSignature"
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[(\d{1,9})\]|\['([^']*)'\]|\["([^"]*)"\]""")


class Gemini(Wire):
    name = "gemini"
    history_field = "contents"
    content_field = "parts"
    assistant_role = "model"
    roles = frozenset({"", "user", "model", "function", "tool", "system"})
    shapes = frozenset({"thought", _SIGNATURE, "thought_signature"})
    takes_strings = False
    sentinel_path = (_SIGNATURE,)

    def check_request(self, fields: Object, *, has_history: bool) -> None:
        is_lone = value_at(fields, ("contents", "parts")) is not None
        super().check_request(fields, has_history=has_history or is_lone)

    def preamble(self, fields: Object) -> Preamble:
        system = fields.get(spelled(fields, "systemInstruction", "system_instruction"))
        return Preamble(system, tuple(_one_or_many(fields, "tools")))

    def is_assistant(self, item: Object) -> bool:
        """Vertex takes a role in any case, and its examples write `USER`."""
        role = text_at(item, "role")
        return super().is_assistant(item if role.islower() else {"role": role.lower()})

    def blocks(self, item: Object) -> list[Object]:
        if "content" in item:
            raise self.foreign("content")
        return _one_or_many(item, "parts")

    def read_block(self, reader: MessageReader, block: Object) -> None:
        if block.get("thought_signature", "") is None:  # It would set the field a second time.
            block = without(block, "thought_signature")
        super().read_block(reader, block)

    def part(self, block: Object) -> Part:
        if call := object_at(block, _call_key(block)):
            return Part.of_call(block, text_at(call, "id"), text_at(call, "name"), call.get("args"))
        if block.get("text") is not None:
            return Part.of_text(block, text_at(block, "text"))
        return Part("hosted", block)

    def call_id_path(self, block: Object) -> Path:
        return (_call_key(block), "id")

    def result_id_path(self, block: Object) -> Path | None:
        return (_result_key(block), "id") if object_at(block, _result_key(block)) else None

    def result_content(self, block: Object) -> Json:
        return block[_result_key(block)].get("response")

    def answer(self, response: Object) -> Answer | None:
        if response.get("error"):
            return None
        if response.keys().isdisjoint({"candidates", "promptFeedback", "usageMetadata"}):
            raise self.foreign("candidates")
        candidates = objects_at(response, "candidates")

        def rebuild(choices: list[list[Json]]) -> Object:
            rebuilt = [
                candidate | {"content": content} if candidate.get("content") else candidate
                for candidate, [content] in zip(candidates, choices, strict=True)
            ]
            return response | {"candidates": rebuilt} if rebuilt else response

        choices = [[object_at(candidate, "content")] for candidate in candidates]
        return Answer(choices, rebuild, text_at(response, "modelVersion"))

    def assemble(self, events: list[Object], *, closed: bool) -> Object | None:
        response: Object = {}
        candidates: dict[int, Object] = {}
        parts: dict[int, _Parts] = {}
        for event in events:
            if event.get("error"):
                return None
            response |= event
            for candidate in objects_at(event, "candidates"):
                if "finish_reason" in candidate:  # An SDK's dump, and not what the provider sent.
                    raise self.foreign("finish_reason")
                index = index_at(candidate, "index")
                candidates.setdefault(index, {}).update(candidate)
                for part in self.blocks(object_at(candidate, "content")):
                    parts.setdefault(index, _Parts()).add(part)
        if not candidates:
            return response if self.answer(response) and "promptFeedback" in response else None
        if not all(candidate.get("finishReason") for candidate in candidates.values()):
            return None
        for index, streamed in parts.items():
            if streamed.open_call is not None:
                return None
            candidates[index]["content"] = {
                "role": "model",
                "parts": fragments.finish(streamed.parts),
            }
        return response | {"candidates": [candidates[index] for index in sorted(candidates)]}

    def stream(self, response: Object) -> Iterator[Object]:
        yield response

    def call_and_result(
        self, call_id: str, name: str, arguments: Object, result: str
    ) -> list[Object]:
        call = {"functionCall": {"id": call_id, "name": name, "args": arguments}}
        answer = {"functionResponse": {"id": call_id, "name": name, "response": {"output": result}}}
        return [{"role": "model", "parts": [call]}, {"role": "user", "parts": [answer]}]


class _Parts:
    """One candidate's streamed parts, joined as a whole answer would have them."""

    def __init__(self) -> None:
        self.parts: list[Object] = []
        self.open_call: Object | None = None

    def add(self, part: Object) -> None:
        part = without_nulls(part)
        if "functionCall" in part:
            self._add_call(part)
        elif part.keys() <= {"text", "thought", _SIGNATURE}:
            self._add_text(part)
        else:
            self.parts.append(part)

    def _add_text(self, part: Object) -> None:
        text, last = text_at(part, "text"), self.parts[-1] if self.parts else {}
        # A signature closes its part: signed parts are never merged with what follows.
        is_open = type(last.get("text")) is fragments.Text and _SIGNATURE not in last
        if is_open and bool(last.get("thought")) == bool(part.get("thought")):
            last["text"].append(text)
            last |= without(part, "text")
        elif text:
            self.parts.append(part | {"text": fragments.Text([text])})
        elif _SIGNATURE in part:
            self.parts.append(part)

    def _add_call(self, part: Object) -> None:
        fragment = object_at(part, "functionCall")
        if fragment.get("name"):
            self.open_call = part | {
                "functionCall": without(fragment, "partialArgs", "willContinue")
            }
            self.parts.append(self.open_call)
        if self.open_call is None:
            return
        self.open_call |= without(part, "functionCall")
        for argument in objects_at(fragment, "partialArgs"):
            _set_argument(self.open_call["functionCall"], argument)
        if not fragment.get("willContinue"):
            self.open_call = None


def _set_argument(call: Object, argument: Object) -> None:
    found = islice(_PATH_STEP.finditer(text_at(argument, "jsonPath")), MAX_DEPTH)
    steps: list[str | int] = [
        int(index) if index else name or single or double
        for name, index, single, double in (step.groups("") for step in found)
    ]
    unfit = WrongShape("partialArgs.jsonPath", "does not continue the arguments so far")
    if not 0 < len(steps) < MAX_DEPTH // 2:
        raise unfit
    node: Json = call
    key: str | int = "args"
    for step in steps:
        if (node.get(key) if type(node) is dict else node[key]) is None:
            node[key] = [] if type(step) is int else {}
        node, key = node[key], step
        if not isinstance(node, list if type(step) is int else dict):
            raise unfit
        if isinstance(step, int) and isinstance(node, list):
            if step > len(node):
                raise unfit
            if step == len(node):
                node.insert(step, None)
    if "stringValue" not in argument:
        node[key] = argument.get("numberValue", argument.get("boolValue"))
    elif type(growing := node.get(key) if type(node) is dict else node[key]) is fragments.Text:
        growing.append(text_at(argument, "stringValue"))
    else:
        node[key] = fragments.Text([text_at(argument, "stringValue")])


def _one_or_many(node: Object, key: str) -> list[Object]:
    """Google's REST APIs take a lone object for a list of one."""
    return [node[key]] if type(node.get(key)) is dict else objects_at(node, key)


def _call_key(block: Object) -> str:
    return spelled(block, "functionCall", "function_call")


def _result_key(block: Object) -> str:
    return spelled(block, "functionResponse", "function_response")

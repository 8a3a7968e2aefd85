"""Assembles a Chat Completions stream, which has no final snapshot."""

from replaystate.wires import fragments
from replaystate.wires.access import index_at, object_at, objects_at, text_at, without
from replaystate.wires.exact_json import Object
from replaystate.wires.fields import EXTRAS

_GROWING = frozenset(
    {
        "content",
        "refusal",
        "reasoning",
        "reasoning_content",
        "reasoning_text",
        "arguments",
        "input",
        "transcript",
    }
)
_GROWING_IN_ENTRIES = frozenset({"text", "summary", "thinking", "signature"})
_ENTRY_LISTS = ("reasoning_details", "thinking_blocks")
_CHUNK_ENTRIES = {"text": "", "thinking": "thinking", "reasoning": "summary"}  # Those that grow.
_CHUNK_FIELDS = ("delta", "text", "token_id", "channel")  # Of one chunk, not of the answer.


def assemble_chat(events: list[Object], *, closed: bool) -> Object | None:
    response: Object = {}
    choices: dict[int, _Choice] = {}
    for event in events:
        if event.get("error"):
            return None
        response |= {key: value for key, value in event.items() if value or key not in response}
        for choice in objects_at(event, "choices"):
            choices.setdefault(index_at(choice, "index"), _Choice()).add(choice)
    # Some providers send no finish reason, and end with the usage alone.
    closed = closed or bool(events[-1].get("usage") and not events[-1].get("choices"))
    whole = [choices[index].finish() for index in sorted(choices)]
    reasons = [choice.get("finish_reason") for choice in whole]
    if not whole or "error" in reasons or not (closed or all(reasons)):
        return None
    return without(response, "obfuscation", "p") | {"object": "chat.completion", "choices": whole}


class _Choice:
    def __init__(self) -> None:
        self._fields: Object = {}
        self._message: Object = {"role": "assistant", "content": None}
        self._chunks: list[Object] = []  # The content, once it is more than a string.
        self._calls: list[Object] = []
        self._calls_by_index: dict[int, Object] = {}
        self._entries: dict[str, list[Object]] = {}

    def add(self, choice: Object) -> None:
        fragments.absorb(self._fields, without(choice, *_CHUNK_FIELDS), frozenset())
        delta = object_at(choice, "delta")
        for call in objects_at(delta, "tool_calls"):
            self._add_call(call)
        for field in _ENTRY_LISTS:
            for entry in objects_at(delta, field):
                _add_entry(self._entries.setdefault(field, []), entry)
        rest = without(delta, "tool_calls", *_ENTRY_LISTS, *_CHUNK_FIELDS)
        if self._chunks or type(delta.get("content")) is list:
            self._add_chunks(delta)
            rest = without(rest, "content")
        if type(extras := rest.get(EXTRAS)) is dict:
            # LiteLLM repeats its fragments here.
            rest[EXTRAS] = without(extras, *_ENTRY_LISTS, "reasoningContent")
        fragments.absorb(self._message, rest, _GROWING)

    def _add_call(self, fragment: Object) -> None:
        index = None if fragment.get("index") is None else index_at(fragment, "index")
        if index is None:
            call = self._calls[-1] if self._calls else None
        else:
            call = self._calls_by_index.get(index)
        call_id, name = text_at(fragment, "id"), object_at(fragment, "function").get("name")
        # Gemini numbers every call 0, or none of them.
        if call is None or (name and (call_id != call.get("id") if call_id else index is None)):
            call = {}
            self._calls.append(call)
        if index is not None:
            self._calls_by_index[index] = call
        fragments.absorb(call, without(fragment, "index"), _GROWING)

    def _add_chunks(self, delta: Object) -> None:
        """Mistral's and Databricks' content alternates between a string and a list of chunks."""
        if earlier := fragments.finish(self._message["content"]):
            self._chunks.append({"type": "text", "text": earlier})
            self._message["content"] = None
        content = delta.get("content")
        chunks = [{"type": "text", "text": content}] if type(content) is str else None
        for chunk in chunks or objects_at(delta, "content"):
            kind, last = text_at(chunk, "type"), self._chunks[-1] if self._chunks else {}
            if kind not in _CHUNK_ENTRIES or kind != last.get("type"):
                if kind == "text" and not chunk.get("text"):
                    continue
                last = {}
                self._chunks.append(last)
            key = _CHUNK_ENTRIES.get(kind, "")
            if type(chunk.get(key)) is list:
                if type(last.get(key)) is not list:
                    last[key] = []
                for entry in objects_at(chunk, key):
                    _add_entry(last[key], entry)
                chunk = without(chunk, key)
            fragments.absorb(last, chunk, frozenset({"text"}))

    def finish(self) -> Object:
        message = self._message | self._entries
        if self._chunks:
            message["content"] = self._chunks
        if self._calls:
            message["tool_calls"] = self._calls
        whole: Object = fragments.finish(self._fields | {"message": message})
        return whole


def _add_entry(entries: list[Object], fragment: Object) -> None:
    """Continue the last entry if the fragment belongs to it. A signature comes last, and closes."""
    last = entries[-1] if entries else {}
    is_text = not _GROWING_IN_ENTRIES.isdisjoint(fragment) and "data" not in fragment
    same = all(fragment.get(key) in (None, last.get(key)) for key in ("type", "index"))
    has_words = any(fragment.get(key) for key in ("text", "summary", "thinking"))
    signature = last.get("signature")
    so_far = signature[-1] if type(signature) is fragments.Text else ""
    # Nothing follows base64's padding, so what comes then is another signature.
    is_another = so_far.endswith("=") and text_at(fragment, "signature").strip("=")
    is_closed = so_far and (has_words or is_another)
    if not (last and is_text and same) or is_closed:
        last = {}
        entries.append(last)
    elif (
        has_words
        and fragment.get("signature")
        and fragment.get("thinking") == fragments.finish(last.get("thinking"))
    ):
        fragment = without(fragment, "thinking")  # LiteLLM repeats the whole text when it signs.
    fragments.absorb(last, fragment, _GROWING_IN_ENTRIES)

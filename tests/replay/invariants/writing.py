"""Writes the model's histories and answers on each wire."""

from dataclasses import replace

from tests.replay.invariants.exact import spell
from tests.replay.invariants.model import Call, Novel, Said, Style, User

SNAKE_CASE = {"functionCall": "function_call", "thoughtSignature": "thought_signature"}


class Writer:
    history = "messages"
    content = "content"
    assistant = "assistant"
    takes_strings = True

    def __init__(self, wire):
        self.wire = wire

    def items(self, entry):
        if isinstance(entry, User):
            blocks = [self.user_text(entry.text)]
            blocks += [self.novel(entry.novel)] if entry.novel else []
            return [self.message("user", blocks, strings=True) | entry.extra]
        style = entry.style
        groups = self._groups(entry)
        items = self.turn([self.text("")], {}, style) if style.padded and entry.parts else []
        fields = {
            name: value
            for piece in self._pieces(entry, "message")
            for name, value in piece.value.items()
        } | entry.extra
        if not style.split or not groups:
            groups = [([b for bs, _ in groups for b in bs], [r for _, rs in groups for r in rs])]
        waiting = []
        for blocks, results in groups:
            items += self.turn(blocks, fields, style)
            fields, waiting = {}, waiting + results
            if waiting and self._may_interleave(entry):
                items, waiting = items + self.results(waiting), []
        return items + (self.results(waiting) if waiting else [])

    @staticmethod
    def _may_interleave(said):
        return said.style.split == "results" and isinstance(
            said.parts[-1:] and said.parts[-1], Call
        )

    def _is_native(self, said):
        return said.turn is not None and said.turn.provider.wire == self.wire

    def _pieces(self, said, place, at=None):
        if not said.style.inline or not self._is_native(said):
            return []
        return [p for p in said.turn.pieces if p.place == place and at in (None, p.at)]

    def _groups(self, said):
        """For each part, its blocks with the state before them, and its result."""
        style, results, groups = said.style, iter(said.results), []
        if style.folded and not style.inline and said.turn and said.turn.reasoning and said.parts:
            reasoning = "\n\n".join(said.turn.reasoning)
            lead = [self.text(f"<think>\n{reasoning}\n</think>\n\n")]
        else:
            lead = []
        if not said.parts:
            return [([piece.value for piece in self._pieces(said, "block")], [])]
        carried = ""
        for at, part in enumerate(said.parts):
            lead += [piece.value for piece in self._pieces(said, "block", at)]
            answered = []
            if isinstance(part, str):
                following = said.parts[at + 1 : at + 2]
                if style.merged and following and isinstance(following[0], str):
                    carried += part
                    continue
                block, carried = self.text(carried + part), ""
            elif isinstance(part, Novel):
                if not self._is_native(said):
                    continue
                block = self.novel(part)
            else:
                call_id = part.id or self.invented_id(said, at)
                call_id += "".join(piece.value for piece in self._pieces(said, "id", at))
                part = replace(part, id=call_id)
                block = self.call(part, style)
                answered = [self.result(part, next(results))] if said.results else []
            for piece in self._pieces(said, "part", at):
                block |= piece.value
            blocks = [*lead, self.finish(block, said, at)]
            if isinstance(part, str) and groups and _was_one_string(said, at):
                groups[-1][0].extend(blocks)
            else:
                groups.append((blocks, answered))
            lead = []
        return groups

    def invented_id(self, said, at):
        return f"made_{said.turn.number if said.turn else 0}_{at}"

    def finish(self, block, said, at):
        return block

    def text(self, text):
        return {"type": "text", "text": text}

    def user_text(self, text):
        return self.text(text)

    def novel(self, novel):
        return {"type": "novel_block", "novel": novel.value}

    def message(self, role, blocks, *, strings=False):
        if strings and self.takes_strings and all(b.keys() == {"type", "text"} for b in blocks):
            return {"role": role, self.content: "".join(block["text"] for block in blocks)}
        return {"role": role, self.content: blocks}

    def turn(self, blocks, fields, style):
        return [self.message(self.assistant, blocks, strings=style.strings) | fields]

    def results(self, blocks):
        return [self.message("user", blocks)]

    def request(self, model, tools, items):
        return {"model": model, self.history: items} | self.tools(tools)

    def answer_items(self, turn):
        return self.items(Said(turn, turn.parts, style=Style(inline=True)))


def _was_one_string(said, at):
    """Chat answers and Gemini streams join their texts. No client cuts a message inside one."""
    joins = said.turn and said.turn.provider.wire in ("openai_chat", "gemini")
    return joins and isinstance(said.parts[at - 1], str)


def _arguments(call, style):
    if not style.respelled:
        return spell(call.arguments)
    return spell(call.arguments, spacing="spaced", escape=True, sort=True) if call.arguments else ""


def _input(call, style):
    return dict(sorted(call.arguments.items())) if style.respelled else call.arguments


class Responses(Writer):
    history = "input"

    def text(self, text):
        return {"type": "output_text", "text": text}

    def user_text(self, text):
        return {"type": "input_text", "text": text}

    def call(self, call, style):
        named = {"type": "function_call", "call_id": call.id, "name": call.name}
        return named | {"arguments": _arguments(call, style)}

    def result(self, call, output):
        return {"type": "function_call_output", "call_id": call.id, "output": output}

    def finish(self, block, said, at):
        if block["type"] == "output_text":
            block = self._item(block, said.style)
        if not said.style.item_ids or not self._is_native(said) or "novel" in block:
            return block
        kind = "fc" if "call_id" in block else "msg"
        return block | {"id": f"{kind}_{said.turn.number:024}_{at}", "status": "completed"}

    def _item(self, block, style):
        return {"type": "message"} | self.message("assistant", [block], strings=style.strings)

    def turn(self, blocks, fields, style):
        items = [self._item(b, style) if b["type"] == "output_text" else b for b in blocks]
        if items and items[-1]["type"] != "reasoning":
            items[-1] = items[-1] | fields
        return items

    def results(self, blocks):
        return blocks

    def tools(self, names):
        return {"store": False, "tools": [{"type": "function", "name": name} for name in names]}

    def response(self, turn):
        output = self.answer_items(turn)
        return {"object": "response", "status": "completed", "store": False, "output": output}


class Chat(Writer):
    def call(self, call, style):
        function = {"name": call.name, "arguments": _arguments(call, style)}
        return {"id": call.id, "type": "function", "function": function}

    def result(self, call, output):
        return {"role": "tool", "tool_call_id": call.id, "content": output}

    def turn(self, blocks, fields, style):
        calls = [block for block in blocks if "function" in block]
        content = [block for block in blocks if "function" not in block]
        [message] = super().turn(content, fields, style)
        if not content and not style.respelled:
            message["content"] = None
        return [message | ({"tool_calls": calls} if calls else {})]

    def results(self, blocks):
        return blocks

    def tools(self, names):
        return {"tools": [{"type": "function", "function": {"name": name}} for name in names]}

    def response(self, turn):
        [message] = self.items(Said(turn, turn.parts, style=Style(inline=True, strings=True)))
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {"object": "chat.completion", "choices": [choice]}


class Anthropic(Writer):
    def call(self, call, style):
        return {"type": "tool_use", "id": call.id, "name": call.name, "input": _input(call, style)}

    def result(self, call, output):
        return {"type": "tool_result", "tool_use_id": call.id, "content": output}

    def tools(self, names):
        return {"tools": [{"name": name, "input_schema": {"type": "object"}} for name in names]}

    def response(self, turn):
        [message] = self.answer_items(turn)
        return {"type": "message"} | message | {"stop_reason": "end_turn"}


class Untyped(Writer):
    """Wires on which a block's key says what it is."""

    takes_strings = False

    def text(self, text):
        return {"text": text}

    def novel(self, novel):
        return {"novel": novel.value}

    def request(self, model, tools, items):
        return self.tools(tools) | {self.history: items}


class Gemini(Untyped):
    history = "contents"
    content = "parts"
    assistant = "model"

    def invented_id(self, said, at):
        return super().invented_id(said, at) if said.style.invents_ids else ""

    def call(self, call, style):
        arguments = {} if style.respelled and not call.arguments else {"args": _input(call, style)}
        return {"functionCall": self._named(call) | arguments}

    def result(self, call, output):
        return {"functionResponse": self._named(call) | {"response": {"output": output}}}

    @staticmethod
    def _named(call):
        return {"name": call.name} | ({"id": call.id} if call.id else {})

    def finish(self, block, said, at):
        if not said.style.respelled:
            return block
        if signature := block.get("thoughtSignature"):
            block["thoughtSignature"] = signature.replace("+", "-").replace("/", "_")
        return {SNAKE_CASE.get(key, key): value for key, value in block.items()}

    def tools(self, names):
        return {"tools": [{"functionDeclarations": [{"name": name} for name in names]}]}

    def response(self, turn):
        [content] = self.answer_items(turn)
        return {"candidates": [{"content": content, "finishReason": "STOP"}]}


class Bedrock(Untyped):
    def call(self, call, style):
        return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": _input(call, style)}}

    def result(self, call, output):
        return {"toolResult": {"toolUseId": call.id, "content": [{"text": output}]}}

    def tools(self, names):
        return {"toolConfig": {"tools": [{"toolSpec": {"name": name}} for name in names]}}

    def response(self, turn):
        [message] = self.answer_items(turn)
        return {"output": {"message": message}, "stopReason": "end_turn"}


WRITERS = {
    wire: writer(wire)
    for wire, writer in {
        "openai_responses": Responses,
        "openai_chat": Chat,
        "anthropic_messages": Anthropic,
        "gemini": Gemini,
        "bedrock_converse": Bedrock,
    }.items()
}

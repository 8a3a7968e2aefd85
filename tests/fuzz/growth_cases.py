"""Inputs that are large in one way each. A case takes a size and returns the call to measure."""

from functools import partial

from replaystate import replay
from tests.replay.invariants.backends import Core
from tests.replay.invariants.exact import Literal, dump
from tests.replay.invariants.model import Call, Said, Style, User
from tests.replay.invariants.providers import WIRES, on_wire, signature_in_id
from tests.replay.invariants.story import minted
from tests.replay.invariants.streams import events_of
from tests.replay.invariants.writing import WRITERS

CASES = {}
INLINE = Style(inline=True)
CHAT = on_wire("openai_chat")[0]
LITELLM = next(p for p in on_wire("openai_chat") if p.issue is signature_in_id)


def case(build):
    CASES[build.__name__] = build


def on_every_wire(build):
    for wire in WIRES:
        CASES[f"{build.__name__}/{wire}"] = partial(build, on_wire(wire)[0])
    return build


def body(provider, history):
    writer = WRITERS[provider.wire]
    items = [item for entry in history for item in writer.items(entry)]
    return dump(writer.request(provider.model, [], items))


def answer(turn):
    return WRITERS[turn.provider.wire].response(turn)


def preparing(provider, history, captured=(), *, asked=False):
    core = Core()
    receipt = core.prepare(provider, body(provider, [User("Go.")])).receipt if asked else b""
    for turn in captured:
        core.capture(provider, receipt, dump(answer(turn)))
    return partial(core.prepare, provider, body(provider, [User("Go."), *history]))


def capturing(provider, events):
    return partial(Core().capture, provider, b"", events=[dump(event) for event in events])


def calls(n):
    return [Call(f"call_{at:024}", "look", {"n": at}) for at in range(n)]


@on_every_wire
def run_of_unknown_turns(provider, n):
    turns = [minted(provider, at, [f"Text {at}."]) for at in range(n)]
    return preparing(provider, [Said(turn, turn.parts, style=INLINE) for turn in turns])


@on_every_wire
def run_of_captured_turns(provider, n):
    turns = [minted(provider, at, [f"Text {at}."]) for at in range(n)]
    return preparing(provider, [Said(turn, turn.parts) for turn in turns], turns)


@on_every_wire
def run_of_look_alikes(provider, n):
    turns = [minted(provider, 1, ["Done."]), minted(provider, 2, ["Done."] * 200)]
    return preparing(provider, [Said(None, ["Done."])] * n, turns)


@on_every_wire
def run_of_refused_calls(provider, n):
    [call] = calls(1)
    history = [Said(None, [call]), Said(None, ["Text."])] * n
    return preparing(provider, [*history, Said(None, calls(2)[1:])], [minted(provider, 1, [call])])


@on_every_wire
def run_of_reasoning(provider, n):
    turns = [minted(provider, at, ["Text."]) for at in range(n)]
    history = [Said(turn, [], style=INLINE) for turn in turns]
    return preparing(provider, [*history, Said(None, ["Text."])], turns[:1])


@on_every_wire
def regenerated_equal_answers(provider, n):
    turns = [minted(provider, at, ["Done."]) for at in range(n)]
    return preparing(provider, [Said(None, ["Done."]), User("Go.")] * n, turns, asked=True)


@on_every_wire
def parallel_calls(provider, n):
    turn = minted(provider, 1, calls(n))
    return preparing(provider, [Said(turn, turn.parts, ["ok"] * n)], [turn])


@on_every_wire
def split_calls(provider, n):
    turn = minted(provider, 1, calls(n))
    return preparing(provider, [Said(turn, turn.parts, ["ok"] * n, Style(split="results"))], [turn])


@on_every_wire
def paragraphs(provider, n):
    turn = minted(provider, 1, ["a\n\n" * n])
    return preparing(provider, [Said(turn, ["a\n\n" * n + "b"])], [turn])


@on_every_wire
def streamed_calls(provider, n):
    return capturing(provider, events_of(provider.wire, answer(minted(provider, 1, calls(n)))))


@on_every_wire
def unknown_fields_in_a_run(provider, n):
    return preparing(provider, [Said(None, ["a"], extra={f"x_{at}": 1}) for at in range(n)])


@case
def signed_calls_without_results(n):
    turns = [minted(LITELLM, at, [call]) for at, call in enumerate(calls(n))]
    history = [entry for turn in turns for entry in (Said(turn, turn.parts), User("Go."))]
    return preparing(LITELLM, history, turns)


def _thinking(text, reasoning):
    core = Core()
    message = {"role": "assistant", "content": "Done.", "reasoning_content": reasoning}
    core.capture(CHAT, b"", dump({"choices": [{"message": message, "finish_reason": "stop"}]}))
    return partial(core.prepare, CHAT, body(CHAT, [User("Go."), Said(None, [text])]))


@case
def think_sections(n):
    text = "".join(f"<think>{at}!</think>" for at in range(n))
    return _thinking(text + "Done.", "0123456789" * n)


@case
def unclosed_think_tags(n):
    return _thinking("<think>" * n, "why")


@case
def thinking_inside_merged_text(n):
    provider, core = on_wire("anthropic_messages")[0], Core()
    thinking = {"type": "thinking", "thinking": "", "signature": "c2lnbmF0dXJl"}
    content = [thinking, {"type": "text", "text": "Some words."}] * n
    core.capture(provider, b"", dump({"type": "message", "content": content}))
    history = [User("Go."), Said(None, ["Some words." * n])]
    return partial(core.prepare, provider, body(provider, history))


@case
def top_level_fields(n):
    fields = {f"é{at}": 1 for at in range(n)}
    return partial(Core().prepare, CHAT, dump(fields | {"messages": [{"role": "user"}]}))


@case
def long_number(n):
    call = Call("call_0", "look", {"n": Literal("7" * 16 * n + ".5")})
    return preparing(CHAT, [Said(None, [call])])


@case
def surrogate_under_deep_nesting(n):
    nested = ["\ud800"] * n
    for _ in range(150):
        nested = [nested]
    return preparing(CHAT, [Said(None, [Call("call_0", "look", {"a": nested})])])


def _chunks(deltas):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    return capturing(CHAT, [*chunks, {"choices": [{"delta": {}, "finish_reason": "stop"}]}])


@case
def signature_fragments(n):
    words = {"thinking_blocks": [{"type": "thinking", "thinking": "word "}]}
    signature = {"thinking_blocks": [{"type": "thinking", "signature": "c2ln"}]}
    return _chunks([words] * n + [signature] * n)


@case
def alternating_content(n):
    thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": "why"}]}]
    return _chunks([{"content": thinking}, {"content": "a"}] * n)


@case
def message_deltas(n):
    deltas = [{"type": "message_delta", "delta": {f"x_{at}": 1}} for at in range(n)]
    start = {"type": "message_start", "message": {"content": []}}
    return capturing(on_wire("anthropic_messages")[0], [start, *deltas, {"type": "message_stop"}])


def _argument_path(unit, n):
    call = {"name": "look", "partialArgs": [{"jsonPath": "$" + unit * n, "stringValue": "a"}]}
    candidate = {"content": {"parts": [{"functionCall": call}]}, "finishReason": "STOP"}
    return capturing(on_wire("gemini")[0], [{"candidates": [candidate]}])


def _redacting(unit, n):
    return partial(
        replay.redact, dump([unit * n, 'signature":"' + unit * n, "signature" + unit * n])
    )


def _recovering(unit, n):
    core = Core()
    receipt = core.prepare(CHAT, body(CHAT, [User("Go.")])).receipt
    return partial(core.recover, CHAT, receipt, unit.encode() * n)


def _locating(unit, n):
    """A URL has at most 8,192 characters, so larger sizes add more URLs."""
    path = (unit * n)[: min(n, 8000)] + "!"
    urls = [f"https://host{at}.example/{path}" for at in range(1 + n // 8000)]
    request = body(CHAT, [User("Go.")])
    asked = request, replay.Options(), 1
    targets = [replay.Target(CHAT.wire, url) for url in urls]
    return lambda: [replay.prepare(replay.Thread(), Core.book, t, *asked) for t in targets]


_REPEATED = {
    _argument_path: ["['", '["', "[1", ".a"],
    _redacting: ["\\", "gAAAA", "__thought__", "signature:", 'data"=', " ", "[", "\\/"],
    _recovering: ["\\u00", "[", "`"],
    _locating: ["/model/", "/models/", "/v1", "/projects/a", "%2F", "1"],
}
CASES |= {
    f"{build.__name__[1:]}/{unit}": partial(build, unit)
    for build, units in _REPEATED.items()
    for unit in units
}

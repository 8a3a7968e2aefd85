"""Capture: splits an answer into a record to store and a response without state."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from replaystate.replay.deciding.binding import lead_of
from replaystate.replay.matching import demotion
from replaystate.replay.matching.carrier import hosted_ids, layout_of, openings_of, tools_of
from replaystate.replay.matching.context import twin_of
from replaystate.replay.matching.sighting import Sighting
from replaystate.replay.profiles.book import ProfileBook, Resolved
from replaystate.replay.records import NewRecord, Receipt, Turn, Twin, encode
from replaystate.replay.targets import Origin, Target, with_model
from replaystate.wires import WIRES, digests
from replaystate.wires.base import Answer
from replaystate.wires.content import compaction_digests
from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import dump, parse_object
from replaystate.wires.fields import without_state_in_extras
from replaystate.wires.ignored import ignored_reasoning
from replaystate.wires.message import Message, think_sections
from replaystate.wires.piece import reasoning_of
from replaystate.wires.spellings import MAX_MODEL_LENGTH, deployment_in_url
from replaystate.wires.validation import check_state

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_DONE = b"[DONE]"


class Captured(Struct, gc=False):
    target: Resolved
    records: list[NewRecord] = []  # One for each alternative answer.
    response: bytes = b""
    reasoning: str = ""
    events: list[bytes] = []
    ignored: dict[str, int] = {}  # Its keys are from a fixed set.


def capture(
    book: ProfileBook,
    target: Target,
    receipt: Receipt | None,
    response: bytes,
    events: Sequence[bytes],
    *,
    return_events: bool = False,
) -> Captured:
    wire = WIRES[book.locate(target).origin.wire]
    if bool(response) == bool(events):
        raise BadInput("response", "set either `response` or `events`")
    source = "response" if response else "events"
    whole = parse_object(response, source) if response else None
    payloads = [
        parse_object(event, f"events[{at}]")
        for at, event in enumerate(events)
        if event.strip() not in (b"", _DONE)
    ]
    try:
        if payloads:
            whole = wire.assemble(payloads, closed=events[-1].strip() == _DONE)
        answer = None if whole is None else wire.answer(whole)
        if whole is None or answer is None:
            return Captured(book.locate(target))
        messages = [wire.read(choice) for choice in answer.choices]
        for message in messages:
            for piece in (*message.pieces, *message.fillers):
                check_state(piece)
        reissued = [digests.of_opaque(blob) for blob in wire.reissued(payloads)] if payloads else []
        choices = [wire.write(message, [])[0] for message in messages]
        public = without_state_in_extras(answer.rebuild(choices))
        stream = [dump(event) for event in wire.stream(public)] if return_events else []
    except BadInput as error:
        raise error.within(source, payloads or whole) from None
    model = receipt.model if receipt else deployment_in_url(target.url) or answer.model
    producer = _producer(book, with_model(target, model), answer)
    reasonings = [reasoning_of(message.pieces) for message in messages]
    turns = [
        _turn(producer.origin, receipt, answer, message, reasoning, reissued)
        for message, reasoning in zip(messages, reasonings, strict=True)
    ]
    readable = [
        reasoning or "\n\n".join(map(str.strip, think_sections(message.parts)))
        for message, reasoning in zip(messages, reasonings, strict=True)
    ]
    ignored = list(ignored_reasoning(whole))
    return Captured(
        producer,
        [NewRecord(encode(t), t.id, t.carrier) for t in turns if t.carrier or t.compactions],
        dump(public),
        _LONE_SURROGATE.sub("\ufffd", readable[0]) if readable else "",
        stream,
        Counter(ignored) if ignored else {},
    )


def _producer(book: ProfileBook, target: Target, answer: Answer) -> Resolved:
    """The answer's model is another name for the target's, unless a gateway changed family."""
    asked = book.locate(target)
    answered = book.locate(target._replace(model=answer.model[-MAX_MODEL_LENGTH:]))
    families = {asked.profile.family, answered.profile.family}
    return answered if len(families) == 2 and all(families) else asked


def _turn(
    origin: Origin,
    receipt: Receipt | None,
    answer: Answer,
    message: Message,
    reasoning: str,
    reissued: list[bytes],
) -> Turn:
    parts = message.parts
    seen = Sighting(message)  # As a request will show it.
    carrier = seen.carrier if answer.replayable else b""
    pieces = message.pieces if carrier else []
    call_ids, item_ids = seen.call_ids, seen.item_ids()
    compactions = [m for p in parts if p.kind == "compaction" for m in compaction_digests(p)]
    asked = receipt.asked if receipt else None
    request = asked.setting + asked.chain + asked.link if asked else b""
    digest = demotion.reasoning_digest(reasoning)
    content = [carrier, call_ids, item_ids, compactions, message.opaque, digest]
    return Turn(
        id=digests.digest(encode([origin, request, content])),
        origin=origin,
        upstream=answer.upstream,
        stored=answer.stored,
        asked=asked,
        twin=twin_of(carrier, call_ids, receipt.unmatched) if receipt and carrier else Twin.NONE,
        carrier=carrier,
        openings=openings_of(parts),
        layout=layout_of(parts),
        call_ids=call_ids,
        tools=tools_of(seen.calls),
        item_ids=item_ids,
        hosted=hosted_ids(parts),
        compactions=compactions,
        pieces=pieces,
        opaque=message.opaque,
        reissued=[blob for blob in reissued if blob not in message.opaque],
        reasoning=digest,
        own_think=[demotion.think_digest(section) for section in think_sections(parts)],
        lead=lead_of(WIRES[origin.wire], parts, pieces),
    )

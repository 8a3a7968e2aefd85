"""What a request says around its history, and the edits that Prepare makes there."""

from msgspec import Struct
from msgspec.structs import replace

from replaystate.replay.deciding.binding import Setting
from replaystate.replay.deciding.cures import cures_for
from replaystate.replay.deciding.destination import Destination, Options
from replaystate.replay.folding.splice import Edit
from replaystate.replay.profiles.book import ProfileBook
from replaystate.replay.records import Cure
from replaystate.replay.targets import Target, with_model
from replaystate.wires.base import Wire
from replaystate.wires.body import Body
from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import dump

_BYTES_PER_NAME = 200


class Frame(Struct, frozen=True):
    """Most steps change only the history, and so have the frame of the step before."""

    tail: bytes  # The digest of the bytes after the history.
    before: list[Edit]
    after: list[Edit]  # Their offsets count from the end of the history.
    asks_for_ciphertext: bool
    size: int  # The memory that a request can make it hold.


def frame_of(
    body: Body, wire: Wire, target: Target, options: Options, book: ProfileBook, cures: list[Cure]
) -> tuple[Destination, Frame]:
    wire.check_request(body.fields, has_history=body.head is not None)
    try:
        preamble = wire.preamble(body.fields)
    except BadInput as error:
        raise error.within("request", body.fields) from None
    resolved = book.locate(with_model(target, body.fields.get("model")))
    cured = cures_for(resolved, cures, book)
    to = Destination(
        wire,
        resolved,
        cured.applied_to(resolved.profile),
        cured,
        options,
        Setting.of(preamble),
        replace(preamble, system=None, tools=()),
        book,
    )
    before = [Edit(0, body.bom, b"")] if body.bom else []  # Providers refuse a byte order mark.
    after = []
    asking = _ask_for_ciphertext(to, target, body)
    if asking and asking.end <= body.history_start:
        before.append(asking)
    elif asking:
        after.append(asking.moved(-body.history_end))
    names = (*to.setting.deferred, *to.terms.upstreams)
    size = (len(asking.data) if asking else 0) + sum(_BYTES_PER_NAME + len(name) for name in names)
    return to, Frame(body.tail, before, after, asking is not None, size)


def _ask_for_ciphertext(to: Destination, target: Target, body: Body) -> Edit | None:
    when = to.profile.request_ciphertext
    if when == "never" or (when == "when_storing" and not to.wire.relies_on_ids(body.fields)):
        return None
    asked = to.wire.ask_for_ciphertext(target.url, body.fields)
    if not asked:
        return None
    name, value = asked
    if span := body.spans.get(name):
        return Edit(span.start, span.end, dump(value))
    return Edit(body.closing, body.closing, b",%b:%b" % (dump(name), dump(value)))

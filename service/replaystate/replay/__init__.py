"""The replay rules, as functions over values. No clock, no keys, and no I/O but the profiles.

    book = ProfileBook(operator_file)   # Raises ProfileError.
    thread = Thread()                   # Storage adds the records, and caches it.
    prepared = prepare(thread, book, target, request, Options(), now)
    receipt = decode_receipt(prepared.receipt)   # It travels sealed.
    captured = capture(book, target, receipt, response, events)
    for record in captured.records:
        ...  # Append it to the thread, with `receipt.asked.prepared_at`.

`prepare`, `route` and `inspect` need the thread's lock; `capture` and `recover` need no thread.
Results carry the `Resolved` target, whose `profile.provider` is a bounded label. Calls raise
`BadInput`, `ForeignConversation` and `CorruptState`, whose messages never quote content.
"""

from replaystate.replay.capture import Captured, capture
from replaystate.replay.correct import correct
from replaystate.replay.deciding.destination import Options
from replaystate.replay.errors import CorruptState, ForeignConversation, ProfileError
from replaystate.replay.inspect import Inspection, inspect
from replaystate.replay.outcomes import Action, Outcome, Reason, Repair, RepairKind
from replaystate.replay.prepare import Prepared, prepare
from replaystate.replay.profiles.book import ProfileBook, Resolved
from replaystate.replay.records import NewRecord, Receipt, decode_receipt
from replaystate.replay.recover import Recovery, Verdict, recover
from replaystate.replay.route import Routing, route
from replaystate.replay.targets import Origin, Target
from replaystate.replay.thread import Thread
from replaystate.wires.errors import BadInput, TooDeep
from replaystate.wires.redact import redact, redact_text

__all__ = [
    "Action",
    "BadInput",
    "Captured",
    "CorruptState",
    "ForeignConversation",
    "Inspection",
    "NewRecord",
    "Options",
    "Origin",
    "Outcome",
    "Prepared",
    "ProfileBook",
    "ProfileError",
    "Reason",
    "Receipt",
    "Recovery",
    "Repair",
    "RepairKind",
    "Resolved",
    "Routing",
    "Target",
    "Thread",
    "TooDeep",
    "Verdict",
    "capture",
    "correct",
    "decode_receipt",
    "inspect",
    "prepare",
    "recover",
    "redact",
    "redact_text",
    "route",
]

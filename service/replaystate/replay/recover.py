"""Recover: a verdict from the receipt and the error alone, so it is the same every time."""

from enum import IntEnum
from typing import NamedTuple

from replaystate.replay.profiles.book import ProfileBook, Resolved
from replaystate.replay.profiles.profile import LEARNABLE
from replaystate.replay.profiles.rejections import classify
from replaystate.replay.records import CURE_LOOKUP, Cure, NewRecord, Receipt, Sent, encode
from replaystate.replay.targets import Target, with_model
from replaystate.wires import digests


class Verdict(IntEnum):
    RETRY = 1
    UNRELATED = 2
    GIVE_UP = 3


class Recovery(NamedTuple):
    target: Resolved
    verdict: Verdict
    rejection: str = ""  # From a fixed set.
    advice: str = ""
    record: NewRecord | None = None  # To be stored before the verdict is given.


def recover(
    book: ProfileBook, target: Target, receipt: Receipt, http_status: int, error_body: bytes
) -> Recovery:
    rejecter = book.locate(with_model(target, receipt.model))
    rejection = classify(book.rejections, http_status, error_body)
    if rejection is None:
        return Recovery(rejecter, Verdict.UNRELATED)
    sent = Sent(receipt.sent)
    quarantines = rejection.quarantines and Sent.STATE in sent
    profile = rejecter.profile
    untried = [
        name
        for name in rejection.repairs
        if name not in receipt.learned and LEARNABLE[name].apply(profile) != profile
    ]
    # A quarantine takes state away, and so can make a repair needed that was not before.
    repairs = tuple(name for name in untried if quarantines or LEARNABLE[name].helps_if in sent)
    if not quarantines and not repairs:
        curable = rejection.quarantines or rejection.repairs
        advice = rejection.advice + (" No cure would change this request." if curable else "")
        return Recovery(rejecter, Verdict.GIVE_UP, rejection.name, advice)
    unknown = quarantines and Sent.UNKNOWN_STATE in sent
    at = receipt.asked.prepared_at
    payload = encode(Cure(rejecter.origin, rejection.name, at, quarantines, unknown, repairs))
    record = NewRecord(payload, digests.digest(payload), CURE_LOOKUP)
    return Recovery(rejecter, Verdict.RETRY, rejection.name, rejection.advice, record)

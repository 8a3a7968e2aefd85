"""Receipts as they travel: sealed for one tenant and thread, and marked with their issuer."""

import functools
import hashlib
import json

from replaystate import replay
from replaystate.replay.targets import with_model
from replaystate_storage import InvalidReceiptError, Tenant

_MARK_BYTES = 12


def seal_receipt(tenant: Tenant, thread_id: str, prepared: replay.Prepared) -> bytes:
    return tenant.seal_receipt(thread_id, _mark(prepared.target.origin) + prepared.receipt)


def open_receipt(
    tenant: Tenant, thread_id: str, book: replay.ProfileBook, target: replay.Target, sealed: bytes
) -> replay.Receipt:
    payload = tenant.open_receipt(thread_id, sealed)
    receipt = replay.decode_receipt(payload[_MARK_BYTES:])
    target = with_model(target, receipt.model)
    origin = book.locate(target).origin
    if payload[:_MARK_BYTES] != _mark(origin) or receipt.model not in (target.model, origin.model):
        raise InvalidReceiptError("the receipt was issued for another target")
    return receipt


@functools.lru_cache(1024)
def _mark(origin: replay.Origin) -> bytes:
    issuer = json.dumps([origin.wire, origin.endpoint, origin.account])
    return hashlib.sha256(issuer.encode()).digest()[:_MARK_BYTES]

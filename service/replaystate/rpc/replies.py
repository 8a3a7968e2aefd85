"""Encodes the core's results as replies."""

import functools
from collections.abc import Callable
from typing import TypeVar

from google.protobuf.timestamp_pb2 import Timestamp
from msgspec.structs import asdict

from replaystate import replay
from replaystate.v1 import replaystate_pb2 as pb

RESUME_MISSED = pb.PrepareResponse(resume_missed=True).SerializeToString()

_REQUEST_TAG = pb.PrepareResponse.REQUEST_FIELD_NUMBER << 3 | 2  # Length-delimited.
_CACHED_ENTRIES = 1 << 13
_CACHED_BLOCKS = 1 << 10
_BLOCK_ENTRIES = 64

T = TypeVar("T")


def prepare_reply(prepared: replay.Prepared, receipt: bytes, *, observed: bool) -> bytes:
    """Protobuf merges messages that are concatenated. So the body is copied only once, and the
    outcomes and repairs, which each step repeats, are encoded only once."""
    rest = pb.PrepareResponse(receipt=receipt, observed=observed)
    for point in prepared.resume_points:
        rest.resume_points.add(**asdict(point))
    return b"".join(
        (
            request_header(sum(map(len, prepared.request))),
            *prepared.request,
            rest.SerializeToString(),
            *_encoded(_outcome, prepared.outcomes),
            *_encoded(_repair, prepared.repairs),
        )
    )


def request_header(size: int) -> bytes:
    """What precedes the field `request`, of this size, in a `PrepareResponse`."""
    return _varint(_REQUEST_TAG) + _varint(size)


def capture_reply(captured: replay.Captured) -> bytes:
    return pb.CaptureResponse(
        response=captured.response,
        reasoning=captured.reasoning,
        events=captured.events,
        ignored=captured.ignored,
    ).SerializeToString()


def recover_reply(recovery: replay.Recovery) -> bytes:
    return pb.RecoverResponse(
        verdict=pb.Verdict.ValueType(recovery.verdict),
        rejection=recovery.rejection,
        advice=recovery.advice,
    ).SerializeToString()


def route_reply(routing: replay.Routing) -> bytes:
    fits = [pb.CandidateFit(**fit._asdict()) for fit in routing.fits]
    return pb.RouteResponse(pinned=routing.pinned, fits=fits).SerializeToString()


def inspect_reply(inspection: replay.Inspection) -> bytes:
    turns = [
        pb.TurnSummary(
            number=turn.number,
            parent=turn.parent,
            captured_at=_timestamp(turn.stored_at),
            target=_target(turn.origin),
            scope=turn.scope,
            provider=turn.provider,
            opaque_bytes=turn.opaque_bytes,
            reasoning_length=turn.reasoning_length,
            calls=turn.calls,
            quarantined=turn.quarantined,
        )
        for turn in inspection.turns
    ]
    cures = [
        pb.CureSummary(
            stored_at=_timestamp(cure.stored_at),
            target=_target(cure.origin),
            rejection=cure.rejection,
            cure=cure.cure,
        )
        for cure in inspection.cures
    ]
    return pb.InspectThreadResponse(
        turns=turns,
        cures=cures,
        has_more=inspection.has_more,
        damaged_records=inspection.damaged_records,
    ).SerializeToString()


def _encoded(encode: Callable[[T], bytes], entries: list[T]) -> list[bytes]:
    """Most entries are looked up by the block, since a long thread has thousands."""
    end = len(entries) - len(entries) % _BLOCK_ENTRIES
    starts = range(0, end, _BLOCK_ENTRIES)
    blocks = [_block(encode, tuple(entries[at : at + _BLOCK_ENTRIES])) for at in starts]
    return [*blocks, *map(encode, entries[end:])]


@functools.lru_cache(_CACHED_BLOCKS)
def _block(encode: Callable[[T], bytes], entries: tuple[T, ...]) -> bytes:
    return b"".join(map(encode, entries))


@functools.lru_cache(_CACHED_ENTRIES)
def _outcome(outcome: replay.Outcome) -> bytes:
    return pb.PrepareResponse(outcomes=[pb.TurnOutcome(**asdict(outcome))]).SerializeToString()


@functools.lru_cache(_CACHED_ENTRIES)
def _repair(repair: replay.Repair) -> bytes:
    return pb.PrepareResponse(repairs=[pb.Repair(**asdict(repair))]).SerializeToString()


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes((*encoded, number))


def _target(origin: replay.Origin) -> pb.Target:
    wire = pb.Wire.Value(f"WIRE_{origin.wire.upper()}")
    return pb.Target(wire=wire, url=origin.endpoint, account=origin.account, model=origin.model)


def _timestamp(microseconds: int) -> Timestamp:
    seconds, rest = divmod(microseconds, 1_000_000)
    return Timestamp(seconds=seconds, nanos=rest * 1000)

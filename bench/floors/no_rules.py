"""A token check, a version check, encryption, a sealed receipt and a durable write, and no rules.

It is right only for the plain workload, where each call's reasoning goes back before that call. It
has no tenants, key hierarchy, idempotence, deletes, limits or metrics.
"""

import os
import secrets
from dataclasses import dataclass, field

import msgspec
from blake3 import blake3
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from bench.floors import TOKEN
from replaystate.rpc import replies
from replaystate.v1 import replaystate_pb2 as pb
from replaystate_storage.batching import Batcher
from replaystate_storage.counters import Counters

_TENANT = 0
_CHECK = "SELECT thread, version FROM heads WHERE tenant = $1 AND thread = $2"
_LOAD = """SELECT call, blob, version FROM heads JOIN records USING (tenant, thread)
    WHERE tenant = $1 AND thread = $2"""
_STORE = """WITH stored AS (INSERT INTO records VALUES ($1, $2, $3, $4))
    INSERT INTO heads VALUES ($1, $2, $5) ON CONFLICT (tenant, thread) DO UPDATE SET version = $5
    RETURNING thread"""
_HISTORY_START, _HISTORY_END = b'"input":[', b"]}"
_RESTORED = pb.PrepareResponse(
    outcomes=[pb.TurnOutcome(action=pb.ACTION_RESTORED, item_index=1)]
).SerializeToString()


class _Item(msgspec.Struct, gc=False):
    type: str = ""
    call_id: str = ""


_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_read = msgspec.json.Decoder(_Item).decode


@dataclass
class _Prefix:
    """The last request up to the end of its history, and what was made of it."""

    size: int = 0
    hasher: blake3 = field(default_factory=blake3)
    prepared: bytearray = field(default_factory=bytearray)
    outcomes: bytearray = field(default_factory=bytearray)
    token: bytes = b""

    def extend(self, given, *prepared):
        self.size += len(given)
        self.hasher.update(given)
        for chunk in prepared:
            self.prepared += chunk
        self.token = os.urandom(16)

    def starts(self, request):
        return blake3(memoryview(request)[: self.size]).digest() == self.hasher.digest()


@dataclass
class _Thread:
    version: int | None
    states: dict[str, bytes]
    prefix: _Prefix = field(default_factory=_Prefix)


class NoRules:
    """Its statements are batched as the service's are."""

    schema = """CREATE TABLE heads (
            tenant int, thread bytea, version bigint, PRIMARY KEY (tenant, thread));
        CREATE TABLE records (
            tenant int, thread bytea, call text, blob bytea, PRIMARY KEY (tenant, thread, call));
        ALTER TABLE records ALTER blob SET STORAGE PLAIN"""

    def __init__(self, database):
        self._database = database
        self._batcher = Batcher(database, Counters())
        self._key = os.urandom(32)
        self._cipher = AESGCM(self._key)
        self._token = self._digest(f"Bearer {TOKEN}")
        self.cache = {}

    async def prepare(self, message, context):
        request = pb.PrepareRequest.FromString(message)
        key, body = self._admit(request, context), request.request
        thread = self.cache.get(key)
        if request.resume and not (thread and thread.prefix.token == request.resume):
            return pb.PrepareResponse(resume_missed=True).SerializeToString()
        await self._batcher.gather(_TENANT, request.thread_id, writes=False)
        head = thread and await self._batcher.attempt(_CHECK, _TENANT, key)
        if not head or thread.version != head["version"]:
            rows = await self._database.fetch(_LOAD, _TENANT, key)
            states = {call: self._open(blob, key) for call, blob, _ in rows}
            thread = self.cache[key] = _Thread(rows[0]["version"] if rows else None, states)
        if not (request.resume or (thread.prefix.size and thread.prefix.starts(body))):
            start = body[: body.index(_HISTORY_START) + len(_HISTORY_START)]
            thread.prefix = _Prefix()
            thread.prefix.extend(start, start)
        prefix = thread.prefix
        known = len(prefix.prepared) if request.resume else 0
        _restore(
            thread, memoryview(body)[0 if request.resume else prefix.size : -len(_HISTORY_END)]
        )
        point = {"request_offset": prefix.size, "prepared_offset": len(prefix.prepared)}
        rest = pb.PrepareResponse(
            receipt=self._seal(prefix.token, key), resume_points=[point | {"token": prefix.token}]
        )
        prepared = memoryview(prefix.prepared)[known:]
        header = replies.request_header(len(prepared) + len(_HISTORY_END))
        return b"".join((header, prepared, _HISTORY_END, rest.SerializeToString(), prefix.outcomes))

    async def capture(self, message, context):
        request = pb.CaptureRequest.FromString(message)
        key = self._admit(request, context)
        await self._batcher.gather(_TENANT, request.thread_id, writes=True)
        self._open(request.receipt, key)
        response = msgspec.json.decode(request.response)
        reasoning, call = response["output"]
        state, version = msgspec.json.encode(reasoning), secrets.randbits(63)
        record = call["call_id"], self._seal(state, key), version
        stored = await self._batcher.attempt(_STORE, _TENANT, key, *record)
        assert stored
        thread = self.cache[key]
        thread.version, thread.states[call["call_id"]] = version, state
        public = msgspec.json.encode(response | {"output": [call]})
        text = reasoning["summary"][0]["text"]
        return pb.CaptureResponse(response=public, reasoning=text).SerializeToString()

    def _admit(self, request, context):
        if self._digest(dict(context.invocation_metadata())["authorization"]) != self._token:
            raise PermissionError
        return self._digest(request.thread_id)

    def _digest(self, text):
        return blake3(text.encode(), key=self._key).digest(16)

    def _seal(self, plaintext, key):
        nonce = os.urandom(12)
        return nonce + self._cipher.encrypt(nonce, plaintext, key)

    def _open(self, blob, key):
        return self._cipher.decrypt(blob[:12], blob[12:], key)


def _restore(thread, given):
    comma, sent = b"," * (given[:1] == b","), []
    items = _split(b"".join((b"[", given[len(comma) :], b"]")))
    for raw in items:
        if (item := _read(raw)).type == "function_call":
            sent.append(thread.states[item.call_id])
        sent.append(raw)
    thread.prefix.outcomes += _RESTORED * (len(sent) - len(items))
    thread.prefix.extend(given, comma, b",".join(sent))

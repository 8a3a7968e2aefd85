"""Prepare and Capture with the service's guarantees and none of its replay rules.

It is right only for the plain workload, where each call's reasoning goes back before that call.
Nearly every line is one call into a library, so a real service can hardly do less.
"""

import os
import secrets
from dataclasses import dataclass, field

import msgspec
from blake3 import blake3
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from replaystate.rpc import replies
from replaystate.v1 import replaystate_pb2 as pb

TOKEN = "of-a-floor"
SCHEMA = """CREATE TABLE heads (thread bytea PRIMARY KEY, version bigint);
    CREATE TABLE records (thread bytea, call text, blob bytea, PRIMARY KEY (thread, call));
    ALTER TABLE records ALTER blob SET STORAGE PLAIN, SET (toast_tuple_target = 8160)"""
_CHECK = "SELECT version FROM heads WHERE thread = $1"
_LOAD = "SELECT call, blob FROM records WHERE thread = $1"
_STORE = """WITH stored AS (INSERT INTO records VALUES ($1, $2, $3))
    INSERT INTO heads VALUES ($1, $4) ON CONFLICT (thread) DO UPDATE SET version = $4"""
_HISTORY_START, _HISTORY_END = b'"input":[', b"]}"
_RESTORED = pb.PrepareResponse(
    outcomes=[pb.TurnOutcome(action=pb.ACTION_RESTORED, item_index=1)]
).SerializeToString()

_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


@dataclass
class _Prefix:
    """The last request up to the end of its history, and what was made of it."""

    size: int = 0
    hasher: blake3 = field(default_factory=blake3)
    prepared: bytearray = field(default_factory=bytearray)
    outcomes: bytearray = field(default_factory=bytearray)
    token: bytes = b""

    def extend(self, given, prepared):
        self.size += len(given)
        self.hasher.update(given)
        self.prepared += prepared
        self.token = os.urandom(16)

    def starts(self, request):
        return blake3(memoryview(request)[: self.size]).digest() == self.hasher.digest()


@dataclass
class _Thread:
    version: int | None
    states: dict[str, bytes]
    prefix: _Prefix = field(default_factory=_Prefix)


class NoRules:
    def __init__(self, database):
        self._database = database
        self._key = os.urandom(32)
        self._cipher = AESGCM(self._key)
        self._token = self._digest(f"Bearer {TOKEN}")
        self.threads = {}
        self.methods = {"Prepare": self._prepare, "Capture": self._capture}

    async def _prepare(self, message, context):
        request = pb.PrepareRequest.FromString(message)
        key, body = self._admit(request, context), request.request
        thread = self.threads.get(key)
        if request.resume and not (thread and thread.prefix.token == request.resume):
            return pb.PrepareResponse(resume_missed=True).SerializeToString()
        version = await self._database.fetchval(_CHECK, key)
        if not thread or thread.version != version:
            rows = await self._database.fetch(_LOAD, key)
            states = {call: self._open(blob, key) for call, blob in rows}
            thread = self.threads[key] = _Thread(version, states)
        if not (request.resume or (thread.prefix.size and thread.prefix.starts(body))):
            head = body[: body.index(_HISTORY_START) + len(_HISTORY_START)]
            thread.prefix = _Prefix()
            thread.prefix.extend(head, head)
        prefix = thread.prefix
        known = len(prefix.prepared) if request.resume else 0
        _restore(thread, body[0 if request.resume else prefix.size : -len(_HISTORY_END)])
        point = {"request_offset": prefix.size, "prepared_offset": len(prefix.prepared)}
        rest = pb.PrepareResponse(
            receipt=self._seal(prefix.token, key), resume_points=[point | {"token": prefix.token}]
        )
        prepared = memoryview(prefix.prepared)[known:]
        header = replies.request_header(len(prepared) + len(_HISTORY_END))
        return b"".join((header, prepared, _HISTORY_END, rest.SerializeToString(), prefix.outcomes))

    async def _capture(self, message, context):
        request = pb.CaptureRequest.FromString(message)
        key = self._admit(request, context)
        self._open(request.receipt, key)
        response = msgspec.json.decode(request.response)
        reasoning, call = response["output"]
        state, version = msgspec.json.encode(reasoning), secrets.randbits(63)
        await self._database.execute(_STORE, key, call["call_id"], self._seal(state, key), version)
        thread = self.threads[key]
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
    comma, sent = b"," * given.startswith(b","), []
    for raw in _items(b"[%b]" % given.removeprefix(b",")):
        item = msgspec.json.decode(raw)
        if item.get("type") == "function_call":
            sent.append(thread.states[item["call_id"]])
            thread.prefix.outcomes += _RESTORED
        sent.append(raw)
    thread.prefix.extend(given, comma + b",".join(sent))

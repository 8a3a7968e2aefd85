"""The replay rules with no authentication, encryption, versions, limits or metrics."""

from replaystate import replay
from replaystate.rpc import replies
from replaystate.rpc.requests import read_target
from replaystate.v1 import replaystate_pb2 as pb
from replaystate_storage.batching import Batcher
from replaystate_storage.counters import Counters

_TENANT = 0
_CHECK = "SELECT thread FROM turns WHERE tenant = $1 AND thread = $2 AND id = 0"
_LOAD = "SELECT blob FROM turns WHERE tenant = $1 AND thread = $2 ORDER BY id"
_STORE = "INSERT INTO turns (tenant, thread, blob) VALUES ($1, $2, $3) RETURNING thread"


class RulesAlone:
    """In a step it looks one key up and durably stores one row, in batches as the service does."""

    schema = """CREATE TABLE turns (
            tenant int, thread text, id serial, blob bytea, PRIMARY KEY (tenant, thread, id));
        ALTER TABLE turns ALTER blob SET STORAGE PLAIN"""

    def __init__(self, database):
        self._database = database
        self._batcher = Batcher(database, Counters())
        self._book = replay.ProfileBook()
        self.cache = {}

    async def prepare(self, message, _):
        request = pb.PrepareRequest.FromString(message)
        if thread := self.cache.get(request.thread_id):
            await self._batcher.gather(_TENANT, request.thread_id, writes=False)
            await self._batcher.attempt(_CHECK, _TENANT, request.thread_id)
        elif request.resume:
            return replies.RESUME_MISSED
        else:
            thread = self.cache[request.thread_id] = replay.Thread()
            for (record,) in await self._database.fetch(_LOAD, _TENANT, request.thread_id):
                thread.add(record, 0)
        asked = read_target(request.target), request.request, replay.Options(), 0, request.resume
        if prepared := replay.prepare(thread, self._book, *asked):
            return replies.prepare_reply(prepared, prepared.receipt, observed=False)
        return replies.RESUME_MISSED

    async def capture(self, message, _):
        request = pb.CaptureRequest.FromString(message)
        await self._batcher.gather(_TENANT, request.thread_id, writes=True)
        target, receipt = read_target(request.target), replay.decode_receipt(request.receipt)
        captured = replay.capture(self._book, target, receipt, request.response, request.events)
        (record,) = captured.records
        stored = await self._batcher.attempt(_STORE, _TENANT, request.thread_id, record.payload)
        assert stored
        self.cache[request.thread_id].add(record.payload, 0)
        return replies.capture_reply(captured)

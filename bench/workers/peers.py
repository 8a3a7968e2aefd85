"""Runs the peers' steps, in the peers' own environment. Its argument is a database URL."""

import asyncio
import gc
import json
import os
import sys
import time

from agents.extensions.memory import EncryptedSession, SQLAlchemySession
from cryptography.fernet import Fernet
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from sqlalchemy.ext.asyncio import create_async_engine

from bench.serialisers import SERIALISERS, digest


class Checkpoints:
    """The least that LangGraph does in a step: one get and one put of plain items, with no graph
    and no message objects."""

    def __init__(self, saver, thread_id):
        self._saver = saver
        self._config = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}
        self._items, self._version = [], None

    async def get_items(self):
        checkpoint = (await self._saver.aget_tuple(self._config)).checkpoint
        self._items = checkpoint["channel_values"]["items"]
        self._version = checkpoint["channel_versions"]["items"]
        return self._items

    async def add_items(self, items):
        versions = {"items": self._saver.get_next_version(self._version, None)}
        values = {"channel_values": {"items": self._items + items}, "channel_versions": versions}
        await self._saver.aput(self._config, empty_checkpoint() | values, {}, versions)
        self._items = []


class Peers:
    def __init__(self, engine, saver):
        self._engine = engine
        self._saver = saver
        self._key = Fernet.generate_key().decode()
        self._sessions = {}

    async def open(self, store, thread_id, items):
        if store == "LangGraph":
            session = Checkpoints(self._saver, thread_id)
        else:
            session = SQLAlchemySession(thread_id, engine=self._engine, create_tables=True)
        if store == "EncryptedSession":
            session = EncryptedSession(thread_id, session, self._key, ttl=86_400)
        await session.add_items(items)
        self._sessions[thread_id] = session
        gc.collect()
        gc.freeze()

    async def run(self, serialiser, settings, turns):
        serialise, steps = SERIALISERS[serialiser], []
        digests = {thread_id: [] for thread_id in turns}

        async def advance(thread_id):
            session = self._sessions[thread_id]
            for items in turns[thread_id]:
                started = time.perf_counter()
                body = serialise(settings | {"input": await session.get_items()})
                await session.add_items(items)
                steps.append(time.perf_counter() - started)
                digests[thread_id].append(digest(body))

        started = time.perf_counter()
        await asyncio.gather(*map(advance, turns))
        wall = time.perf_counter() - started
        return {"steps": steps, "wall": wall, "digests": digests}


async def main(url):
    # With fewer connections than threads, the pool would keep opening and closing its overflow.
    engine = create_async_engine(url.replace("://", "+asyncpg://"), pool_size=32)
    serde = EncryptedSerializer.from_pycryptodome_aes(key=os.urandom(32))
    async with AsyncPostgresSaver.from_conn_string(url, serde=serde) as saver:
        await saver.setup()
        peers = Peers(engine, saver)
        for question in map(json.loads, sys.stdin):
            print(json.dumps(await getattr(peers, question.pop("do"))(**question)), flush=True)
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))

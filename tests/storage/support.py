"""A plain view, and a store with one tenant's calls made short."""

import asyncio
from contextlib import asynccontextmanager

from replaystate_storage import open_store


class ListView:
    """Holds each payload, or for a damaged record its `is_for`."""

    def __init__(self):
        self.records = []
        self.times = []
        self.size = 0

    def add(self, payload, stored_at):
        self.records.append(payload)
        self.times.append(stored_at)
        self.size += len(payload)

    def add_damaged(self, is_for):
        self.records.append(is_for)


class Replica:
    def __init__(self, store, tenant):
        self.store = store
        self.tenant = tenant

    async def using(self, token):
        return Replica(self.store, (await self.store.authenticate(token)).tenant)

    def open(self, thread="t"):
        return self.store.threads.open(self.tenant, thread)

    async def view(self, thread="t"):
        async with self.open(thread) as opened:
            return opened.view

    async def read(self, thread="t"):
        return list((await self.view(thread)).records)

    async def now(self, thread="t"):
        async with self.open(thread) as opened:
            return opened.now

    async def append(self, payload, thread="t", **options):
        """A payload is its own identity and lookup, unless `options` say otherwise."""
        options = {"identity": payload, "lookup": payload} | options
        return await self.store.threads.append(self.tenant, thread, payload=payload, **options)

    async def fill(self, *payloads, thread="t"):
        for payload in payloads:
            assert await self.append(payload, thread)

    async def delete(self, thread="t"):
        await self.store.threads.delete(self.tenant, thread, actor="test")

    def digest(self, thread="t"):
        return self.tenant.keys.thread_digest(thread)


@asynccontextmanager
async def open_replica(settings, *, token=None, new_view=ListView, **options):
    async with open_store(settings, new_view, **options) as store:
        token = token or settings.token_path.read_text()
        yield Replica(store, (await store.authenticate(token)).tenant)


async def eventually(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.02)

"""A plain view, a store with one tenant's calls made short, and a relay that can misbehave."""

import asyncio
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

from replaystate_storage import open_store
from tests.support.postgres import with_port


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

    def open(self, thread="t", timeout_seconds=30):
        return self.store.threads.open(self.tenant, thread, timeout_seconds)

    async def view(self, thread="t"):
        async with self.open(thread) as opened:
            return opened.view

    async def read(self, thread="t"):
        return list((await self.view(thread)).records)

    async def now(self, thread="t"):
        async with self.open(thread) as opened:
            return opened.now

    async def append(self, payload, thread="t", timeout_seconds=30, **options):
        """A payload is its own identity and lookup, unless `options` say otherwise."""
        options = {"identity": payload, "lookup": payload} | options
        return await self.store.threads.append(
            self.tenant, thread, timeout_seconds, payload=payload, **options
        )

    async def fill(self, *payloads, thread="t"):
        for payload in payloads:
            assert await self.append(payload, thread)

    async def delete(self, thread="t"):
        await self.store.threads.delete(self.tenant, thread, 30, actor="test")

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


class Relay:
    """Stands between a store and Postgres. While `flowing` is clear, no byte passes."""

    def __init__(self, url):
        self._target = url
        self._pumps = set()
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.sent = []
        self.drop_replies = False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = with_port(self._target, self._server.sockets[0].getsockname()[1])
        self.url += "?sslmode=disable"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for pump in self._pumps:
            pump.cancel()
        await asyncio.gather(*self._pumps, return_exceptions=True)

    async def _serve(self, reader, writer):
        target = urlsplit(self._target)
        upstream_reader, upstream = await asyncio.open_connection(target.hostname, target.port)
        self._pumps.add(asyncio.create_task(self._pump(reader, upstream, is_reply=False)))
        self._pumps.add(asyncio.create_task(self._pump(upstream_reader, writer, is_reply=True)))

    async def _pump(self, reader, writer, is_reply):
        try:
            with suppress(OSError):
                while data := await reader.read(1 << 20):
                    await self.flowing.wait()
                    if is_reply and self.drop_replies:
                        return
                    if not is_reply:
                        self.sent.append(data)
                    writer.write(data)
        finally:
            writer.close()

"""A TCP relay that can stall, lose replies and cut connections."""

import asyncio
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from tests.support.postgres import with_port


class Relay:
    """Leads from `port` to the server of `url`. While `flowing` is clear, no byte passes."""

    def __init__(self, url):
        self._target = url
        self._pumps = set()
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.sent = []
        self.drop_replies = False

    @property
    def url(self):
        """The database's URL through the relay."""
        return with_port(self._target, self.port) + "?sslmode=disable"

    async def __aenter__(self):
        self._loop = asyncio.get_running_loop()
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self._cancel_pumps()
        await asyncio.gather(*self._pumps, return_exceptions=True)

    def cut(self):
        """Close every open connection, losing what is on its way. Any thread may call this."""
        self._loop.call_soon_threadsafe(self._cancel_pumps)

    def _cancel_pumps(self):
        for pump in self._pumps:
            pump.cancel()

    async def _serve(self, reader, writer):
        target = urlsplit(self._target)
        try:
            upstream_reader, upstream = await asyncio.open_connection(target.hostname, target.port)
        except OSError:
            writer.close()
            return
        for source, sink, is_reply in ((reader, upstream, False), (upstream_reader, writer, True)):
            pump = asyncio.create_task(self._pump(source, sink, is_reply))
            self._pumps.add(pump)
            pump.add_done_callback(self._pumps.discard)
            pump.add_done_callback(lambda _, sink=sink: sink.close())

    async def _pump(self, reader, writer, is_reply):
        with suppress(OSError):
            while data := await reader.read(1 << 20):
                await self.flowing.wait()
                if is_reply and self.drop_replies:
                    return
                if not is_reply:
                    self.sent.append(data)
                writer.write(data)


@contextmanager
def relay_in_thread(url):
    """A `Relay` for tests that have no event loop."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    relay = Relay(url)
    try:
        yield asyncio.run_coroutine_threadsafe(relay.__aenter__(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(relay.__aexit__(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

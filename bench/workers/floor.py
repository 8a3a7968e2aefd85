"""The least that any service on grpcio and Postgres must do in a step: no authentication, no JSON,
no keys. One call reads a row and lengthens its message as restored state would. The other stores
its message durably."""

import asyncio
import json
import sys

import asyncpg
import grpc
import uvloop

GROWTH = 2.3
_STORED_BYTES = 2_800  # About the size of a turn's record.


async def _keep_session(_):
    """The pool's own reset would cost a round trip."""


async def main(url):
    database = await asyncpg.create_pool(url, reset=_keep_session)
    await database.execute("CREATE TABLE turns (id serial PRIMARY KEY, blob bytea)")
    await database.execute("ALTER TABLE turns ALTER blob SET STORAGE PLAIN")

    async def read(message, _):
        await database.fetch("SELECT id FROM turns WHERE id = $1", 1)
        return message.ljust(int(len(message) * GROWTH))

    async def write(message, _):
        await database.execute("INSERT INTO turns (blob) VALUES ($1)", message[:_STORED_BYTES])
        return message

    methods = {each.__name__: grpc.unary_unary_rpc_method_handler(each) for each in (read, write)}
    server = grpc.aio.server(options=[("grpc.max_receive_message_length", -1)])
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("floor", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    while await asyncio.to_thread(sys.stdin.readline):
        print(json.dumps(f"127.0.0.1:{port}"), flush=True)
    await server.stop(None)
    await database.close()


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))

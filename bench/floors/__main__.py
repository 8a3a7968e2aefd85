"""Serves one floor. The arguments are its name and a database URL."""

import asyncio
import json
import sys

import grpc
import uvloop

from bench.floors.echo import Echo
from bench.floors.no_rules import NoRules
from bench.floors.rules_alone import RulesAlone
from replaystate.rpc import tuning
from replaystate.rpc.edge import SERVICE_NAME
from replaystate.rpc.server import TRANSPORT_OPTIONS
from replaystate_storage import StoreSettings
from replaystate_storage.database import Database

FLOORS = {"Echo": Echo, "No rules": NoRules, "Rules alone": RulesAlone}


async def main(name, url):
    """Each line of input empties the cache, and is answered with the address."""
    tuning.tune_allocator()
    async with Database(url, pool_size=StoreSettings.pool_size) as database:
        async with database.transaction() as connection:
            await connection.execute(FLOORS[name].schema)
        floor = FLOORS[name](database)
        methods = {"Prepare": floor.prepare, "Capture": floor.capture}
        handlers = {key: grpc.unary_unary_rpc_method_handler(each) for key, each in methods.items()}
        server = grpc.aio.server(options=list(TRANSPORT_OPTIONS.items()))
        server.add_registered_method_handlers(SERVICE_NAME, handlers)
        port = server.add_insecure_port("127.0.0.1:0")
        tuning.tune_interpreter()
        await server.start()
        while await asyncio.to_thread(sys.stdin.readline):
            floor.cache.clear()
            print(json.dumps(f"127.0.0.1:{port}"), flush=True)
        await server.stop(None)


uvloop.run(main(*sys.argv[1:]))

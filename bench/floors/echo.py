"""Two gRPC calls, a read and a durable write, with no protobuf and no JSON."""

GROWTH = 2.3
_STORED_BYTES = 2_800  # About the size of a turn's record.


class Echo:
    """Lengthens one message as restored state would, and stores the other."""

    schema = """CREATE TABLE turns (id serial PRIMARY KEY, blob bytea);
        ALTER TABLE turns ALTER blob SET STORAGE PLAIN"""

    def __init__(self, database):
        self._database = database
        self.cache = {}

    async def prepare(self, message, _):
        await self._database.fetch("SELECT id FROM turns WHERE id = 0")
        return message.ljust(int(len(message) * GROWTH))

    async def capture(self, message, _):
        await self._database.fetch("INSERT INTO turns (blob) VALUES ($1)", message[:_STORED_BYTES])
        return message

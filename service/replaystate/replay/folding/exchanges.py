"""The first half of the fold: which turns a history holds, and what the client said between."""

from msgspec import Struct

from replaystate.replay.deciding.destination import Destination
from replaystate.replay.folding import client_items
from replaystate.replay.folding.client_items import ClientItem
from replaystate.replay.matching.finder import Finder
from replaystate.replay.matching.sighting import Found
from replaystate.wires.body import Item


class Exchange(Struct, gc=False):
    """The turns of a run and the client's items after it. A split turn takes in further runs."""

    turns: list[Found]
    end: int  # The segment after it.
    given: list[Item] = []
    clients: list[ClientItem] = []
    split_results: int = 0  # How many of the client's items answer a turn that it split.


def find_exchanges(to: Destination, finder: Finder, start: int, end: int) -> list[Exchange]:
    """Those that begin in this range of the finder's segments. They move its context on."""
    segments = finder.segments
    runs = {at: finder.sight(run) for at in range(start, end) if (run := segments[at].run)}
    exchanges = []
    while start < end:
        turns = list(finder.turns(start, runs[start])) if start in runs else []
        exchange = Exchange(turns, start + 1)
        for found in turns:
            if found.through:
                exchange.end = found.through + 1
        for segment in segments[start : exchange.end]:
            exchange.given += segment.run + segment.clients
            for item in segment.clients:
                exchange.clients.append(client_items.read(to, item, finder.context))
        if exchange.end > start + 1:
            exchange.split_results = len(exchange.clients) - len(segment.clients[1:])
        exchanges.append(exchange)
        start = exchange.end
    return exchanges

"""The first half of the fold: which turns a history holds, and what the client said between."""

from msgspec import Struct

from replaystate.replay.deciding.destination import Destination
from replaystate.replay.folding import client_items
from replaystate.replay.folding.client_items import ClientItem
from replaystate.replay.matching.finder import Finder
from replaystate.replay.matching.sighting import Found
from replaystate.wires.body import Item


class Round(Struct, gc=False):
    """The turns of a run and the client's items after it. A split turn takes in further runs."""

    turns: list[Found]
    end: int  # The segment after it.
    items: list[Item] = []  # All that it takes from the request.
    clients: list[ClientItem] = []
    split_results: int = 0  # How many of the client's items answer a turn that it split.


def find_rounds(to: Destination, finder: Finder, at: int, end: int) -> list[Round]:
    """Those that begin in this range of the finder's segments. They move its context on."""
    segments, rounds = finder.segments, []
    finder.read_ahead(at, end)
    while at < end:
        found = Round(list(finder.turns(at)) if segments[at].run else [], at + 1)
        for turn in found.turns:
            if turn.through:
                found.end = turn.through + 1
        for number in range(at, found.end):
            segment = segments[number]
            found.items += segment.run + segment.clients
            if number > at:  # Each earlier item is a result, and so is the first one here.
                found.split_results = len(found.clients) + bool(segment.clients)
            for item in segment.clients:
                found.clients.append(client_items.read(to, item, finder.context))
        rounds.append(found)
        at = found.end
    return rounds

"""Items that stand for conversation, which can be neither dropped nor sent to another issuer."""

from replaystate.replay.deciding.destination import Destination
from replaystate.replay.errors import CorruptState, ForeignConversation
from replaystate.replay.matching.index import Lookup
from replaystate.replay.matching.keys import by_compaction
from replaystate.replay.matching.sighting import Found
from replaystate.wires.content import compaction_digests


def check_readable(found: Found, to: Destination, lookup: Lookup) -> None:
    for part in found.match.seen.message.parts:
        if part.kind == "compaction":
            what, keys = "a compaction item", [*map(by_compaction, compaction_digests(part))]
        elif part.kind == "reference":
            what, keys = "a referenced item", [part.id_digest]
        else:
            continue
        issuers = next(filter(None, map(lookup.all, keys)), None)
        if not issuers and lookup.has_damage:
            raise CorruptState  # The damaged record may be the one that names its issuer.
        if issuers and not any(map(to.issued, issuers)):
            item = next((i for i in found.items if i.value is part.block), found.items[0])
            raise ForeignConversation(f"request.{to.wire.history_field}[{item.index}]", what)

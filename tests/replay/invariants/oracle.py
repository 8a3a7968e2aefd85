"""What the design demands and allows for each turn of a request, from the story's own knowledge.

The service sees only bytes. The story knows which answer each entry really is. The bounds differ
where the design leaves room: `is_certain` is what must be recognised, `may_match` what can be.
"""

from dataclasses import dataclass, field
from functools import cached_property

from replaystate.v1 import replaystate_pb2 as pb
from tests.replay.invariants.exact import spell
from tests.replay.invariants.model import Said, User, calls_in, fits, looks
from tests.replay.invariants.reading import atoms


@dataclass(eq=False)
class Slot:
    """One entry of the history, and what the prepared request has in its place."""

    entry: object
    indexes: range  # Of its items in the request.
    given: list
    sent: list = field(default_factory=list)

    @property
    def turn(self):
        return self.entry.turn if isinstance(self.entry, Said) else None


def of_kind(kind, found):
    return [atom.value for atom in found if atom.kind == kind]


def public(found):
    return [atom for atom in found if atom.is_public]


def holds(value, turn):
    """Whether some state contains a text or a blob of this turn."""
    text = spell(value)
    url_safe = [blob.replace("+", "-").replace("/", "_") for blob in turn.blobs]
    return f"why{turn.number}." in text or any(blob in text for blob in turn.blobs + url_safe)


def meaning(entry):
    if isinstance(entry, User):
        return entry.text
    return looks(entry.parts), tuple(entry.results)


def form(entry):
    """Equal only for entries that differ in nothing but harmless rewrites."""
    if isinstance(entry, User):
        return entry.text, spell([entry.extra, entry.novel and [entry.novel.value]])
    return meaning(entry), entry.turn, _call_ids(entry), entry.style.split, entry.style.folded


def _call_ids(turn):
    return [call.id for call in calls_in(turn.parts)]


def _shares_call_id(said, turn):
    return any(set(_call_ids(said)) & set(_call_ids(turn)))


class Oracle:
    def __init__(self, step):
        self.step, self.target = step, step.provider
        self._certain = {}

    @cached_property
    def slots(self):
        """Deals the prepared atoms out to the entries, by the count of their public ones."""
        slots, sent, start = [], iter(atoms(self.step.prepared_items)), 0
        for entry, items in zip(self.step.history, self.step.items, strict=True):
            slots.append(Slot(entry, range(start, start + len(items)), atoms(items)))
            start += len(items)
        waiting = [slot for slot in slots if public(slot.given)]
        at, owed = 0, len(public(waiting[0].given))
        for atom in sent:
            if not owed and atom.kind != "signed result":
                assert at + 1 < len(waiting), f"{atom} follows the history"
                at += 1
                owed = len(public(waiting[at].given))
            waiting[at].sent.append(atom)
            owed -= atom.is_public
        return slots

    def owners(self, found):
        """The turns whose state is among these atoms."""
        state = of_kind("state", found)
        return [turn for turn in self.step.turns if state and holds(state, turn)]

    def restored(self, slot):
        return [turn for turn in self.owners(slot.sent) if turn in self.step.captured]

    def outcomes(self, slot):
        found = self.step.reply.outcomes
        return [(o.action, o.reason) for o in found if o.item_index in slot.indexes]

    def is_home(self, turn):
        minted = turn.provider
        return (minted.issuer, minted.scope) == (self.target.issuer, self.target.scope)

    def shows_state(self, slot):
        return bool(of_kind("state", slot.given) or of_kind("folded", slot.given))

    def shows_id(self, slot):
        """It keeps an id that the provider gave to nothing else."""
        said, turn = slot.entry, slot.turn
        if said.style.item_ids and self.target.wire == turn.provider.wire == "openai_responses":
            return True
        kept = {call.id for call in calls_in(said.parts)}
        return any(call.id in kept and len(call.id) > 20 for call in calls_in(turn.parts))

    def is_certain(self, at, *, by_state=True):
        if (at, by_state) not in self._certain:
            self._certain[at, by_state] = self._is_certain(at, by_state)
        return self._certain[at, by_state]

    def _is_certain(self, at, by_state):
        slot = self.slots[at]
        turn = slot.turn
        if turn not in self.step.captured:
            return False
        is_apart = slot.entry.style.split == "results" and len(slot.entry.results) > 1
        if is_apart and not fits(slot.entry, turn):
            return False  # Its pieces add up to no carrier, so they are turns of their own.
        if any(self._may_take(earlier, turn) for earlier in range(at)):
            return False
        if (by_state and self.shows_state(slot)) or self.shows_id(slot):
            return True
        if not fits(slot.entry, turn):
            return False
        alike = looks(turn.parts)
        rivals = [t for t in self.step.captured if t is not turn and looks(t.parts) == alike]
        others = [e for e in (*self.step.history, *turn.step.history) if isinstance(e, Said)]
        if not rivals and all(e.turn is turn or looks(e.parts) != alike for e in others):
            return True
        return self._follows(at, turn, by_state) and not any(self.may_follow(at, t) for t in rivals)

    def blur(self, at):
        """The entries that make one turn with this one, for all that the service can see: they
        share a run, and none is surely an unchanged captured turn."""

        def is_vague(n):
            entry = self.slots[n].entry
            return isinstance(entry, Said) and not (self.is_certain(n) and fits(entry, entry.turn))

        def joins_next(n):
            return is_vague(n) and not self.slots[n].entry.results and is_vague(n + 1)

        first = last = at
        while first and joins_next(first - 1):
            first -= 1
        while last + 1 < len(self.slots) and joins_next(last):
            last += 1
        return self.slots[first : last + 1]

    def is_muddled(self, at):
        """The whole of its blur may pass for one turn: an edited one, or on Responses, which
        has no messages to mark a turn's end, one that ends in a call."""
        blur = self.blur(at)
        if len(blur) == 1:
            return False
        ends_in_call = self.target.wire == "openai_responses" and blur[-1].entry.results
        return bool(ends_in_call) or any(
            slot.turn in self.step.captured and not fits(slot.entry, slot.turn) for slot in blur
        )

    def _may_take(self, at, turn):
        """Matching sees nothing of what follows, and a turn matches only once."""
        entry = self.slots[at].entry
        if not isinstance(entry, Said) or looks(entry.parts) != looks(turn.parts):
            return False
        was_noted = turn.has_receipt and any(
            meaning(entry) == meaning(other) for other in turn.step.history
        )
        if was_noted and self.slots[at].turn is not turn and turn.step.upsets == self.step.upsets:
            return fits(entry, turn) and self.may_follow(at, turn) and self.may_match(at, turn)
        return fits(entry, turn) and self.may_match(at, turn)

    def _follows(self, at, turn, by_state):
        """The preceding conversation or the link is surely the one that the receipt recorded."""
        asked = turn.step
        if not turn.has_receipt or asked.provider.wire != self.target.wire:
            return False
        if asked.upsets != self.step.upsets or asked.tools != self.step.tools:
            return False
        before, recorded = self.step.history[:at], asked.history
        if list(map(form, before)) == list(map(form, recorded)):
            return True
        for back in range(1, min(len(before), len(recorded)) + 1):
            entry = before[-back]
            if form(entry) != form(recorded[-back]):
                return False
            if isinstance(entry, Said) and self._resembles_a_capture(entry):
                return (
                    self.is_certain(at - back, by_state=by_state)
                    and fits(entry, entry.turn)
                    and Oracle(asked).is_certain(len(recorded) - back)
                )
        return False

    def _resembles_a_capture(self, said):
        return any(looks(said.parts) == looks(turn.parts) for turn in self.step.captured)

    def may_follow(self, at, turn):
        """The preceding conversation or the link could be the one that the receipt recorded."""
        if not turn.has_receipt:
            return False
        before = [e for e in self.step.history[:at] if isinstance(e, User) or e.parts]
        recorded = [e for e in turn.step.history if isinstance(e, User) or e.parts]
        for mine, its in zip(reversed(before), reversed(recorded), strict=False):
            if meaning(mine) != meaning(its):
                return isinstance(mine, Said) and isinstance(its, Said) and self._edited(mine, its)
            if isinstance(mine, Said):
                return True
        return len(before) == len(recorded)

    @staticmethod
    def _edited(mine, its):
        return mine.turn is its.turn is not None and mine.results == its.results

    def may_match(self, at, turn):
        slot = self.slots[at]
        if slot.turn is not None:
            shown = self.shows_state(slot) or self.shows_id(slot)
            if shown and slot.turn in self.step.captured:
                return turn is slot.turn
        if self.may_follow(at, turn):
            return True
        if any(t.blobs for t in self.owners(slot.given)):
            return False
        earlier = [s.entry for s in self.slots[:at] if isinstance(s.entry, Said)]
        rivals = [t for t in self.step.captured if t is not turn and fits(slot.entry, t)]
        if _call_ids(turn) == _call_ids(slot.entry) and all(_call_ids(turn)):
            rivals = [rival for rival in rivals if _call_ids(rival) == _call_ids(turn)]
        return all(any(fits(said, rival) for said in earlier) for rival in rivals)

    def may_be_edited(self, at, turn):
        """The entry could be taken for that turn, perhaps with a changed carrier."""
        slot = self.slots[at]
        if looks(slot.entry.parts) == looks(turn.parts):
            return True
        blur = self.blur(at)
        if self.is_muddled(at) and any(other.turn is turn for other in blur):
            return True
        shares_id = any(_shares_call_id(other.entry, turn) for other in blur)
        if turn.has_receipt:
            follows = self.may_follow(self.slots.index(blur[0]), turn)
        else:
            tools = {call.name for other in blur for call in calls_in(other.entry.parts)}
            follows = any(call.name in tools for call in calls_in(turn.parts))
        return not self.owners(slot.given) and shares_id and follows

    def is_set_apart_by_state(self, at):
        """Only what Prepare takes out, its state or its item ids, shows that it is not some
        captured turn."""
        slot = self.slots[at]
        if slot.turn in self.step.captured:
            is_marked = not fits(slot.entry, slot.turn)
        else:
            is_marked = bool(self.owners(slot.given))
        return is_marked and any(
            looks(slot.entry.parts) == looks(turn.parts) or _shares_call_id(slot.entry, turn)
            for turn in self.step.captured
            if turn is not slot.turn
        )

    def reasons(self, at):
        """The reasons that the design's table allows for a turn that is certain."""
        slot = self.slots[at]
        turn = slot.turn
        if not fits(slot.entry, turn):
            return {pb.REASON_CARRIER_CHANGED}
        if turn.provider.issuer != self.target.issuer:
            return {pb.REASON_ISSUER_MISMATCH}
        if turn.provider.scope != self.target.scope:
            return {pb.REASON_SCOPE_MISMATCH}
        if turn in self.step.quarantined:
            return {pb.REASON_QUARANTINED}
        if self.target.binds and turn.has_receipt:
            if not self.keeps_prefix(at, turn):
                return {pb.REASON_PREFIX_CHANGED}
            if not self._is_verbatim(at, turn):
                return {pb.REASON_PREFIX_CHANGED, pb.REASON_UNSPECIFIED}
        return {pb.REASON_UNSPECIFIED}

    def keeps_prefix(self, at, turn):
        """Tools and public content are as they were, and so is the last thinking, if any."""
        before = [atom for slot in self.slots[:at] for atom in slot.sent]
        recorded = atoms(turn.step.prepared_items)
        last = of_kind("state", before)[-1:]
        return (
            self.step.tools == turn.step.tools
            and public(before) == public(recorded)
            and last in ([], of_kind("state", recorded)[-1:])
        )

    def _is_verbatim(self, at, turn):
        recorded, style = turn.step.prepared_items, self.slots[at].entry.style
        untouched = not (style.merged or style.strings or style.padded)
        is_own_message = (
            isinstance(self.step.history[at - 1], User) or self.step.history[at - 1].results
        )
        return (
            untouched and is_own_message and self.step.prepared_items[: len(recorded)] == recorded
        )

"""Prepare as a fold over the history, which can rewind to a recent mark and go on from there."""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from replaystate.replay.deciding.binding import Binding
from replaystate.replay.deciding.destination import Destination
from replaystate.replay.deciding.render import render
from replaystate.replay.folding.client_items import ClientItem
from replaystate.replay.folding.rounds import Round, find_rounds
from replaystate.replay.folding.splice import Spliced, Splicer
from replaystate.replay.folding.tally import Tally
from replaystate.replay.matching.context import Context
from replaystate.replay.matching.finder import Finder
from replaystate.replay.matching.index import Index, Lookup
from replaystate.replay.matching.match import Matcher
from replaystate.replay.matching.segments import Segment, segments_of
from replaystate.replay.matching.sighting import Found
from replaystate.replay.outcomes import Action, Outcome, Reason, Repair
from replaystate.replay.profiles.profile import rejectable_among
from replaystate.replay.records import Turn
from replaystate.wires.body import Item
from replaystate.wires.exact_json import Json
from replaystate.wires.state import base_id

MARKS_KEPT = 4
"""Clients rewrite their last few messages on each step, as when they move a cache marker."""

_STRETCH_SEGMENTS = 256
_STRETCH_BYTES = 1 << 20

# Each reply looks all of a thread's outcomes up to encode them. Shared ones are found by identity.
_outcome = lru_cache(1 << 13)(Outcome)


class Progress(Struct, gc=False):
    """What the fold knows after some items. Copying it takes constant time."""

    context: Context
    binding: Binding | None
    really_sent: Binding | None  # In observe mode, where the request goes out as it came.
    tally: Tally
    sent: int = 0
    restored_bytes: int = 0
    call_ids: dict[str, str] = {}  # Of the last run, as they are sent.
    speaker: Turn | None = None  # The captured turn that ended the last run.
    answered: list[str] = []  # The calls whose results came last.

    def begin_run(self) -> None:
        self.call_ids, self.speaker, self.answered = {}, None, []

    def copy(self) -> "Progress":
        return replace(
            self,
            context=self.context.copy(),
            binding=self.binding and self.binding.copy(),
            really_sent=self.really_sent and self.really_sent.copy(),
            tally=self.tally.copy(),
        )


class Checkpoint(Struct, gc=False):
    progress: Progress
    spliced: Spliced
    outcomes: int
    repairs: int
    taken: int
    consulted: int


class Fold:
    def __init__(
        self, to: Destination, index: Index, far_calls: dict[str, str] | None = None
    ) -> None:
        self.to = to
        self.lookup = Lookup(index)
        self.splicer = Splicer()
        self.outcomes: list[Outcome] = []
        self.repairs: list[Repair] = []
        self.far_calls: dict[str, str] = {}
        """Signed call ids whose results do not follow them. A second pass pairs those."""
        self._known_far_calls = far_calls or {}
        self._matcher = Matcher(to.wire, self.lookup)
        binds = to.profile.binding != "none" and not to.terms.is_fragment
        self.progress = Progress(
            Context.empty(to.setting.digest),
            Binding.empty(to.setting) if binds else None,
            Binding.empty(to.setting) if binds and to.options.observe else None,
            Tally(),
        )

    def rewind(self, to: Checkpoint) -> None:
        self.progress = to.progress.copy()
        self.splicer.rewind(to.spliced)
        del self.outcomes[to.outcomes :], self.repairs[to.repairs :]
        _truncate(self._matcher.taken, to.taken)
        _truncate(self.lookup.consulted, to.consulted)

    def run(self, items: list[Item], mark: Callable[[Item, Checkpoint], None]) -> None:
        """Take in the items. Near the end, `mark` each place that nothing later can change."""
        segments = segments_of(self.to.wire, items)
        if self.to.terms.resumes and segments and not segments[-1].clients:
            segments.pop()
        finder = Finder(self.to.wire, self.lookup, self._matcher, self.progress.context, segments)
        at = 0
        while at < len(segments):
            rounds = find_rounds(self.to, finder, at, _stretch_end(segments, at))
            sent = list(map(self._send, rounds))
            for each, out in zip(rounds, sent, strict=True):
                self.splicer.replace(each.items, out)
            at = rounds[-1].end
            # A run may grow until a client item ends it, a split turn may go on past the last
            # item, and a far call's result is still to come.
            clients = segments[at - 1].clients
            is_settled = clients and finder.horizon < at and not self.far_calls
            if is_settled and len(segments) - at < MARKS_KEPT:
                mark(clients[-1], self._checkpoint())

    def take_lone(self, value: Json) -> None:
        """Take in a history that is one string or one message, and not a list."""
        self.progress.context.add_client(value)

    def _send(self, found: Round) -> list[Json]:
        progress, clients = self.progress, found.clients
        out: list[Json] = []
        unanswered = {}
        if found.turns:
            progress.begin_run()
            for turn in found.turns:
                out += self._turn(turn)
            unanswered = {base: sent for base, sent in progress.call_ids.items() if base != sent}
        if split := found.split_results:  # The turn is joined, so its results are as well.
            results, clients = self._clients(clients[:split], unanswered), clients[split:]
            can_merge = len(results) > 1 and progress.answered
            out += self.to.wire.merge_results(results) if can_merge else results
        out += self._clients(clients, unanswered)
        self.far_calls |= unanswered
        return out

    def _turn(self, found: Found) -> list[Json]:
        progress, match, index = self.progress, found.match, found.items[0].index
        rendered = render(found, self.to, self.lookup, progress.binding)
        if match.turn or match.seen.calls:
            progress.speaker = match.turn
        if match.fit == "exact":
            progress.tally.reach_matched_turn()
        was_missing = match.stateful_turn is not None and not match.seen.message.pieces
        for action, reason in rendered.outcomes:
            self._note(_outcome(action, reason, index, False, was_missing))
        for kind in rendered.repairs:
            self.repairs.append(Repair(kind, index))
        progress.sent |= rendered.sent
        progress.restored_bytes += rendered.restored_bytes
        for part in rendered.parts:
            if part.call_id:
                progress.call_ids[base_id(part.call_id)] = part.call_id
        if progress.binding:
            progress.binding.add_assistant(rendered.parts, rendered.opaque)
        if progress.really_sent:
            given = self.to.wire.read([item.value for item in found.items])
            progress.really_sent.add_assistant(given.parts, given.opaque)
        return rendered.items

    def _clients(self, items: list[ClientItem], unanswered: dict[str, str]) -> list[Json]:
        progress, wire = self.progress, self.to.wire
        call_ids = progress.call_ids
        if self._known_far_calls:
            call_ids = self._known_far_calls | call_ids
        out: list[Json] = []
        for item in items:
            if item.held_state:
                self._note(_outcome(Action.STRIPPED, Reason.UNKNOWN_STATE, item.given.index))
            answered = item.pair_results(call_ids)
            if not item.is_instruction:
                progress.answered = answered
            for base in answered:
                unanswered.pop(base, None)
            if progress.binding:
                role = wire.role(item.given.value)
                progress.binding.add_client(role, item.blocks)
                if progress.really_sent:
                    progress.really_sent.add_client(role, wire.client_blocks(item.given.value))
            if (value := item.written(wire)) is not None:
                out.append(value)
                if wire.has_messages:
                    progress.sent |= rejectable_among(value)
        return out

    def _note(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.progress.tally.add((outcome.action, outcome.reason))

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(
            self.progress.copy(),
            self.splicer.checkpoint(),
            len(self.outcomes),
            len(self.repairs),
            len(self._matcher.taken),
            len(self.lookup.consulted),
        )


def _stretch_end(segments: list[Segment], at: int) -> int:
    """Each stage takes a stretch before the next stage does, since the interpreter runs short
    loops much faster than one long one. A segment that may be marked is a stretch by itself."""
    end = min(at + _STRETCH_SEGMENTS, len(segments) - MARKS_KEPT)
    if end <= at:
        return at + 1
    limit = segments[at].start + _STRETCH_BYTES
    return bisect_right(segments, limit, at + 1, end, key=attrgetter("start"))


def _truncate(log: dict[Any, Any], length: int) -> None:
    while len(log) > length:
        log.popitem()

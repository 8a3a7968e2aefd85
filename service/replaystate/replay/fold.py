"""Prepare as a fold over the history, which can rewind to a recent mark and go on from there."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from replaystate.replay import client_items
from replaystate.replay.binding import Binding
from replaystate.replay.context import Context
from replaystate.replay.destination import Destination
from replaystate.replay.finder import Finder, Found
from replaystate.replay.index import Index, Lookup
from replaystate.replay.match import Matcher
from replaystate.replay.outcomes import Action, Outcome, Reason, Repair
from replaystate.replay.records import Turn
from replaystate.replay.render import render
from replaystate.replay.segments import located, segments_of
from replaystate.replay.sighting import Fit
from replaystate.replay.splice import Splicer
from replaystate.replay.tally import Tally
from replaystate.wires.body import Item
from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import Json
from replaystate.wires.state import ID_SEPARATOR, base_id

MARKS_KEPT = 4
"""Clients rewrite their last few messages on each step, as when they move a cache marker."""


class Progress(Struct, gc=False):
    """What the fold knows after some items. Copying it takes constant time."""

    context: Context
    binding: Binding | None
    really_sent: Binding | None  # In observe mode, where the request goes out as it came.
    tally: Tally
    sent: int = 0
    restored_bytes: int = 0
    call_ids: dict[str, str] = {}  # Of the last run, as they are sent.
    speaker: Turn | None = None  # The captured turn in the last run.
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
    edits: int
    growth: int
    weight: int
    has_items: bool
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
        splicer = self.splicer
        splicer.growth, splicer.weight, splicer.has_items = to.growth, to.weight, to.has_items
        del splicer.edits[to.edits :], self.outcomes[to.outcomes :], self.repairs[to.repairs :]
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
            sent: list[Json] = []
            last = at
            given, clients = segments[at].run + segments[at].clients, [*segments[at].clients]
            if segments[at].run:
                self.progress.begin_run()
                for found in finder.turns(at):
                    sent += self._turn(found)
                    last = max(last, found.through)
            regrouped = 0
            for later in segments[at + 1 : last + 1]:  # The rest of a turn that the client split.
                regrouped = len(clients) + bool(later.clients)
                given += later.run + later.clients
                clients += later.clients
            self.splicer.replace(given, sent + self._clients(clients, regrouped))
            is_safe = segments[last].clients and finder.horizon <= last and not self.far_calls
            at = last + 1
            if is_safe and len(segments) - at < MARKS_KEPT:
                mark(given[-1], self._checkpoint())

    def take_lone(self, value: Json) -> None:
        """Take in a history that is one string or one message, and not a list."""
        self.progress.context.add_client(value)

    def _turn(self, found: Found) -> list[Json]:
        progress, match, index = self.progress, found.match, found.items[0].index
        rendered = render(found, self.to, self.lookup, progress.binding)
        if match.turn:
            progress.speaker = match.turn
            if match.fit is Fit.EXACT:
                progress.tally.reach_matched_turn()
        was_missing = match.stateful_turn is not None and not match.seen.message.pieces
        for action, reason in rendered.outcomes:
            self._note(Outcome(action, reason, index, False, was_missing))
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

    def _clients(self, items: list[Item], regrouped: int) -> list[Json]:
        """The first `regrouped` items hold the results of one turn that the client split."""
        progress, wire = self.progress, self.to.wire
        call_ids = progress.call_ids
        if self._known_far_calls:
            call_ids = self._known_far_calls | call_ids
        unanswered = {base: sent for base, sent in progress.call_ids.items() if base != sent}
        sent: list[Json] = []
        for number, item in enumerate(items, 1):
            try:
                rewritten = client_items.rewrite(wire, item.value, call_ids, progress.context)
            except BadInput as error:
                raise located(wire, item, error) from None
            if rewritten.held_state:
                self._note(Outcome(Action.STRIPPED, Reason.UNKNOWN_STATE, item.index))
            if not wire.is_instruction(item.value):
                progress.answered = rewritten.answered
            for base in rewritten.answered:
                unanswered.pop(base, None)
            if progress.binding:
                progress.binding.add_client(item.value.get("role"), rewritten.blocks)
            if progress.really_sent:
                progress.really_sent.add_client(
                    item.value.get("role"), wire.client_blocks(item.value)
                )
            if rewritten.value is not None:
                sent.append(rewritten.value)
            if number == regrouped and rewritten.answered and len(sent) > 1:
                sent = wire.merge_results(sent)
        self.far_calls |= {base: sent for base, sent in unanswered.items() if ID_SEPARATOR in sent}
        return sent

    def _note(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        self.progress.tally.add((outcome.action, outcome.reason))

    def _checkpoint(self) -> Checkpoint:
        splicer = self.splicer
        return Checkpoint(
            self.progress.copy(),
            len(splicer.edits),
            splicer.growth,
            splicer.weight,
            splicer.has_items,
            len(self.outcomes),
            len(self.repairs),
            len(self._matcher.taken),
            len(self.lookup.consulted),
        )


def _truncate(log: dict[Any, Any], length: int) -> None:
    while len(log) > length:
        log.popitem()

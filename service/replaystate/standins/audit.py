"""Rules on the state in a request, and on the state that it could have held."""

from dataclasses import dataclass, replace
from enum import StrEnum

from replaystate.standins.conversation import Block, ProviderError, State, Turn
from replaystate.standins.ledger import Answer, Place
from replaystate.standins.provider import Provider


class Fate(StrEnum):
    ACCEPTED = "accepted"
    """Read, from the account that it was issued to and on its own unchanged turn."""
    TOLERATED = "tolerated"
    """Read, although it belongs to another account or turn, or is text from elsewhere."""
    IGNORED = "ignored"
    """Dropped without an error."""
    REJECTED = "rejected"
    """The cause of an error."""
    WITHHELD = "withheld"
    """Missing from the request, and would have been accepted."""
    FOREGONE = "foregone"
    """Missing from the request, and another vendor's plain text: it would have been tolerated."""


@dataclass(frozen=True)
class Finding:
    """What became of the state of one of the model's turns."""

    turn: int  # Counts the model's turns in the request, from zero.
    fate: Fate
    answer: Answer | None  # None for state that this stand-in never issued.
    path: str = ""
    reason: str = ""


class Audit:
    """One walk through a request. Afterwards `error` is the first rejection, if there is one."""

    def __init__(self, provider: Provider) -> None:
        self.findings: list[Finding] = []
        self.error: ProviderError | None = None
        self.cue: Block | None = None  # The last public block so far.
        self._provider = provider
        self._ledger = provider.ledger
        self._prefix = hash(provider.conversation.preamble)
        self._earlier = [self._prefix]
        self._last_sent: str | None = None
        self._withheld: list[Answer] = []  # Since the last state that was sent.
        self._walk()
        self._retract_look_alikes()

    def place(self, in_open_turn: bool = True) -> Place:
        """The place that the walk has reached: at its end, that of the new answer."""
        earlier = tuple(self._earlier) if self._provider.tracks_items else ()
        return Place(self._prefix, earlier, self._last_sent, in_open_turn)

    def _walk(self) -> None:
        conversation = self._provider.conversation
        model_turns = sum(turn.by_model for turn in conversation.turns)
        first_open = model_turns - len(conversation.open_turns())
        number = 0
        for turn in conversation.turns:
            is_open = number >= first_open
            if turn.by_model and not any(isinstance(block, State) for block in turn.blocks):
                self._note_missing(number, turn, self.place(is_open))
            for block in turn.blocks:
                if isinstance(block, State):
                    self._note_sent(number, turn, block, self.place(is_open))
                else:
                    self.cue = block
                    self._earlier.append(hash((turn.by_model, block)))
                    self._prefix = hash((self._prefix, self._earlier[-1]))
            number += turn.by_model

    def _note_sent(self, number: int, turn: Turn, state: State, place: Place) -> None:
        answer = self._ledger.by_token.get(state.token)
        try:
            reason = self._provider.weigh(state, answer, place)
        except ProviderError as error:
            self.error = self.error or error
            fate, reason = Fate.REJECTED, error.message
        else:
            fate = Fate.IGNORED if reason else Fate.TOLERATED
            if answer and not reason:
                self._retract_conflicts(answer, place)
                is_native = self._is_own(answer) and not self._provider.is_foreign_text(answer)
                if is_native and self._ledger.carries(turn, answer):
                    fate = Fate.ACCEPTED
        self.findings.append(Finding(number, fate, answer, state.path, reason or ""))
        self._last_sent = state.token
        self._withheld.clear()

    def _note_missing(self, number: int, turn: Turn, place: Place) -> None:
        places = [place, *(replace(place, previous=last.token) for last in self._withheld[-1:])]
        for answer in self._ledger.origins(turn, self.cue):
            if self._is_own(answer) and any(self._would_read(answer, each) for each in places):
                fate = Fate.FOREGONE if self._provider.is_foreign_text(answer) else Fate.WITHHELD
                self.findings.append(Finding(number, fate, answer))
                self._withheld.append(answer)
                return

    def _retract_conflicts(self, sent: Answer, place: Place) -> None:
        """Missing state is no loss if sending it would have broken the chain of what was sent."""
        while self._withheld and not self._would_read(
            sent, replace(place, previous=self._withheld.pop().token)
        ):
            self.findings.pop()

    def _retract_look_alikes(self) -> None:
        """State that was accepted on one turn is not missing from another that looks the same."""
        sent = {finding.answer for finding in self.findings if finding.fate is Fate.ACCEPTED}
        self.findings = [
            finding
            for finding in self.findings
            if finding.fate is not Fate.WITHHELD or finding.answer not in sent
        ]

    def _is_own(self, answer: Answer) -> bool:
        provider = self._provider
        return (answer.wire, answer.account) == (provider.wire, provider.request.account)

    def _would_read(self, answer: Answer, place: Place) -> bool:
        if answer.token is None:
            return False
        try:
            state = State(answer.token, "", answer.reasoning)
            return not self._provider.weigh(state, answer, place)
        except ProviderError:
            return False

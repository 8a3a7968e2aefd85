"""Holds the service to its promises, by what the stand-ins saw and the client's own record."""

from typing import NamedTuple

from replaystate.standins import Fate
from tests.simulation.history import Turn


class Foul(NamedTuple):
    rule: str
    seed: int
    model: str
    detail: str


class Referee:
    def __init__(self, story):
        self.fouls = []
        self.had_mishap = False
        self._story = story
        self._may_be_rejected = False
        self._cured = set()
        self._asked = {}  # The history that each answer was given to.

    def foul(self, rule, detail):
        self.fouls.append(Foul(rule, self._story.seed, self._story.model.name, detail))

    def note_mishap(self, may_be_rejected):
        """A missed Capture excuses a rejection only if the client has unknown state sent."""
        self.had_mishap = True
        if may_be_rejected:
            self._may_be_rejected = True
            self._cured.clear()

    def judge_rejection(self, rejection):
        """After a mishap each target may reject once, and never again until the next mishap."""
        story = self._story
        target = (story.model, story.account)
        if not self._may_be_rejected:
            self.foul("rejected", rejection.message)
        elif target in self._cured:
            self.foul("rejected again", rejection.message)
        self._cured.add(target)

    def judge_answer(self, exchange):
        """Providers take much wrong state without an error, so look at each piece."""
        history = self._story.history
        self._asked[exchange.answer] = tuple(history)
        if self.had_mishap:
            return
        turns = [entry for entry in history if isinstance(entry, Turn) and not entry.is_orphan]
        for finding in exchange.findings:
            if finding.fate in (Fate.WITHHELD, Fate.FOREGONE):
                continue
            if finding.fate is Fate.TOLERATED:
                self.foul("foreign or changed", finding.path)
                return  # It may be an orphan, after which the turns' numbers are off.
            if finding.reason == "model_mismatch" and not self._share_scope(finding.answer):
                self.foul("wrong model", f"{finding.path} is from {finding.answer.model}")
            elif not self._are_interchangeable(finding.answer, turns[finding.turn].answer):
                self.foul("wrong turn", finding.path)

    def _share_scope(self, answer):
        """OpenAI documents GPT-5.6 as one family, though the stand-in ignores a downgrade."""
        return all(name.startswith("gpt-5.6") for name in (answer.model, self._story.model.name))

    def _are_interchangeable(self, sent, own):
        """Of equal answers to one request, the service may restore the first."""
        return sent is own or (sent in self._asked and self._asked[sent] == self._asked[own])

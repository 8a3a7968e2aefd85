"""What happens in one conversation. It follows from the seed, whichever client lives through it."""

from collections import Counter
from dataclasses import dataclass, replace
from random import Random

from replaystate.standins import Call, Reply
from tests.simulation.history import MODELS, Results, Turn, User

STEPS = 30
UNLUCKY_SHARE = 1 / 3  # Of conversations. Only these have mishaps.
MISSED_CAPTURE = 0.04
UNDECLARED_ACCOUNT = 0.03


@dataclass(frozen=True)
class Step:
    reply: Reply
    streamed: bool
    misses_capture: bool
    changes_account_undeclared: bool
    keeps_cut_reasoning: bool
    coin: bool  # For a client that keeps the state of some turns.


class Story:
    def __init__(self, seed):
        self.seed = seed
        self.history = []
        self.system = "Be brief."
        self.account = "main"
        self.events = Counter()
        self._random = random = Random(seed)
        self._steps = 0
        self._credentials = Counter()
        self._unlucky = random.random() < UNLUCKY_SHARE
        self.model = random.choice(MODELS)
        self._visited = [self.model]

    @property
    def credential(self):
        """Whose the key really is. The client declares only `account`."""
        generation = self._credentials[self.model.site, self.account]
        return f"{self.seed}-{self.account}-{generation}"

    def next_step(self):
        """Let things happen to the history, and leave it ready to be sent."""
        self._steps += 1
        random = self._random
        for event, chance in _EVENTS.items():
            if random.random() < chance and self.history and event(self) is not False:
                self.events[event.__name__.strip("_").replace("_", " ")] += 1
        last = self.history[-1] if self.history else None
        if isinstance(last, Turn) and last.calls:
            self.history.append(Results(last.calls, f"Result {self._label}."))
        elif not last or isinstance(last, Turn):
            self.history.append(User(f"Question {self._label}?"))
        streamed = random.random() < 0.5
        step = Step(
            self._reply(streamed),
            streamed,
            misses_capture=self._unlucky and random.random() < MISSED_CAPTURE,
            changes_account_undeclared=self._unlucky and random.random() < UNDECLARED_ACCOUNT,
            keeps_cut_reasoning=random.random() < 0.5,
            coin=random.random() < 0.5,
        )
        self._credentials[self.model.site, self.account] += step.changes_account_undeclared
        self._count(step)
        return step

    @property
    def _label(self):
        return f"{self.seed}.{self._steps}"

    def _reply(self, streamed):
        random = self._random
        search, read = Call("search", {"for": self._label}), Call("read", {"page": self._label})
        content = random.choices(
            [
                {"calls": [search]},
                {"calls": [search, read]},
                {"calls": [read], "text": f"Let me read {self._label}."},
                {"calls": [Call("poll")]},
                {"calls": []},
                {"text": "Done."},
            ],
            weights=[25, 15, 10, 10, 30, 10],
        )[0]
        return Reply(
            **content,
            thinks=random.random() > 0.03,
            redacted=random.random() < 0.05,
            ciphertext=random.random() > 0.05,
            cut_after=random.randint(1, 12) if streamed and random.random() < 0.06 else None,
        )

    def _count(self, step):
        calls = len(step.reply.calls or ())
        self.events["tool call"] += calls == 1
        self.events["parallel calls"] += calls > 1
        self.events["cut stream"] += step.reply.cut_after is not None
        self.events["missed capture"] += step.misses_capture
        self.events["undeclared account"] += step.changes_account_undeclared

    def _places(self, kind):
        return [at for at, entry in enumerate(self.history) if type(entry) is kind]

    def _switch_among(self, models):
        others = [model for model in models if model != self.model]
        if not others:
            return False
        self.model = self._random.choice(others)
        self._visited.append(self.model)
        return True

    def _model_switch(self):
        return self._switch_among(model for model in MODELS if model.site == self.model.site)

    def _provider_switch(self):
        return self._switch_among(model for model in MODELS if model.site != self.model.site)

    def _switch_back(self):
        return self._switch_among(self._visited)

    def _account_switch(self):
        self.account = "spare" if self.account == "main" else "main"

    def _new_system_prompt(self):
        self.system = f"Be brief. It is now {self._label}."

    def _edited_question(self):
        self.history[self._random.choice(self._places(User))] = User(f"Rather, {self._label}?")

    def _edited_answer(self):
        places = [at for at in self._places(Turn) if not self.history[at].is_orphan]
        if not places:
            return False
        at = self._random.choice(places)
        turn = self.history[at]
        if turn.calls:
            first = replace(turn.calls[0], arguments={"edited": self._label})
            self.history[at] = replace(turn, calls=(first, *turn.calls[1:]))
        else:
            self.history[at] = replace(turn, text=f"Edited in {self._label}.")
        return True

    def _regeneration(self):
        if not (places := self._places(Turn)):
            return False
        del self.history[self._random.choice(places[-2:]) :]
        return True

    def _trim(self):
        if not (places := self._places(User)[1:]):
            return False
        del self.history[: self._random.choice(places)]
        return True


_EVENTS = {  # The chance of each before a step.
    Story._model_switch: 0.04,
    Story._provider_switch: 0.04,
    Story._switch_back: 0.05,
    Story._account_switch: 0.03,
    Story._new_system_prompt: 0.02,
    Story._edited_question: 0.03,
    Story._edited_answer: 0.03,
    Story._regeneration: 0.04,
    Story._trim: 0.02,
}

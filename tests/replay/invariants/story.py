"""A seeded agent that does to its history everything that real clients do."""

import random
from dataclasses import dataclass, field, replace
from functools import cached_property

from replaystate.v1.replaystate_pb2 import VERDICT_RETRY
from tests.replay.invariants.exact import STRINGS, Literal, awkward, dump, parse
from tests.replay.invariants.model import Call, Novel, Said, Style, Turn, User, calls_in
from tests.replay.invariants.providers import PROVIDERS, Mint, on_wire
from tests.replay.invariants.streams import events_of
from tests.replay.invariants.writing import WRITERS


@dataclass(frozen=True, eq=False)
class Step:
    """One request, what was true when it was prepared, and the reply."""

    number: int
    provider: object
    history: tuple
    tools: tuple
    options: dict
    layout: dict
    extra: dict
    turns: tuple  # Every answer so far.
    captured: tuple  # In the order of capture.
    quarantined: frozenset
    upsets: int  # The late Captures and Recovers so far.
    reply: object = field(default=None, repr=False)

    @property
    def writer(self):
        return WRITERS[self.provider.wire]

    @cached_property
    def items(self):
        """For each entry of the history."""
        return [self.writer.items(entry) for entry in self.history]

    @cached_property
    def request(self):
        return self.body_of([item for items in self.items for item in items])

    def body_of(self, items):
        body = self.writer.request(self.provider.model, self.tools, items) | self.extra
        return dump(body, **self.layout)

    @cached_property
    def prepared(self):
        return parse(self.reply.request)

    @property
    def prepared_items(self):
        return self.prepared[self.writer.history]

    def sent_to(self, backend, **changes):
        step = replace(self, **changes)
        return replace(step, reply=backend.prepare(step.provider, step.request, **step.options))


def minted(provider, number, parts):
    """An answer with state, outside any story."""
    turn = Turn(number, provider, parts)
    turn.pieces = provider.issue(Mint(random.Random(number), turn))
    return turn


class Story:
    def __init__(self, backend, wire, seed):
        self.backend, self.rng = backend, random.Random(f"{wire} {seed}")
        rng = self.rng
        self.roams = rng.random() < 0.25
        self.provider = rng.choice(on_wire(wire))
        self.providers = [self.provider, replace(self.provider, account="third")]
        self.providers += rng.sample(on_wire(wire), 2) + rng.sample(PROVIDERS, 2 * self.roams)
        self.repetition = rng.choice([0.2, 0.7, 0.95])
        self.favourites = rng.choice([(8, 1, 1), (1, 8, 1), (1, 1, 8), (1, 1, 1)])
        self.unrest = rng.choice([0.3, 0.5, 0.7])
        self.habit = self.new_style()
        self.options = {"keep_unknown_state": self.chance(0.3), "never_demote": self.chance(0.15)}
        self.layout = {
            "spacing": rng.choice(["tight", "spaced", "pretty"]),
            "escape": self.chance(0.5),
        }
        self.count = 0
        self.extra = self.new_extra()
        self.tools = ("poll", "look")
        self.history = [self.new_user()]
        self.branches = []
        self.steps, self.turns, self.captured, self.missed = [], [], [], []
        self.quarantined = set()
        self.upsets = 0

    def play(self, length):
        """Yield each step before its answer is captured."""
        for _ in range(length):
            while self.chance(self.unrest) and self.steps:
                self.rng.choice(self.DISTURBANCES)(self)
            yield self.ask()
            self.answer(self.new_parts(), captured=not self.chance(self.unrest / 3))
            if not self.history[-1].results and self.chance(0.85):
                self.history.append(self.new_user())

    def ask(self):
        setting = tuple(self.history), self.tools, self.options, self.layout, self.extra
        known = tuple(self.turns), tuple(self.captured), frozenset(self.quarantined), self.upsets
        step = Step(len(self.steps), self.provider, *setting, *known)
        self.steps.append(step.sent_to(self.backend))
        return self.steps[-1]

    def answer(self, parts, *, captured=True):
        turn = Turn(self.unique(), self.provider, parts, step=self.steps[-1])
        if self.chance(0.9):
            turn.pieces = self.provider.issue(Mint(self.rng, turn))
        self.turns.append(turn)
        if captured:
            turn.has_receipt = self.chance(0.93)
            self.capture(turn)
        else:
            self.missed.append(turn)
        self.append(turn, parts)

    def append(self, turn, parts):
        results = [
            "pending" if self.chance(self.repetition) else self.new_text() for _ in calls_in(parts)
        ]
        style = self.habit if self.chance(0.8) else self.new_style()
        self.history.append(Said(turn, parts, results, style, self.new_extra()))

    def capture(self, turn):
        wire = turn.provider.wire
        response = WRITERS[wire].response(turn)
        receipt = turn.step.reply.receipt if turn.has_receipt else b""
        if self.chance(0.3) and not any(isinstance(part, Novel) for part in turn.parts):
            events = [dump(event) for event in events_of(wire, response)]
            self.backend.capture(turn.provider, receipt, events=events)
        else:
            self.backend.capture(turn.provider, receipt, dump(response, **self.layout))
        if turn not in self.captured:
            self.captured.append(turn)

    def chance(self, probability):
        return self.rng.random() < probability

    def unique(self):
        self.count += 1
        return self.count

    def new_number(self):
        return Literal(str(self.unique()))

    def new_text(self):
        return f"Text {self.unique()} {self.rng.choice(STRINGS)}."

    def new_extra(self):
        return {f"x_{self.unique()}": awkward(self.rng)} if self.chance(0.25) else {}

    def new_user(self):
        if self.chance(self.repetition):
            return User("Go on.")
        novel = Novel(awkward(self.rng)) if self.chance(0.2) else None
        return User(self.new_text(), self.new_extra(), novel)

    def new_style(self):
        odds = {"inline": 0.45, "folded": 0.2, "item_ids": 0.5, "strings": 0.5, "merged": 0.4}
        odds |= {"padded": 0.1, "respelled": 0.4, "invents_ids": 0.4}
        split = self.rng.choice(["", "", "", "", "parts", "results"])
        return Style(split=split, **{name: self.chance(odd) for name, odd in odds.items()})

    def new_call(self, name, arguments, position=0):
        if self.provider.wire == "gemini" and self.chance(0.7):
            return Call("", name, arguments)
        if self.chance(self.repetition):
            return Call(f"call_{position}", name, arguments)
        return Call(f"call_{self.rng.randbytes(12).hex()}", name, arguments)

    def new_parts(self):
        """No common answer is a piece of another, so each entry has only one reading."""
        rng = self.rng
        if self.chance(self.repetition):
            call = self.new_call
            common = [["Done."], [call("poll", {})], ["Checking.", call("look", {})]]
            return rng.choices(common, self.favourites)[0]
        calls = [
            self.new_call("look", {"n": self.new_number(), "a": awkward(rng)}, position)
            for position in range(rng.choice([0, 1, 1, 2, 3]))
        ]
        parts = [self.new_text() for _ in range(rng.randint(0 if calls else 1, 2))] + calls
        if self.provider.wire != "openai_chat":
            if calls and not self.roams and self.chance(0.2):
                parts.insert(len(parts) - 1, self.new_text())
            if self.chance(0.15):
                parts.insert(rng.randrange(len(parts)), Novel(awkward(rng)))
        return parts

    def switch(self):
        self.provider = self.rng.choice(self.providers)

    def branch(self):
        self.branches.append(list(self.history))
        del self.history[self.rng.randint(1, len(self.history)) :]
        if isinstance(self.history[-1], Said) and not self.history[-1].parts:
            self.history.pop()  # Reasoning from a cut answer would join the next one.

    def change_branch(self):
        if self.branches:
            self.branches.append(self.history)
            self.history = self.branches.pop(self.rng.randrange(len(self.branches) - 1))

    def trim(self):
        del self.history[: self.rng.randrange(len(self.history))]
        if not isinstance(self.history[0], User):
            self.history.insert(0, self.new_user())

    def edit(self):
        at = self.rng.randrange(len(self.history))
        entry = self.history[at]
        if isinstance(entry, User):
            self.history[at] = self.new_user()
        elif entry.parts:
            parts = list(entry.parts)
            which = self.rng.randrange(len(parts))
            if isinstance(parts[which], str):
                parts[which] = self.new_text()
            elif isinstance(parts[which], Call) and self.chance(0.5):
                parts[which] = replace(parts[which], arguments={"edit": self.new_number()})
            elif isinstance(parts[which], Call):
                parts[which] = replace(parts[which], id=f"own_{self.unique()}")
            self.history[at] = replace(entry, parts=parts)

    def restyle(self):
        self.habit = self.new_style()
        self.history = [
            replace(entry, style=self.habit) if isinstance(entry, Said) else entry
            for entry in self.history
        ]

    def write_own_turn(self):
        self.append(None, [part for part in self.new_parts() if not isinstance(part, Novel)])
        if self.chance(0.7):
            self.history.append(self.new_user())

    def keep_cut_answer(self):
        turn = Turn(self.unique(), self.provider, [], step=self.steps[-1])
        pieces = self.provider.issue(Mint(self.rng, turn))
        turn.pieces = [piece for piece in pieces if piece.place in ("block", "message")]
        if turn.pieces:
            self.turns.append(turn)
            orphan = Said(turn, [], style=Style(inline=True))
            self.history += [self.new_user(), orphan, self.new_user()]

    def capture_late(self):
        if self.missed:
            self.capture(self.missed.pop(self.rng.randrange(len(self.missed))))
            self.upsets += 1

    def capture_again(self):
        if self.captured:
            self.capture(self.rng.choice(self.captured))

    def change_tools(self):
        self.tools = ("poll", "look", f"tool_{self.unique()}")

    def reject(self):
        step = self.ask()
        error = dump({"error": {"message": step.provider.rejection}})
        if self.backend.recover(step.provider, step.reply.receipt, error) == VERDICT_RETRY:
            home = step.provider.issuer, step.provider.scope
            self.quarantined |= {
                t for t in self.turns if (t.provider.issuer, t.provider.scope) == home
            }
            self.upsets += 1

    DISTURBANCES = (
        *[switch] * 4,
        *[trim] * 3,
        *[branch, edit, restyle, write_own_turn, capture_late] * 2,
        change_branch,
        keep_cut_answer,
        capture_again,
        change_tools,
        reject,
    )

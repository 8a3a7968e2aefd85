"""Claude's rules for thinking blocks, which hold on every route."""

import re
from dataclasses import dataclass
from functools import cache

from replaystate.standins.conversation import Conversation, Json, ProviderError, State
from replaystate.standins.ledger import Answer, Ledger, Place
from replaystate.standins.provider import unknown_model
from replaystate.standins.script import Reply

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_ACCOUNT_BOUND = {"fable 5.2", "sonnet 5.5", "haiku 5.5"}
# Every model reads its own blocks and those of the base models.
_ALSO_READS = {
    "sonnet 5.5": {"haiku 5.5"},
    "fable 5.0": {"opus 5.0"},
    "opus 5.5": {"opus 5.0", "sonnet 5.5", "haiku 5.5"},
    "fable 5.1": {"opus 5.0", "opus 5.5", "fable 5.0"},
    "fable 5.2": {"opus 5.0", "haiku 5.5", "fable 5.0", "sonnet 5.5", "opus 5.5", "fable 5.1"},
}


@dataclass(frozen=True)
class _Model:
    name: str
    version: float

    @property
    def is_base(self) -> bool:
        return self.version < 5 or self.name == "sonnet 5.0"

    def reads(self, producer: "_Model") -> bool:
        return producer.is_base or producer.name in {self.name, *_ALSO_READS.get(self.name, ())}


@cache
def _model(name: str) -> _Model:
    if "claude-" not in name:
        raise unknown_model(name, "claude-*")
    found = re.search(r"claude-([a-z]+)-(\d)(?:[-.](\d)(?!\d))?", name)
    if not found:  # Older names put the version first.
        return _Model(name, 3)
    version = float(f"{found[2]}.{found[3] or 0}")
    return _Model(f"{found[1].replace('mythos', 'fable')} {version}", version)


class Claude:
    """The rules for one request. The model thinks unless `thinking` is disabled."""

    def __init__(
        self, conversation: Conversation, account: str, thinking: Json, betas: str
    ) -> None:
        self._conversation = conversation
        self._model = _model(conversation.model)
        self._account = account
        self._mode = thinking.get("type", "adaptive")
        self._thinks = self._mode != "disabled"
        self._shows_text = self._model.version < 5 or thinking.get("display") == "summarized"
        self._reports_drops = _BINDING_BETA in betas
        if "block_binding" in thinking and not (self._reports_drops and self._thinks):
            raise ProviderError("thinking.block_binding: Extra inputs are not permitted")
        self._on_mismatch = thinking.get("block_binding", {}).get("prefix_mismatch_behavior")

    def check(self) -> None:
        for turn in self._conversation.turns:
            states = [block for block in turn.blocks if isinstance(block, State)]
            if states and len(states) == len(turn.blocks):
                raise ProviderError(f"{states[-1].path}: The final block cannot be `thinking`.")
            if len({state.token for state in states}) < len(states):
                raise _modified(states[-1])
        open_turns = self._conversation.open_turns()
        if self._mode == "enabled" and open_turns and type(open_turns[0].blocks[0]) is not State:
            raise ProviderError(
                "Expected `thinking` or `redacted_thinking`, but found `tool_use`. When `thinking`"
                " is enabled, a final `assistant` message must start with a thinking block."
            )

    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        if origin is None or "claude-" not in origin.model:
            if state.text is None:
                raise ProviderError(f"{state.path}: Invalid `data` in `redacted_thinking` block")
            raise _invalid(state)
        if (state.text or "") != origin.reasoning:
            raise _modified(state) if place.in_open_turn else _invalid(state)
        producer = _model(origin.model)
        if not self._model.reads(producer):
            return "model_binding_mismatch"
        if producer.name in _ACCOUNT_BOUND and origin.account != self._account:
            return "organization_binding_mismatch"
        chained = place.previous in (None, origin.place.previous)
        if self._model.version <= 5 or (chained and place.prefix == origin.place.prefix):
            return None
        if self._on_mismatch == "drop_block":
            return "prefix_binding_mismatch"
        raise _invalid(state, ". The block is bound to a different conversation.")

    def mint(self, reply: Reply, reasoning: str, ledger: Ledger) -> tuple[str, str | None]:
        if not (self._thinks and reply.thinks):
            return "", None
        return reasoning if self._shows_text and not reply.redacted else "", ledger.new_secret()

    def report(self, ignored: dict[str, str]) -> Json:
        """The fields of an answer that list dropped blocks."""
        drops = [{"type": "thinking_dropped", "path": p, "reason": r} for p, r in ignored.items()]
        return {"input_transformations": drops} if self._reports_drops else {}


def _invalid(state: State, detail: str = "") -> ProviderError:
    return ProviderError(f"{state.path}: Invalid `signature` in `thinking` block{detail}")


def _modified(state: State) -> ProviderError:
    return ProviderError(
        f"{state.path}: `thinking` or `redacted_thinking` blocks in the latest assistant message"
        " cannot be modified."
    )

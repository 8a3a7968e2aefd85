"""OpenAI's rules for Responses: ciphertext, item ids, stored items and compaction."""

import re
from dataclasses import dataclass
from functools import cache

from replaystate.standins.conversation import (
    Block,
    Conversation,
    Json,
    ProviderError,
    State,
    check_text,
)
from replaystate.standins.ledger import Answer, Issued, Place
from replaystate.standins.provider import CREATED, unknown_model
from replaystate.standins.responses import USAGE, Responses
from replaystate.standins.script import Reply

_CAPABILITY = {"nano": 0, "mini": 1}


@dataclass(frozen=True)
class _Model:
    family: float
    capability: int


@cache
def _model(name: str) -> _Model:
    found = re.match(r"gpt-(\d+(?:\.\d+)?)(?:-([a-z]+))?", name)
    if not found:
        raise unknown_model(name, "gpt-VERSION and deepseek-*")
    return _Model(float(found[1]), _CAPABILITY.get(found[2], 2))


class OpenAI(Responses):
    def read(self) -> Conversation:
        self._model = _model(self.body["model"])
        self.tracks_items = self._model.family >= 6.2
        self._stores = self.body.get("store") is not False
        self._end_user = self.body.get("safety_identifier")
        options = self.body.get("reasoning") or {}
        self._context, self._summarizes = options.get("context"), options.get("summary")
        self._includes = set(self.body.get("include") or [])
        conversation = super().read()
        for item in self.items:
            check_text(item.get("id") or "")
            if item.get("type") == "compaction":
                check_text(item["encrypted_content"])
        return conversation

    def resolve(self, items: list[Json]) -> list[Json]:
        earlier = self.body.get("previous_response_id")
        self._referenced = {item["id"] for item in items if item.get("type") == "item_reference"}
        return [
            *(self._stored(earlier).item["output"] if earlier else []),
            *(
                self._stored(item["id"]).item if item.get("type") == "item_reference" else item
                for item in items
            ),
        ]

    def _stored(self, item_id: str) -> Issued:
        issued = self.ledger.items.get(item_id)
        if not (issued and issued.stored and issued.account == self.request.account):
            raise ProviderError(
                f"Item with id '{item_id}' not found. Items are not persisted when `store` is set"
                " to false.",
                404,
            )
        return issued

    def read_reasoning(self, item: Json, path: str) -> list[Block]:
        if "summary" not in item:
            raise ProviderError(f"Missing required parameter: '{path}.summary'.")
        if item.get("content"):
            raise ProviderError(
                f"Invalid '{path}.content': array too long. Expected an array with maximum length"
                " 0, but got an array with length 1 instead."
            )
        token = item.get("encrypted_content") or self._stored(item.get("id", "")).token
        return [State(token, path, id=item.get("id"))]

    def check(self) -> None:
        super().check()
        ids = [item.get("id") for item in self.items]
        present = set(filter(None, ids))
        if len(present) < len(list(filter(None, ids))):
            raise ProviderError("Duplicate item found. Remove duplicate items from your input.")
        for item, following in zip(self.items, [*self.items[1:], {}], strict=True):
            issued = self.ledger.items.get(item.get("id") or "")
            if item.get("type") == "compaction":
                self._check_compaction(item, issued)
            elif issued and issued.follower and not self._follows(item, issued.follower, following):
                raise _unpaired(item, "following item")
            elif issued and issued.reasoning and issued.reasoning not in present:
                raise _unpaired(item, f"'reasoning' item: '{issued.reasoning}'")

    def _follows(self, reasoning: Json, follower: str, item: Json) -> bool:
        """After a reference, a call needs only its `call_id`: the Vercel AI SDK relies on that."""
        if reasoning["id"] in self._referenced and "call_id" in item and not item.get("id"):
            return bool(item["call_id"] == self.ledger.items[follower].item.get("call_id"))
        return item.get("id") == follower

    def _check_compaction(self, item: Json, issued: Issued | None) -> None:
        owner = (self.request.account, item["encrypted_content"])
        if not issued or (issued.account, issued.token) != owner:
            raise _undecryptable(item.get("id"))

    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        if origin is None or (origin.wire, origin.account) != (self.wire, self.request.account):
            raise _undecryptable(state.id)
        if state.id not in (None, f"rs_{origin.id}"):
            raise _undecryptable(state.id, "Encrypted content item_id did not match.")
        producer, reader = _model(origin.model), self._model
        issued = self.ledger.items[f"rs_{origin.id}"]
        if not issued.token:  # Only a summary was issued.
            raise _undecryptable(state.id)
        if producer.family != reader.family or producer.capability > reader.capability:
            return "model_mismatch"
        default_context = "current_turn" if reader.family < 5.6 else "all_turns"
        context = self._context or default_context
        if context == "current_turn" and not place.in_open_turn:
            return "turn_boundary"
        if reader.family < 6.2:
            return None
        if issued.end_user != self._end_user:
            return "end_user_mismatch"
        original = iter(origin.place.earlier)  # Deleting items is allowed; any other change is not.
        return None if all(part in original for part in place.earlier) else "prefix_mismatch"

    def mint(self, reply: Reply, reasoning: str) -> tuple[str, str | None]:
        if not reply.thinks:
            return "", None
        summary = reasoning if self._summarizes or not reply.ciphertext else ""
        return summary, f"gAAAAA{self.ledger.new_secret()}"

    def reasoning_item(self, answer: Answer, reply: Reply) -> Json:
        summary = [{"type": "summary_text", "text": answer.reasoning}] if answer.reasoning else []
        item: Json = {"id": f"rs_{answer.id}", "type": "reasoning", "summary": summary}
        asked = "reasoning.encrypted_content" in self._includes
        if reply.ciphertext and (asked or not self._stores):
            item["encrypted_content"] = answer.token
        return item

    def respond(self, answer: Answer, reply: Reply, ignored: dict[str, str]) -> Json:
        response: Json = super().respond(answer, reply, ignored) | {"store": self._stores}
        self._remember(response)
        output = response["output"]
        if answer.token:
            reasoning, *output = output
            self._remember(
                reasoning,
                token=answer.token if reply.ciphertext or self._stores else "",
                follower=output[0]["id"] if output else None,
            )
        for item in output:
            self._remember(item, reasoning=f"rs_{answer.id}" if answer.token else None)
        if ignored:
            ids = {f"input[{at}]": item.get("id") for at, item in enumerate(self.items)}
            response["input_transformations"] = [
                {"type": "reasoning", "id": ids[path], "action": "removed", "reason": reason}
                for path, reason in ignored.items()
            ]
        return response

    def _remember(
        self, item: Json, token: str = "", reasoning: str | None = None, follower: str | None = None
    ) -> None:
        kept = item if self._stores else {}
        self.ledger.items[item["id"]] = Issued(
            kept, self.request.account, self._stores, self._end_user, token, reasoning, follower
        )

    def snapshot(self, response: Json) -> Json:
        """The last event holds other ciphertext than `output_item.done`, and it works as well."""
        output = [dict(item) for item in response["output"]]
        for item in output:
            if token := item.get("encrypted_content"):
                item["encrypted_content"] = f"gAAAAA{self.ledger.new_secret()}"
                self.ledger.by_token[item["encrypted_content"]] = self.ledger.by_token[token]
        return response | {"output": output}

    def compact(self) -> Json:
        """The answer of `/responses/compact`: the user's messages, and a compaction item."""
        token = f"gAAAAA{self.ledger.new_secret()}"
        item = {"id": f"cmp_{self.ledger.new_id()}", "type": "compaction"}
        self._remember(item, token)
        kept = [{"type": "message"} | each for each in self.items if each.get("role") == "user"]
        return {
            "id": f"resp_{self.ledger.new_id()}",
            "object": "response.compaction",
            "created_at": CREATED,
            "output": [*kept, item | {"encrypted_content": token}],
            "usage": USAGE,
        }


def _unpaired(item: Json, missing: str) -> ProviderError:
    kind = item.get("type", "message")
    return ProviderError(
        f"Item '{item['id']}' of type '{kind}' was provided without its required {missing}."
    )


def _undecryptable(
    item_id: str | None, reason: str = "Encrypted content could not be decrypted or parsed."
) -> ProviderError:
    subject = f"The encrypted content for item {item_id}" if item_id else "The encrypted content"
    return ProviderError(
        f"{subject} could not be verified. Reason: {reason}", code="invalid_encrypted_content"
    )

"""OpenAI Responses: ciphertext, stored items, paired ids and compaction."""

import re
from itertools import pairwise

from replaystate.standins.conversation import Block, Json, ProviderError, State
from replaystate.standins.ledger import Answer, Place, StoredItem
from replaystate.standins.provider import unknown_model
from replaystate.standins.responses import Responses
from replaystate.standins.script import Reply

_KEEPS_EARLIER_TURNS = 5.6
_BINDS_TO_PREFIX = 6.2


class OpenAIResponses(Responses):
    tracks_items = True

    @property
    def _stores(self) -> bool:
        return self.body.get("store") is not False

    def resolve(self, item: Json) -> Json:
        is_reference = item.get("type", "message" if "role" in item else "item_reference")
        is_bare = item.get("type") == "reasoning" and not item.get("encrypted_content")
        if is_reference != "item_reference" and not (is_bare and item.get("id")):
            return item
        known = self.ledger.items.get(item["id"])
        if not (self._stores and known and known.is_stored and self._owns(known)):
            raise ProviderError(
                f"Item with id '{item['id']}' not found. Items are not persisted when `store` is"
                " set to false.",
                404,
            )
        return known.item

    def read_reasoning(self, item: Json, path: str) -> list[Block]:
        if item.get("content"):
            raise ProviderError(
                f"Invalid '{path}.content': array too long. Expected an array with maximum length"
                " 0, but got an array with length 1 instead."
            )
        token = item.get("encrypted_content") or item.get("id")
        if not token:
            raise ProviderError(f"Missing required parameter: '{path}.id'.")
        return [State(token, path, id=item.get("id"))]

    def check(self) -> None:
        super().check()
        _version(self.conversation.model)
        ids = [item["id"] for item in self.items if item.get("id")]
        present = set(ids)
        if len(present) < len(ids):
            raise ProviderError("Duplicate item found. Remove duplicate items from your input.")
        for item, following in pairwise([*self.items, {}]):
            known = self.ledger.items.get(item.get("id", ""))
            if item.get("type") == "compaction":
                blob = item["encrypted_content"]
                if not (known and self._owns(known) and known.item["encrypted_content"] == blob):
                    raise _undecryptable(f"for item {item.get('id', 'cmp_')}")
            elif known and item.get("type") == "reasoning" and following.get("id") != known.partner:
                raise _unpaired(item, "following item")
            elif known and known.partner and known.partner not in present:
                raise _unpaired(item, f"'reasoning' item: '{known.partner}'")

    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        if origin is None or (origin.wire, origin.account) != (self.wire, self.request.account):
            raise _undecryptable(state.token[:8])
        if state.id not in (None, f"rs_{origin.id}"):
            raise ProviderError("Encrypted content item_id did not match the target item id.")
        model = self.conversation.model
        version = _version(model)
        if model != origin.model and not version == _version(origin.model) == _KEEPS_EARLIER_TURNS:
            return "model_mismatch"
        if version < _KEEPS_EARLIER_TURNS and not place.in_open_turn:
            return "turn_boundary"
        minted_after = iter(origin.place.earlier)  # Whole items may be deleted, and none added.
        if version >= _BINDS_TO_PREFIX and not all(part in minted_after for part in place.earlier):
            return "prefix_mismatch"
        return None

    def mint(self, reply: Reply, reasoning: str) -> tuple[str, str | None]:
        return (reasoning, f"gAAAAA{self.ledger.new_secret()}") if reply.thinks else ("", None)

    def reasoning_item(self, answer: Answer, reply: Reply) -> Json:
        summary = [{"type": "summary_text", "text": answer.reasoning}] if answer.reasoning else []
        item = {"type": "reasoning", "id": f"rs_{answer.id}", "summary": summary}
        return item | {"encrypted_content": answer.token}

    def respond(self, answer: Answer, reply: Reply, ignored: dict[str, str]) -> Json:
        response = super().respond(answer, reply, ignored)
        output = response["output"]
        for item in output:
            partner = output[item is output[0]]["id"] if answer.token and len(output) > 1 else ""
            self.ledger.items[item["id"]] = StoredItem(item, answer.account, self._stores, partner)
        if answer.token and not reply.ciphertext:
            output[0] = output[0] | {"encrypted_content": None}
        by_path = {f"input[{at}]": item for at, item in enumerate(self.items)}
        removed = [
            {"type": "reasoning", "id": by_path[path].get("id"), "action": "removed", "reason": why}
            for path, why in ignored.items()
        ]
        return response | {"store": self._stores, "input_transformations": removed}

    def compact(self) -> Json:
        """The answer of `/responses/compact`: the user's messages, and one item for the rest."""
        item = {
            "type": "compaction",
            "id": f"cmp_{self.ledger.new_id()}",
            "encrypted_content": self.ledger.new_secret(),
        }
        self.ledger.items[item["id"]] = StoredItem(item, self.request.account, False, "")
        output = [*(given for given in self.items if given.get("role") == "user"), item]
        return self.response(self.ledger.new_id(), output) | {"object": "response.compaction"}

    def _owns(self, known: StoredItem) -> bool:
        return known.account == self.request.account


def _version(model: str) -> float:
    if not (found := re.match(r"gpt-(\d(?:\.\d)?)", model)):
        raise unknown_model(model)
    return float(found[1])


def _undecryptable(which: str) -> ProviderError:
    message = f"The encrypted content {which} could not be verified."
    return ProviderError(message, code="invalid_encrypted_content")


def _unpaired(item: Json, missing: str) -> ProviderError:
    kind = item.get("type", "message")
    return ProviderError(
        f"Item '{item['id']}' of type '{kind}' was provided without its required {missing}."
    )

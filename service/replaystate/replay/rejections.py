"""The providers' rejections that concern reasoning state, and what cures each."""

import re
from typing import NamedTuple

from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import Json, parse

_READ_LIMIT = 1 << 20  # Gateways put the cause first, and an echo of the request after it.
_NEVER_ABOUT_STATE = frozenset({401, 403, 408, 429})
_ECHOES = frozenset({"input", "messages", "contents", "request", "failed_generation"})
_ERROR_FIELDS = ("error", "stop_details", "incomplete_details")


class Rejection(NamedTuple):
    name: str
    advice: str
    quarantines: bool = False
    repairs: tuple[str, ...] = ()


_CONVERSATION = Rejection(
    "conversation_unreadable",
    "The target cannot read an item that stands for earlier conversation. Return to the issuer "
    "that made it, or rebuild the history in full.",
)
_PREFIX = Rejection("prefix", "Earlier content changed under signed thinking.", quarantines=True)
_INVALID = Rejection("invalid_state", "The target refused a signature.", quarantines=True)
_ALTERED = Rejection("altered_state", "State was not sent as it was issued.", quarantines=True)
_NO_THINKING = Rejection(
    "missing_state",
    "Manual thinking needs the open turn's own thinking, which cannot be sent. Turn thinking off "
    "for this request, or use adaptive thinking.",
)
_CONFIGURATION = Rejection(
    "configuration", "`block_binding` needs its beta header, and thinking must be on."
)
_WRONG_ISSUER = Rejection(
    "wrong_issuer",
    "The target cannot read the state. Give each account its own label, or each switch costs a "
    "retry and the earlier reasoning.",
    quarantines=True,
    repairs=("paired_ids",),
)
_WRONG_SIGNER = _WRONG_ISSUER._replace(repairs=("sentinel",))
_PAIRING = Rejection(
    "pairing", "A reasoning item and its follower were sent apart.", True, ("paired_ids",)
)
_DANGLING = Rejection(
    "dangling_id",
    "An item was sent by an id that the target has not stored.",
    True,
    ("paired_ids",),
)
_FOREIGN = Rejection(
    "foreign_state", "The target refuses another provider's state.", quarantines=True
)
_NO_SIGNATURE = Rejection("missing_state", "A call needs a signature.", repairs=("sentinel",))
_BARE_TURN = Rejection("missing_state", "A turn needs reasoning.", repairs=("placeholder",))
_FIELD = Rejection("unsupported_field", "The target refuses a reasoning field.")
_NO_REASONING_CONTENT = _FIELD._replace(repairs=("no_reasoning_content",))
_NO_REASONING_FIELD = _FIELD._replace(repairs=("no_reasoning",))
_NO_REPLAY = _FIELD._replace(repairs=("no_replay",))
_NO_INCLUDE = _FIELD._replace(repairs=("no_include",))
_REFUSAL = Rejection(
    "refusal", "The model refused reasoning given as text. Take that text out of the history."
)

_DECRYPTION = (
    "invalid_encrypted_content",
    "could not be verified",
    "could not decrypt the provided encrypted_content",
    "different azure openai resource",
    "created for a different account or model",
    "different region from the one",
    "missing recognized prefix",
    "did not match the target organization",
    "could not be decrypted",
    "encrypted payloads can only be replayed",
    "was not issued to this caller",
)

_ROWS: list[tuple[tuple[str, ...], Rejection]] = [
    *(
        ((text, "cmp_"), _CONVERSATION)
        for text in (*_DECRYPTION, "decrypt", "item_id did not match")
    ),
    (("could not decode the compaction blob",), _CONVERSATION),
    (("encrypted function output content",), _CONVERSATION),
    (("deferred_tools_",), _CONVERSATION),
    (("the block is bound to a different conversation",), _PREFIX),
    (("invalid signature in thinking block",), _INVALID),
    (("in redacted_thinking block",), _INVALID),
    (("thinking.signature: field required",), _INVALID),
    (("thinking.signature.str",), _INVALID),
    (("thinking.thinking: field required",), _ALTERED),
    (("each thinking block must contain",), _ALTERED),
    (("final block in an assistant message cannot be thinking",), _ALTERED),
    (("in the latest assistant message cannot be modified",), _ALTERED),
    (("expected thinking or redacted_thinking",), _NO_THINKING),
    (("block_binding: extra inputs are not permitted",), _CONFIGURATION),
    (("item_id did not match",), _ALTERED),
    *(((text,), _WRONG_ISSUER) for text in _DECRYPTION),
    (("without its required following item",), _PAIRING),
    (("without its required reasoning item",), _PAIRING),
    (("items are not persisted when store is set to false",), _DANGLING),
    (("item with id rs_", "not found"), _DANGLING),
    (("reasoning_details is unsupported",), _FOREIGN),
    (("thinking_blocks is unsupported",), _FOREIGN),
    (("expected an array with maximum length 0", "input[", "].content"), _FOREIGN),
    (("is missing a", "thought_signature"), _NO_SIGNATURE),
    (("corrupted thought signature",), _WRONG_SIGNER),
    (("invalid thought signature",), _WRONG_SIGNER),
    (("thought signature is not valid",), _WRONG_SIGNER),
    (("thought_signature", "base64"), _WRONG_SIGNER),
    (("thinking mode must be passed back",), _BARE_TURN),
    (("missing reasoning_content field",), _BARE_TURN),
    (("reasoning_content is missing",), _BARE_TURN),
    (("reasoning_content is unsupported",), _NO_REASONING_CONTENT),
    (("extra_forbidden", "reasoning_content"), _NO_REASONING_CONTENT),
    (("extra inputs are not permitted", ".reasoning_content"), _NO_REASONING_CONTENT),
    (("reasoning is unsupported",), _NO_REASONING_FIELD),
    (("extra inputs are not permitted", "].reasoning"), _NO_REASONING_FIELD),
    (("cannot contain reasoning content",), _NO_REPLAY),
    (("doesnt support the reasoningcontent",), _NO_REPLAY),
    (("encrypted content is not supported",), _NO_INCLUDE),
    (("unknown parameter: include",), _NO_INCLUDE),
    (("reasoning_extraction",), _REFUSAL),
]
"""A row fits if the error holds all its phrases, in any case and quoting. The first row wins."""

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")
_QUOTING = re.compile(r"[`'\"\\\u2018\u2019]|&#39;|&#x27;|&quot;")


def classify(http_status: int, body: bytes) -> Rejection | None:
    if http_status in _NEVER_ABOUT_STATE:
        return None
    text = _error_text(body, succeeded=200 <= http_status < 300)
    text = _QUOTING.sub("", _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)).lower()
    return next((row for phrases, row in _ROWS if all(p in text for p in phrases)), None)


def _error_text(body: bytes, *, succeeded: bool) -> str:
    """What the provider said, apart from what it echoed and from what the model wrote."""
    try:
        error = parse(body, "error_body")
    except BadInput:
        return body[:_READ_LIMIT].decode(errors="replace")
    return "\n".join(_strings(error, counts=not succeeded))[:_READ_LIMIT]


def _strings(value: Json, *, counts: bool) -> list[str]:
    if type(value) is str:
        return [value] if counts else []
    found = []
    if type(value) is list:
        for entry in value:
            found += _strings(entry, counts=counts)
    elif type(value) is dict:
        counts = counts or value.get("type") == "error"
        for key, child in value.items():
            if key not in _ECHOES:
                is_error = key in _ERROR_FIELDS or key.endswith("Exception")
                found += _strings(child, counts=counts or is_error)
    return found

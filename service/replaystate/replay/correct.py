"""Correct: what to append after a model answered in text where a tool call was required."""

import secrets
import string
from enum import IntEnum

from replaystate.wires import WIRES
from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import dump, parse_object
from replaystate.wires.message import SYNTHETIC_ID_PREFIX, without_think

_ID_LENGTH = 9  # The strictest provider takes nine letters and digits, and nothing else.


class CorrectionKind(IntEnum):
    COMMENT = 1
    RETURN = 2
    CUSTOM = 3


_DEFAULTS = {
    CorrectionKind.COMMENT: ("comment", "text"),
    CorrectionKind.RETURN: ("return", "value"),
}


def correct(
    wire_name: str, response: bytes, kind: int, tool_name: str, arguments: bytes, message: str
) -> list[bytes]:
    if wire_name not in WIRES:
        raise BadInput("wire", "must be set")
    if kind not in list(CorrectionKind):
        raise BadInput("kind", "must be set")
    if not message.strip():
        raise BadInput("message", "must not be empty")
    wire = WIRES[wire_name]
    whole = parse_object(response, "response")
    try:
        answer = wire.answer(whole)
        answered = wire.read(answer.choices[0]) if answer and answer.choices else None
    except BadInput as error:
        raise error.within("response", whole) from None
    if answered is None:
        raise BadInput("response", "holds no answer to correct")
    if answered.calls:
        raise BadInput("response", "holds a tool call, which needs its result and no correction")
    if kind == CorrectionKind.CUSTOM:
        return [dump(wire.user_message(message))]
    default_name, key = _DEFAULTS[CorrectionKind(kind)]
    text = "".join(without_think(part.text) for part in answered.parts)
    given = parse_object(arguments, "arguments") if arguments else {key: text}
    items = wire.call_and_result(_call_id(), tool_name or default_name, given, message)
    return [dump(item) for item in items]


def _call_id() -> str:
    """Random, since providers refuse a repeated id and a model may repeat its answer."""
    alphabet, length = string.ascii_letters + string.digits, _ID_LENGTH - len(SYNTHETIC_ID_PREFIX)
    return SYNTHETIC_ID_PREFIX + "".join(secrets.choice(alphabet) for _ in range(length))

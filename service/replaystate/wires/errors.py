"""What is wrong with provider JSON. Messages name places, and never quote content."""

from typing import Any

_STRUCTURE = frozenset(
    """candidates choices content content_block contentBlockDelta contentBlockStart delta
    extra_content function functionCall function_call google item message output parts
    provider_specific_fields reasoningContent reasoningText reasoning_details response start summary
    thinking thinking_blocks tool_calls toolConfig toolResult toolUse""".split()  # noqa: SIM905
)
"""The keys that a path may pass through. Any other could be a user's own text."""


class BadInput(Exception):
    """The caller's mistake. `reason` is an `ErrorReason` of the API, without its prefix."""

    reason = "INVALID_FIELD"

    def __init__(self, field: str, problem: str, value: Any = None) -> None:
        """`value` is what stands under the key `field`, by which `within` finds the whole path."""
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem
        self._value = value

    def within(self, name: str, document: Any) -> "BadInput":
        """The same fault, with its path from a document of this name."""
        path = None if self._value is None else self._path_in(document)
        return type(self)(name + (path or (self.field and f".{self.field}")), self.problem)

    def _path_in(self, node: Any) -> str | None:
        if type(node) is list:
            children = [(f"[{at}]", child) for at, child in enumerate(node)]
        elif type(node) is dict:
            found = node.get(self.field.partition("[")[0])
            if type(found) is type(self._value) and found == self._value:
                return f".{self.field}"
            children = [(f".{key}", child) for key, child in node.items() if key in _STRUCTURE]
        else:
            return None
        for step, child in children:
            if rest := self._path_in(child):
                return step + rest
        return None


class MalformedJson(BadInput):
    reason = "MALFORMED_JSON"


class WrongShape(BadInput):
    reason = "WRONG_SHAPE"


class MalformedState(BadInput):
    reason = "MALFORMED_STATE"


class TooDeep(BadInput):
    reason = "LIMIT_EXCEEDED"
    limit = "json_depth"

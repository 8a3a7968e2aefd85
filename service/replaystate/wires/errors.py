"""What is wrong with provider JSON. Messages name places, and never quote content."""


class BadInput(Exception):
    """The caller's mistake. `reason` is an `ErrorReason` of the API, without its prefix."""

    reason = "INVALID_FIELD"

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem

    def within(self, outer: str) -> "BadInput":
        """The same fault, for a caller that knows more of the path."""
        return type(self)(f"{outer}.{self.field}" if self.field else outer, self.problem)


class MalformedJson(BadInput):
    reason = "MALFORMED_JSON"


class WrongShape(BadInput):
    reason = "WRONG_SHAPE"


class MalformedState(BadInput):
    reason = "MALFORMED_STATE"


class TooDeep(BadInput):
    reason = "LIMIT_EXCEEDED"
    limit = "json_depth"

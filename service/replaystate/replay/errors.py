"""Failures that are not the form of the input. No message quotes content."""


class ForeignConversation(Exception):
    """An item stands for conversation that only another issuer can read."""

    def __init__(self, field: str, what: str) -> None:
        super().__init__(
            f"{field}: {what} comes from another issuer, and stands for conversation that only "
            "that issuer can read. Return to it, or rebuild the history in full"
        )
        self.field = field


class CorruptState(Exception):
    def __init__(self) -> None:
        super().__init__("stored state that this request needs fails to open")


class ProfileError(Exception):
    """A mistake in a profile file, with its place and cause."""

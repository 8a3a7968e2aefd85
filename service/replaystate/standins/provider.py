"""What each wire's stand-in implements."""

import json
from abc import ABC, abstractmethod
from typing import ClassVar

from replaystate.standins.conversation import (
    Conversation,
    Json,
    ProviderError,
    Request,
    State,
)
from replaystate.standins.ledger import Answer, Ledger, Place
from replaystate.standins.script import Reply, usual_calls

CREATED = 1_798_761_600
INPUT_TOKENS, OUTPUT_TOKENS = 40, 20


class Provider(ABC):
    """One request to one provider. Making it reads the request, and refuses a malformed one."""

    wire: ClassVar[str]
    call_id_prefix: ClassVar[str | None]  # None where calls have no ids.
    stream_type = "text/event-stream"
    end_of_stream = b""
    tracks_items = False  # Whether `weigh` needs `Place.earlier`.

    def __init__(self, request: Request, ledger: Ledger) -> None:
        self.request = request
        self.body = request.body
        self.ledger = ledger
        self.conversation = self.read()
        self.conversation.check_types()
        self.usual_calls = usual_calls(self.conversation)

    @abstractmethod
    def read(self) -> Conversation: ...

    def check(self) -> None:
        """Raises if something that the provider requires is missing."""
        self.conversation.check_tool_results()

    @abstractmethod
    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        """Returns None if the state is read, or why it is ignored. Raises if it is rejected."""

    def is_foreign_text(self, answer: Answer) -> bool:
        """Whether the answer's state is plain text by a model of another vendor."""
        return False

    @abstractmethod
    def mint(self, reply: Reply, reasoning: str) -> tuple[str, str | None]:
        """The readable reasoning that the client gets to see, and the token of the new state."""

    @abstractmethod
    def respond(self, answer: Answer, reply: Reply, ignored: dict[str, str]) -> Json:
        """The whole answer. `ignored` has the reason for each path whose state was ignored."""

    @abstractmethod
    def stream(self, response: Json) -> tuple[list[Json], list[Json]]:
        """The events of `response`: those that leave it incomplete, and the closing ones."""

    @staticmethod
    @abstractmethod
    def error_body(error: ProviderError) -> Json: ...

    @classmethod
    def error_event(cls, error: ProviderError) -> Json:
        return cls.error_body(error)

    @staticmethod
    def error_headers(error: ProviderError) -> dict[str, str]:
        return {}

    @staticmethod
    def frame(event: Json) -> bytes:
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()


def fragments(text: str) -> list[str]:
    """Splits text as a stream does."""
    middle = len(text) // 2
    return [part for part in (text[:middle], text[middle:]) if part]


def unknown_model(model: str, served: str) -> ProviderError:
    message = f"The model `{model}` does not exist. On this path the stand-in serves {served}."
    return ProviderError(message, 404, "model_not_found")

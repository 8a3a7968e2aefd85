"""The Python client of replaystate."""

from ._calls import Prepared
from ._settings import Tls
from .client import AsyncClient, Client
from .errors import (
    AuthenticationError,
    ConfigurationError,
    CorruptStateError,
    DeadlineError,
    InvalidRequestError,
    LimitError,
    RefusedError,
    ReplayStateError,
    UnavailableError,
)
from .hooks.context import THREAD_HEADER, thread
from .hooks.events import Event
from .hooks.hook import Hook
from .v1.replaystate_pb2 import (
    Action,
    CorrectionKind,
    Reason,
    RepairKind,
    Target,
    Verdict,
    Wire,
)

__all__ = [
    "THREAD_HEADER",
    "Action",
    "AsyncClient",
    "AuthenticationError",
    "Client",
    "ConfigurationError",
    "CorrectionKind",
    "CorruptStateError",
    "DeadlineError",
    "Event",
    "Hook",
    "InvalidRequestError",
    "LimitError",
    "Prepared",
    "Reason",
    "RefusedError",
    "RepairKind",
    "ReplayStateError",
    "Target",
    "Tls",
    "UnavailableError",
    "Verdict",
    "Wire",
    "thread",
]

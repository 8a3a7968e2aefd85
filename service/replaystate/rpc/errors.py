"""From any failure to a status code, an `ErrorReason` and a message that quotes no content."""

import grpc
import structlog
from google.rpc.error_details_pb2 import ErrorInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from grpc_status import rpc_status

import replaystate_storage as storage
from replaystate import replay

DOMAIN = "replaystate"
# Clients drop a status whose metadata passes 8 KiB, and a JSON path can be long.
_MAX_TEXT = 500

CODES = {
    "INVALID_FIELD": StatusCode.INVALID_ARGUMENT,
    "MALFORMED_JSON": StatusCode.INVALID_ARGUMENT,
    "WRONG_SHAPE": StatusCode.INVALID_ARGUMENT,
    "MALFORMED_STATE": StatusCode.INVALID_ARGUMENT,
    "INVALID_RECEIPT": StatusCode.INVALID_ARGUMENT,
    "FOREIGN_CONVERSATION": StatusCode.FAILED_PRECONDITION,
    "THREAD_DELETED": StatusCode.FAILED_PRECONDITION,
    "INVALID_TOKEN": StatusCode.UNAUTHENTICATED,
    "MISSING_PERMISSION": StatusCode.PERMISSION_DENIED,
    "LIMIT_EXCEEDED": StatusCode.INVALID_ARGUMENT,
    "TOO_BUSY": StatusCode.RESOURCE_EXHAUSTED,
    "CORRUPT_STATE": StatusCode.DATA_LOSS,
    "DATABASE_UNAVAILABLE": StatusCode.UNAVAILABLE,
    "INTERNAL": StatusCode.INTERNAL,
}

log = structlog.get_logger(__name__)


class Refusal(Exception):
    """A failed call. `reason` is a key of `CODES`, and `metadata` goes into its `ErrorInfo`."""

    def __init__(
        self, reason: str, message: str, code: StatusCode | None = None, **metadata: str
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.code = code or CODES[reason]
        self.metadata = metadata

    def status(self) -> grpc.Status:
        metadata = {key: _shortened(value) for key, value in self.metadata.items()}
        status = Status(code=self.code.value[0], message=_shortened(str(self)))
        status.details.add().Pack(ErrorInfo(reason=self.reason, domain=DOMAIN, metadata=metadata))
        return rpc_status.to_status(status)


def invalid_field(field: str, problem: str) -> Refusal:
    return Refusal("INVALID_FIELD", f"{field}: {problem}", field=field)


def too_busy(limit: str, most: int) -> Refusal:
    message = f"the tenant is at its `{limit}` limit of {most:,}; retry later"
    return Refusal("TOO_BUSY", message, limit=limit)


def to_refusal(error: Exception, method: str, tenant: str) -> Refusal:
    """What the caller is told. A cause that is the operator's business goes to the log instead."""
    match error:
        case Refusal():
            return error
        case replay.TooDeep():
            return Refusal(error.reason, str(error), field=error.field, limit=error.limit)
        case replay.BadInput():
            return Refusal(error.reason, str(error), field=error.field)
        case replay.ForeignConversation():
            return Refusal("FOREIGN_CONVERSATION", str(error), field=error.field)
        case storage.InvalidReceiptError():
            return Refusal("INVALID_RECEIPT", f"receipt: {error}", field="receipt")
        case storage.InvalidTokenError():
            return Refusal("INVALID_TOKEN", str(error))
        case storage.ThreadDeletedError():
            return Refusal("THREAD_DELETED", str(error))
        case storage.LimitError():
            code = StatusCode.RESOURCE_EXHAUSTED
            return Refusal("LIMIT_EXCEEDED", str(error), code, limit=error.limit)
        case replay.CorruptState() | storage.DataLossError():
            log.error("corrupt_state", method=method, tenant=tenant, cause=str(error))
            return Refusal("CORRUPT_STATE", str(replay.CorruptState()))
        case storage.UnavailableError():
            return Refusal("DATABASE_UNAVAILABLE", "Postgres does not answer; retry later")
        case storage.ConfigurationError():
            log.error("storage_misconfigured", method=method, tenant=tenant, cause=str(error))
            return Refusal("DATABASE_UNAVAILABLE", "this replica cannot use Postgres; see its log")
    cause = str(error) if isinstance(error, storage.StorageError) else None
    log.error("internal_error", method=method, tenant=tenant, cause=cause, exc_info=error)
    return Refusal("INTERNAL", "a fault in the service; see its log")


def _shortened(text: str) -> str:
    text = text.encode("ascii", "backslashreplace").decode()
    half = _MAX_TEXT // 2
    return text if len(text) <= _MAX_TEXT else f"{text[:half]}...{text[-half:]}"

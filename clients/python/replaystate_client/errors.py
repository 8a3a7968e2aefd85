"""Errors, one class for each thing that a caller can do about them."""

from collections.abc import Mapping
from typing import cast

import grpc

from .v1 import status_pb2


class ReplayStateError(Exception):
    """A failed call.

    Attributes:
        code: The gRPC status code, or None if the client itself refused.
        reason: The `ErrorInfo` reason, such as `FOREIGN_CONVERSATION`. Empty if there was none.
        metadata: The `ErrorInfo` metadata: `field` names the field at fault, `limit` the limit.
    """

    def __init__(
        self,
        message: str,
        code: grpc.StatusCode | None = None,
        reason: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.metadata = dict(metadata or {})


class ConfigurationError(ReplayStateError):
    """A setting of the client or the hook is missing or wrong."""


class AuthenticationError(ReplayStateError):
    """The token is not valid, or lacks the permission for this call."""


class InvalidRequestError(ReplayStateError):
    """A field, the provider JSON or the receipt is wrong."""


class RefusedError(ReplayStateError):
    """The history holds another issuer's compaction item, or the thread was deleted."""


class LimitError(ReplayStateError):
    """A limit of one request, thread or tenant was passed. A retry does not help."""


class CorruptStateError(ReplayStateError):
    """Stored state fails to open. A retry does not help."""


class UnavailableError(ReplayStateError):
    """No replica could serve the call. A later retry may help."""


class DeadlineError(UnavailableError):
    """The call was not answered in time."""


_BY_CODE: dict[grpc.StatusCode, type[ReplayStateError]] = {
    grpc.StatusCode.UNAUTHENTICATED: AuthenticationError,
    grpc.StatusCode.PERMISSION_DENIED: AuthenticationError,
    grpc.StatusCode.INVALID_ARGUMENT: InvalidRequestError,
    grpc.StatusCode.FAILED_PRECONDITION: RefusedError,
    grpc.StatusCode.RESOURCE_EXHAUSTED: LimitError,
    grpc.StatusCode.DATA_LOSS: CorruptStateError,
    grpc.StatusCode.UNAVAILABLE: UnavailableError,
    # A replica that shuts down cancels the calls that it has not started.
    grpc.StatusCode.CANCELLED: UnavailableError,
    grpc.StatusCode.DEADLINE_EXCEEDED: DeadlineError,
}
_BY_REASON = {"LIMIT_EXCEEDED": LimitError, "TOO_BUSY": UnavailableError}
# A reset stream or a failing proxy gives these codes. The service's own faults have a reason.
_BROKEN_CONNECTION = (grpc.StatusCode.ABORTED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN)


def from_rpc(failure: grpc.RpcError) -> ReplayStateError:
    """Translates a failed call's status."""
    info = status_pb2.ErrorInfo()
    trailers = cast("tuple[tuple[str, bytes], ...] | None", failure.trailing_metadata())
    for key, value in trailers or ():
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                if detail.type_url.endswith("/google.rpc.ErrorInfo"):
                    info.ParseFromString(detail.value)
    code = failure.code()
    if code in _BROKEN_CONNECTION and not info.reason:
        code = grpc.StatusCode.UNAVAILABLE
    kind = _BY_REASON.get(info.reason) or _BY_CODE.get(code, ReplayStateError)
    return kind(
        f"{info.reason or code.name}: {failure.details()}", code, info.reason, info.metadata
    )

package replaystate

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// The kinds of error, one for each thing that a caller can do about them. Use [errors.Is].
var (
	// ErrConfiguration means that a setting of the client or the hook is missing or wrong.
	ErrConfiguration = errors.New("replaystate: wrong configuration")
	// ErrAuthentication means that the token is not valid, or lacks the permission for this call.
	ErrAuthentication = errors.New("replaystate: not authorized")
	// ErrInvalidRequest means that a field, the provider JSON or the receipt is wrong.
	ErrInvalidRequest = errors.New("replaystate: invalid request")
	// ErrRefused means that the history holds another issuer's compaction item, or that the thread
	// was deleted.
	ErrRefused = errors.New("replaystate: refused")
	// ErrLimit means that a limit of one request, thread or tenant was passed. Do not retry.
	ErrLimit = errors.New("replaystate: limit exceeded")
	// ErrCorruptState means that stored state fails to open. Do not retry.
	ErrCorruptState = errors.New("replaystate: corrupt state")
	// ErrUnavailable means that no replica could serve the call. A later retry may help.
	ErrUnavailable = errors.New("replaystate: unavailable")
	// ErrDeadline means that the call was not answered in time. It is also an [ErrUnavailable].
	ErrDeadline = fmt.Errorf("%w: late", ErrUnavailable)
	// ErrCutStream means, in strict mode, that the provider's stream ended before its answer did.
	ErrCutStream = errors.New("replaystate: the provider's stream was cut short")
)

var kindByCode = map[codes.Code]error{
	codes.Unauthenticated:    ErrAuthentication,
	codes.PermissionDenied:   ErrAuthentication,
	codes.InvalidArgument:    ErrInvalidRequest,
	codes.FailedPrecondition: ErrRefused,
	codes.ResourceExhausted:  ErrLimit,
	codes.DataLoss:           ErrCorruptState,
	codes.Unavailable:        ErrUnavailable,
	codes.Canceled:           ErrUnavailable, // A replica that stops cancels its waiting calls.
	codes.DeadlineExceeded:   ErrDeadline,
}

var kindByReason = map[string]error{"LIMIT_EXCEEDED": ErrLimit, "TOO_BUSY": ErrUnavailable}

// A reset stream or a failing proxy gives these codes. The service's own faults have a reason.
var brokenConnection = []codes.Code{codes.Aborted, codes.Internal, codes.Unknown}

// Error is a failed call. Use [errors.As].
type Error struct {
	Code codes.Code
	// Reason is that of the ErrorInfo, such as "FOREIGN_CONVERSATION". Empty if there was none.
	Reason string
	// Metadata is that of the ErrorInfo: "field" names the field at fault, "limit" the limit.
	Metadata map[string]string

	status *status.Status
}

func (e *Error) Error() string {
	name := e.Reason
	if name == "" {
		name = e.Code.String()
	}
	return fmt.Sprintf("replaystate: %s: %s", name, e.status.Message())
}

// Unwrap returns the kind of error, such as [ErrRefused], or nil for a fault in the service.
func (e *Error) Unwrap() error {
	if kind, ok := kindByReason[e.Reason]; ok {
		return kind
	}
	return kindByCode[e.Code]
}

// GRPCStatus lets [status.Code] and [status.FromError] read the error.
func (e *Error) GRPCStatus() *status.Status { return e.status }

func fromRPC(failure error) *Error {
	s := status.Convert(failure)
	err := &Error{Code: s.Code(), status: s}
	for _, detail := range s.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			err.Reason, err.Metadata = info.Reason, info.Metadata
		}
	}
	if err.Reason == "" && slices.Contains(brokenConnection, err.Code) {
		err.Code, err.status = codes.Unavailable, status.New(codes.Unavailable, s.Message())
	}
	return err
}

func misconfigured(format string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrConfiguration, fmt.Errorf(format, args...))
}

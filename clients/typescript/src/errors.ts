/** Errors, one class for each thing that a caller can do about them. */

import { Code, ConnectError } from "@connectrpc/connect";
import { ErrorInfoSchema } from "./gen/google/rpc/error_details_pb.js";
import type { ErrorReason } from "./gen/replaystate/v1/replaystate_pb.js";

interface Details extends ErrorOptions {
  code?: Code;
  reason?: string;
  metadata?: Record<string, string>;
}

/** A failed call. */
export class ReplayStateError extends Error {
  /** The gRPC status code, or undefined if the client itself refused. */
  readonly code: Code | undefined;
  /** The `ErrorInfo` reason, such as `FOREIGN_CONVERSATION`. Empty if there was none. */
  readonly reason: keyof typeof ErrorReason | (string & {});
  /** The `ErrorInfo` metadata: `field` names the field at fault, `limit` the limit. */
  readonly metadata: Readonly<Record<string, string>>;

  constructor(message: string, details: Details = {}) {
    super(message, details);
    this.name = new.target.name;
    this.code = details.code;
    this.reason = details.reason ?? "";
    this.metadata = details.metadata ?? {};
  }
}

/** A setting of the client or the hook is missing or wrong. */
export class ConfigurationError extends ReplayStateError {}

/** The token is not valid, or lacks the permission for this call. */
export class AuthenticationError extends ReplayStateError {}

/** A field, the provider JSON or the receipt is wrong. */
export class InvalidRequestError extends ReplayStateError {}

/** The history holds another issuer's compaction item, or the thread was deleted. */
export class RefusedError extends ReplayStateError {}

/** A limit of one request, thread or tenant was passed. A retry does not help. */
export class LimitError extends ReplayStateError {}

/** Stored state fails to open. A retry does not help. */
export class CorruptStateError extends ReplayStateError {}

/** No replica could serve the call. A later retry may help. */
export class UnavailableError extends ReplayStateError {}

/** The call was not answered in time. */
export class DeadlineError extends UnavailableError {}

const BY_CODE: Partial<Record<Code, typeof ReplayStateError>> = {
  [Code.Unauthenticated]: AuthenticationError,
  [Code.PermissionDenied]: AuthenticationError,
  [Code.InvalidArgument]: InvalidRequestError,
  [Code.FailedPrecondition]: RefusedError,
  [Code.ResourceExhausted]: LimitError,
  [Code.DataLoss]: CorruptStateError,
  [Code.Unavailable]: UnavailableError,
};
const BY_REASON: Record<string, typeof ReplayStateError> = {
  LIMIT_EXCEEDED: LimitError,
  TOO_BUSY: UnavailableError,
};
// Connect gives these codes to a connection that breaks. The service's own faults have a reason.
const BROKEN_CONNECTION = [Code.Canceled, Code.Aborted, Code.Internal, Code.Unknown];

/** Translates a failed call's status. */
export function fromRpc(failure: unknown): ReplayStateError {
  const cause = ConnectError.from(failure);
  if (cause.code === Code.DeadlineExceeded) {
    // Provider SDKs take an error that says "timed out", or whose cause does, for their own
    // timeout, and discard it.
    return new DeadlineError("the service did not answer in time", { code: cause.code });
  }
  const { reason = "", metadata } = cause.findDetails(ErrorInfoSchema)[0] ?? {};
  const code = reason ? cause.code : codeWithoutReason(cause);
  const Kind = BY_REASON[reason] ?? BY_CODE[code] ?? ReplayStateError;
  const message = `${reason || Code[code]}: ${cause.rawMessage}`;
  return new Kind(message, { code, reason, metadata, cause });
}

function codeWithoutReason({ code, rawMessage }: ConnectError): Code {
  // Connect calls a field of the wrong type an internal error, though no replica is at fault.
  if (rawMessage.startsWith("serialize binary:")) return Code.InvalidArgument;
  return BROKEN_CONNECTION.includes(code) ? Code.Unavailable : code;
}

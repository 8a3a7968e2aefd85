"""Every error that storage raises. Messages quote no key, token, payload or database URL."""


class StorageError(Exception):
    """The base of all storage errors. Its message is fit to show to an operator."""


class UnavailableError(StorageError):
    """Postgres does not answer or cannot take the work now. A write may still have committed."""


class DeadlineError(StorageError):
    """A background job's time ran out, and its statement was cancelled."""


class DataLossError(StorageError):
    """Stored data fails to open. A retry does not help."""


class LimitError(StorageError):
    """A write would pass a limit, named by `limit`: `thread_turns` or `stored_bytes`."""

    def __init__(self, limit: str, message: str) -> None:
        super().__init__(message)
        self.limit = limit


class ThreadDeletedError(StorageError):
    """The thread was deleted after the receipt was issued, or too long has passed to tell."""


class InvalidTokenError(StorageError):
    """The token is unknown, expired or revoked, or its tenant was deleted."""

    def __init__(self) -> None:
        super().__init__("the token is unknown, expired or revoked")


class InvalidReceiptError(StorageError):
    """The receipt was not sealed for this tenant and thread."""


class ConfigurationError(StorageError):
    """A setting, a file or a database role is wrong."""


class WrongKeyError(ConfigurationError):
    """The keyring lacks a root key that the database needs."""


class SchemaError(ConfigurationError):
    """The database's schema does not suit this version."""


class RefusedError(StorageError):
    """An administrative request names something unknown, or would do harm."""

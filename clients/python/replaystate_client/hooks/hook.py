"""The object that an application builds once, and attaches to its provider clients."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar, get_args

from ..client import AsyncClient, Client
from ..errors import ConfigurationError
from .events import Event
from .service import Mode, Service

if TYPE_CHECKING:
    import httpx2
    from botocore.credentials import Credentials

    from .litellm import Plugin

SdkClient = TypeVar("SdkClient")

# Preparing twice would be harmless, but each answer would be captured and retried twice.
_attached: weakref.WeakSet[Any] = weakref.WeakSet()


class Hook:
    """Makes the Prepare, Capture and Recover calls for the provider clients it is attached to."""

    def __init__(
        self,
        client: Client | AsyncClient | None = None,
        *,
        mode: Mode = "enforce",
        account: str = "",
        never_demote: bool = False,
        on_event: Callable[[Event], object] | None = None,
        timeout: float = 2.0,
        breaker_cooldown: float = 5.0,
    ) -> None:
        """Checks the token, and raises `AuthenticationError` if the service refuses it.

        Args:
            client: The connection to the service. Either kind serves sync and async SDKs. By
                default one is built from the environment.
            mode: `enforce` sends prepared requests, `observe` only reports what that would do, and
                `strict` also keeps state from the application and fails when the service does.
            account: A stable label for the owner of the provider credential. Never the key.
            never_demote: Drop reasoning that cannot be restored, instead of demoting it to text.
            on_event: Gets every `Event`. It should be quick, and may be called from any thread.
            timeout: The seconds that each call to the service may take.
            breaker_cooldown: The seconds between trials of a service that has been failing.
        """
        if mode not in get_args(Mode):
            raise ConfigurationError(f"mode is enforce, observe or strict, not {mode!r}")
        if timeout <= 0:
            raise ConfigurationError("timeout must be positive")
        self._account = account
        self._own_client = None
        if client is None:
            client = self._own_client = Client()
        self._service = Service(client, mode, never_demote, timeout, breaker_cooldown, on_event)
        self._service.check()

    def http_client(
        self,
        *,
        account: str | None = None,
        aws_credentials: "Credentials | None" = None,
        aws_keys_may_differ: bool = False,
        **options: Any,
    ) -> "httpx2.Client":
        """A client for `openai`, `anthropic` or `google-genai`. `options` go to `httpx2.Client`."""
        from .http_defaults import new_client

        return self.attach(
            new_client(options),
            account=account,
            aws_credentials=aws_credentials,
            aws_keys_may_differ=aws_keys_may_differ,
        )

    def async_http_client(
        self,
        *,
        account: str | None = None,
        aws_credentials: "Credentials | None" = None,
        aws_keys_may_differ: bool = False,
        **options: Any,
    ) -> "httpx2.AsyncClient":
        """The same for their async clients."""
        from .http_defaults import new_async_client

        return self.attach(
            new_async_client(options),
            account=account,
            aws_credentials=aws_credentials,
            aws_keys_may_differ=aws_keys_may_differ,
        )

    def attach(
        self,
        client: SdkClient,
        *,
        account: str | None = None,
        aws_credentials: "Credentials | None" = None,
        aws_keys_may_differ: bool = False,
    ) -> SdkClient:
        """Hooks an httpx2 client or a boto3 `bedrock-runtime` client, and returns it.

        Args:
            account: Overrides the hook's label.
            aws_credentials: From `boto3.Session().get_credentials()`, to sign a prepared request
                again where the SDK signs first, as `AnthropicBedrock` does. boto3 needs none.
            aws_keys_may_differ: Sign with them even if the SDK used another access key, as it does
                when each has its own temporary credentials for a role.
        """
        given: Any = client
        packages = {kind.__module__.partition(".")[0] for kind in type(client).__mro__}
        if "aiobotocore" in packages or packages.isdisjoint({"httpx2", "botocore"}):
            raise ConfigurationError(
                f"attach takes an httpx2 or boto3 client, not {type(client).__qualname__}"
            )
        if aws_credentials and not hasattr(aws_credentials, "get_frozen_credentials"):
            raise ConfigurationError("aws_credentials come from boto3.Session().get_credentials()")
        if client in _attached:
            raise ConfigurationError("this client already has a hook")
        account = self._account if account is None else account
        if "httpx2" in packages:
            from . import httpx, sigv4

            signer = sigv4.Signer(aws_credentials, aws_keys_may_differ) if aws_credentials else None
            httpx.attach(self._service, given, account, signer)
        else:
            from . import boto

            boto.attach(self._service, given, account)
        _attached.add(client)
        return client

    def litellm_plugin(self) -> "Plugin":
        """A callback for `litellm.callbacks`."""
        from .litellm import Plugin

        return Plugin(self._service, self._account)

    def close(self) -> None:
        """Tries the queued Captures once more, as happens at exit. A given client stays open."""
        self._service.drain()
        if self._own_client:
            self._own_client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

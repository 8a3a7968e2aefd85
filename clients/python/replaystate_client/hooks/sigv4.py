"""Requests that an SDK signs with AWS's SigV4 before the hook sees them."""

import hashlib
import re
from typing import TYPE_CHECKING, NamedTuple, Self

import httpx2

from ..errors import ConfigurationError, ReplayStateError

if TYPE_CHECKING:
    from botocore.credentials import Credentials, ReadOnlyCredentials

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/\d+/([^/]+)/([^/]+)/aws4_request, ?SignedHeaders=([^,]+)"
)


def is_signed(request: httpx2.Request) -> bool:
    return request.headers.get("authorization", "").startswith("AWS4-")


class Signature(NamedTuple):
    """Who signed a request, and what that covers beside its method, URL and body."""

    access_key: str
    region: str
    service: str
    headers: list[str]

    @classmethod
    def of(cls, request: httpx2.Request) -> Self | None:
        found = _AUTHORIZATION.match(request.headers.get("authorization", ""))
        return cls(found[1], found[2], found[3], found[4].split(";")) if found else None


class Signer:
    """Signs a changed request again, as the identity that the SDK signed it with.

    Only an equal access key proves that identity. Two sessions of one role have temporary keys
    that differ, and look just like those of two roles, so there the user has to vouch.
    """

    def __init__(self, credentials: "Credentials", keys_may_differ: bool) -> None:
        self._credentials = credentials
        self._keys_may_differ = keys_may_differ
        # Credentials that the SDK shares may rotate between its signature and this one.
        self._own_keys: set[str | None] = set()

    def renew(self, request: httpx2.Request, signature: Signature) -> None:
        """Blocks if the credentials are due for a refresh. Raises only `ReplayStateError`."""
        try:
            credentials = self._credentials.get_frozen_credentials()
            _sign(request, signature, credentials)
        except Exception as error:  # A refresh runs anybody's code, whose message may hold keys.
            failed = f"signing with `aws_credentials` failed ({type(error).__name__})"
            raise ReplayStateError(failed) from error
        self._own_keys.add(credentials.access_key)
        if not (self._keys_may_differ or signature.access_key in self._own_keys):
            raise ConfigurationError(
                "the SDK signed with another access key than that of `aws_credentials`: if both are"
                " the same identity, as two sessions of a role are, pass `aws_keys_may_differ=True`"
            )


def _sign(
    request: httpx2.Request, signature: Signature, credentials: "ReadOnlyCredentials"
) -> None:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    request.headers.pop("x-amz-security-token", None)
    if "x-amz-content-sha256" in request.headers:
        request.headers["x-amz-content-sha256"] = hashlib.sha256(request.content).hexdigest()
    headers = {name: request.headers[name] for name in signature.headers if name in request.headers}
    signed = AWSRequest(request.method, str(request.url), headers, request.content)
    SigV4Auth(credentials, signature.service, signature.region).add_auth(signed)
    request.headers.update(dict(signed.headers.items()))

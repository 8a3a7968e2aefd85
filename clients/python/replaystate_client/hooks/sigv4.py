"""Requests that an SDK signs with AWS's SigV4 before the hook sees them."""

import hashlib
import re
from typing import TYPE_CHECKING, NamedTuple, Self

import httpx2

if TYPE_CHECKING:
    from botocore.credentials import Credentials

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=[^/]+/\d+/([^/]+)/([^/]+)/aws4_request, ?SignedHeaders=([^,]+)"
)


def is_signed(request: httpx2.Request) -> bool:
    return request.headers.get("authorization", "").startswith("AWS4-")


class Signature(NamedTuple):
    """What a request's signature covers, beside its method, URL and body."""

    region: str
    service: str
    headers: list[str]

    @classmethod
    def of(cls, request: httpx2.Request) -> Self | None:
        found = _AUTHORIZATION.match(request.headers.get("authorization", ""))
        return cls(found[1], found[2], found[3].split(";")) if found else None

    def renew(self, request: httpx2.Request, credentials: "Credentials") -> None:
        """Signs a changed request. Blocks if the credentials are due for a refresh."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request.headers.pop("x-amz-security-token", None)
        if "x-amz-content-sha256" in request.headers:
            request.headers["x-amz-content-sha256"] = hashlib.sha256(request.content).hexdigest()
        headers = {name: request.headers[name] for name in self.headers if name in request.headers}
        signed = AWSRequest(request.method, str(request.url), headers, request.content)
        SigV4Auth(credentials.get_frozen_credentials(), self.service, self.region).add_auth(signed)
        request.headers.update(dict(signed.headers.items()))

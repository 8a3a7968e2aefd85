"""Addresses to listen on."""

import ipaddress
import os
import socket
from typing import NamedTuple, Self
from urllib.parse import urlsplit


class StartupError(Exception):
    """A setting that the service cannot start with. The message is for the operator."""


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `HOST:PORT`, with brackets around an IPv6 host."""
        try:
            parts = urlsplit(f"//{text.strip()}")
            if parts.hostname and parts.port is not None and not parts.path:
                return cls(parts.hostname, parts.port)
        except ValueError:
            pass
        raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:50051 or [::]:50051")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.resolved().host).is_loopback

    def resolved(self) -> Self:
        """Pick one IP address, IPv4 first. Given a name, gRPC is content to bind some of its
        addresses, which would hide a port in use."""
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise StartupError(f"cannot resolve {self}: {error}") from None
        return self._replace(host=str(min(found)[4][0]))

    def require_free(self) -> None:
        """Try the address first, since gRPC gives no cause when it cannot bind."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            socket.create_server(self, family=family).close()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            flags = "--listen, --metrics-listen or --health-listen"
            raise StartupError(f"cannot listen on {self}: {cause}. See {flags}") from None

"""The stated limits of one request, and of what one tenant has in flight."""

from collections import defaultdict

from replaystate.rpc import metrics
from replaystate.rpc.errors import Refusal, too_busy
from replaystate.rpc.uploads import Uploads
from replaystate_storage import Tenant

LIMITS = {
    "message_bytes": 64 << 20,
    "id_length": 2048,
    "url_length": 8192,
    "candidates": 64,
}
# gRPC's own refusal has no ErrorInfo, so it is kept for messages far past the limit.
MAX_TRANSPORT_BYTES = 2 * LIMITS["message_bytes"]

_BY_LABEL: defaultdict[str, list["InFlight"]] = defaultdict(list)


def require_within(limit: str, field: str, size: int) -> None:
    if size > LIMITS[limit]:
        message = f"{field}: {size:,} is over the `{limit}` limit of {LIMITS[limit]:,}"
        raise Refusal("LIMIT_EXCEEDED", message, field=field, limit=limit)


class InFlight:
    """One tenant's calls on this replica. A limit of the tenant's own overrides the default."""

    def __init__(self, tenant: Tenant, default_calls: int, default_bytes: int) -> None:
        self.label = metrics.tenant_label(tenant.name)
        self.uploads = Uploads()
        self._default_calls = default_calls
        self._default_bytes = default_bytes
        self.calls = 0
        self.bytes = 0
        # Read at a scrape, which spares each call four updates.
        alike = _BY_LABEL[self.label]
        alike.append(self)
        metrics.CALLS_IN_FLIGHT.labels(self.label).set_function(lambda: sum(t.calls for t in alike))
        metrics.BYTES_IN_FLIGHT.labels(self.label).set_function(lambda: sum(t.bytes for t in alike))

    def add_call(self, tenant: Tenant) -> None:
        most = tenant.limits.calls_in_flight or self._default_calls
        if self.calls >= most:
            raise too_busy("calls_in_flight", most)
        self.calls += 1

    def add_bytes(self, tenant: Tenant, size: int) -> None:
        most = tenant.limits.bytes_in_flight or self._default_bytes
        # A lone request is let in whatever its size, or "retry later" would never come true.
        if self.bytes and self.bytes + size > most:
            raise too_busy("bytes_in_flight", most)
        self.bytes += size

    def remove_call(self, size: int) -> None:
        self.calls -= 1
        self.bytes -= size

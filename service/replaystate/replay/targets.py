"""Where a request goes."""

from typing import NamedTuple

import msgspec

from replaystate.wires.errors import BadInput
from replaystate.wires.spellings import MAX_MODEL_LENGTH, deployment_in_url, model_in_url


class Target(NamedTuple):
    """As the caller gave it. `wire` is a key of `WIRES`."""

    wire: str
    url: str
    account: str = ""
    model: str = ""


class Origin(msgspec.Struct, array_like=True, frozen=True, cache_hash=True, gc=False):
    """A target in its one spelling. Stored records hold these."""

    wire: str
    endpoint: str
    account: str
    model: str


def with_model(target: Target, otherwise: object) -> Target:
    """Where the caller named no model, the URL does, or the body or receipt, or a deployment."""
    if target.model.strip():
        return target
    if named := model_in_url(target.url):
        return target._replace(model=named)
    if isinstance(otherwise, str) and otherwise.strip():
        return target._replace(model=otherwise[-MAX_MODEL_LENGTH:])
    if deployment := deployment_in_url(target.url):
        return target._replace(model=deployment)
    raise BadInput("target.model", "must be set, since neither the URL nor the body names one")

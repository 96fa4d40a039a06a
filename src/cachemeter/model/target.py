"""Who a call goes to."""

from msgspec import Struct

from .capability import Capability


class Target(Struct, frozen=True, cache_hash=True):
    provider: str
    model: str
    """As the request names it."""
    real_model: str
    """After the user's aliases."""
    capability: Capability
    url: str
    host: str
    port: int | None
    provider_label: str
    model_label: str

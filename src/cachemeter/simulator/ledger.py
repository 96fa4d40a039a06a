"""The truth about each request, whatever its response showed."""

from dataclasses import dataclass

from .cache import Usage
from .models import ModelRules
from .prompt import Marker


@dataclass(frozen=True, kw_only=True)
class LedgerRow(Usage):
    """A rejected request has its status and error, and no tokens."""

    time: float
    status: int
    error: str | None = None
    model: str = ""
    rules: ModelRules = ModelRules("none")  # noqa: RUF009 (it is frozen)
    markers: tuple[Marker, ...] = ()
    block_ends: tuple[int, ...] = ()
    """The prompt's length in tokens at the end of each block."""

    @property
    def bill(self) -> float:
        """The input's cost in base-price tokens. With no cache it would equal ``input``."""
        return (
            self.fresh
            + self.read * self.rules.read_price
            + (self.write - self.write_long) * self.rules.write_price
            + self.write_long * self.rules.long_write_price
        )

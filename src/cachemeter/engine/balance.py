"""A fix can cost money on calls that lose nothing. A site's balance carries that cost to the calls that it saves on."""

from msgspec import Struct
from msgspec.structs import replace


class Balance(Struct, frozen=True):
    """In dollars."""

    long_lifetime_saves: float = 0
    """Over all of the site's calls so far. It saves on a few and costs more on the others."""
    long_lifetime_claimed: float = 0
    """What of that has been reported as lost."""
    owed: float = 0
    """What padding a prefix would have cost so far beyond what it saved, starting with its first write."""

    def with_long_lifetime(self, saving: float | None) -> "Balance":
        return replace(self, long_lifetime_saves=self.long_lifetime_saves + saving) if saving else self

"""The one way in which cachemeter keeps a dict from growing for ever."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedDict(OrderedDict[K, V]):
    """A dict that drops its oldest key to make room. `move_to_end` makes a key the newest."""

    def __init__(self, limit: int) -> None:
        super().__init__()
        self.limit = limit

    def __setitem__(self, key: K, value: V) -> None:
        OrderedDict.__setitem__(self, key, value)  # `super()` would take as long again.
        while len(self) > self.limit:
            self.popitem(last=False)

    def drop_oldest_while(self, is_of_no_use: Callable[[V], bool]) -> None:
        while self and is_of_no_use(next(iter(self.values()))):
            self.popitem(last=False)

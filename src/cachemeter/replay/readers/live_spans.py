"""Batches of OTLP spans, as records, while they keep arriving. It has no clock, thread or file of its own."""

import math
from collections.abc import Iterable

from ...model.record import Record
from ...wires.prompt import Json
from . import otlp
from .bodies import Shaper
from .joining import Joiner
from .mention import DAMAGE, Link, Mention
from .records import Records
from .spans import read_span

WINDOW_SECONDS = 7  # An SDK exports every five seconds, so the spans of one call come at most one batch apart.
REMEMBERED = 100_000  # A minute or two of a busy fleet's spans, in about 150 MB.


class SpanReader:
    """Give it each batch with `add`, and ask for `ready` every second or so. It is not safe for several threads.

    To survive a restart, keep what `read` gives, which holds no text and can be pickled, and `join` it again.
    """

    def __init__(
        self, records: Records | None = None, window: float = WINDOW_SECONDS, remembered: int = REMEMBERED
    ) -> None:
        """A repeat of any of the latest `remembered` spans counts once, however late it comes."""
        self._records, self._window = records or Records(), window
        self._shaper, self._joiner = Shaper(), Joiner(remembered)
        self.rejected = 0
        """How many spans were too damaged to read."""

    def add(self, batch: Json, now: float) -> None:
        """`batch` is a decoded OTLP/JSON request for traces or logs. `now` is from any clock that never steps back."""
        self.join(self.read(batch), now)

    def read(self, batch: Json) -> list[Mention | Link]:
        """Raises `ValueError` if the batch is not in OTLP's shape."""
        try:
            encoded = list(otlp.spans_in(batch))
        except DAMAGE:
            raise ValueError("the batch is not in OTLP's shape") from None
        found = []
        for each in encoded:
            try:
                found.append(read_span(otlp.span_of(*each), self._shaper))
            except DAMAGE:
                self.rejected += 1
        return [item for item in found if item]

    def join(self, items: Iterable[Mention | Link], now: float) -> None:
        for item in items:
            self._joiner.add(item, now + self._window)

    def ready(self, now: float = math.inf) -> list[Record]:
        """The calls whose window has ended, by default all, in the order that they were sent."""
        return sorted(map(self._records.of, self._joiner.ready(now)), key=lambda record: record.sent)

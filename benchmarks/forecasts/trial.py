"""Record some traffic and forecast. Then make each change, and send the same traffic again."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import cachemeter
from benchmarks.fleet.workers import Fleet, Job, Spread
from benchmarks.forecasts.traffic import marked, with_pings
from benchmarks.pairs.script import Step
from benchmarks.pairs.wires import Wire
from cachemeter.model.forecast import Forecast
from cachemeter.simulator.models import SECONDS

_OPTIONS = {"apply": {"caching": "apply"}, "apply-long": {"caching": "apply", "long_lifetime": True}}
_PING_AFTER = 4 / 5  # of the lifetime, as Anthropic advises


class Outcome(NamedTuple):
    """Both bills are shares of the recorded one."""

    change: str
    forecast: float | None
    followed: float

    @property
    def error(self) -> float | None:
        return None if self.forecast is None else self.forecast / self.followed - 1


class Trial(NamedTuple):
    wire: Wire
    workers: int
    chars_per_token: float | None = 4

    def of_markers(self, steps: list[Step]) -> Iterator[Outcome]:
        bill, rows = self.record(steps)
        for change, options in _OPTIONS.items():
            if change == "apply" or self.wire.rules.style == "markers":  # the others have no price for a long write
                yield _outcome(rows[change], self.play(steps, **options) / bill)

    def of_pings(self, steps: list[Step]) -> Outcome:
        """With the application's own markers on the system prompt and the tail."""
        bill, rows = self.record(steps := marked(steps))
        row, interval = rows["keep-alive"], _PING_AFTER * SECONDS[self.wire.rules.lifetime]
        return _outcome(row, self.play(with_pings(steps, row.pings or 1, interval)) / bill)

    def record(self, steps: list[Step]) -> tuple[float, dict[str, Forecast]]:
        with TemporaryDirectory() as folder:
            bill = self.play(steps, Path(folder))
            return bill, {row.change: row for row in cachemeter.read_report(folder).forecasts}

    def play(self, steps: list[Step], folder: Path | None = None, **options: Any) -> float:
        jobs = [Job("site", step) for step in steps]
        fleet = Fleet(self.wire, Spread(self.workers), folder, jobs, chars_per_token=self.chars_per_token, **options)
        return sum(row.bill for row in fleet.play().ledger)


def _outcome(row: Forecast, followed: float) -> Outcome:
    is_known = row.saved_usd.is_known and row.recorded_usd.is_known
    return Outcome(row.change, 1 - row.saved_usd.value / row.recorded_usd.value if is_known else None, followed)

"""All that a report holds: the summary, and what is worked out beside it."""

from dataclasses import dataclass, field
from functools import cached_property

from ..model.forecast import Forecast
from .actions import Action, rank_actions
from .breakdown import Breakdown
from .pace import Window
from .periods import Period, Release
from .pictures import Picture
from .summary import Summary


@dataclass(frozen=True)
class Contents(Summary):
    forecasts: tuple[Forecast, ...] = field(default=(), compare=False)
    """What each change would save at each site, the largest saving first. Only a report from records has them."""
    periods: tuple[Period, ...] = ()
    """Equal stretches of time, from the first call to the last. Every call is in one."""
    few_periods: tuple[Period, ...] = ()
    """The same calls in a dozen periods at most, for the text."""
    releases: tuple[Release, ...] = ()
    pictures: tuple[Picture, ...] = ()
    by: Breakdown | None = None
    """The bill by the dimension that `read_report` was given."""

    @cached_property
    def actions(self) -> tuple[Action, ...]:
        """What to do next, the largest saving first. Two actions' savings can overlap, so do not add them up."""
        return rank_actions(self.misses, self.forecasts, Window(self.window_seconds, self.measured_calls))

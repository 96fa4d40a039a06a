"""A service's calls can be counted twice: by its workers, and by `cachemeter serve`. The queries take one count.

The choice goes by the calls themselves, so it holds whether `serve` started late, stopped or lost records. It is made
once for a whole time range, since the two count a call at different moments and could not be joined end to end.
"""

from dataclasses import dataclass, replace

from cachemeter.model.labels import OVERFLOW, UNNAMED_SERVICE
from cachemeter.otel.metrics import CALLS
from cachemeter.serve import metrics as fleet

LONGEST_SILENCE = "3d"
"""A process that was not heard from for this long before a window is taken for a new one."""
ENOUGH_OF_THE_CALLS = 0.98
"""The fleet's figures are meant to be within 2% of a report's, so they may lack no more."""
_FLEET_LAG = "1m"
"""`serve` holds a call for some seconds, and then waits for its next export."""

# An SDK puts the program after `unknown_service`, and `serve` has all of those as one service.
NAME_IN_JOB = f"(?:.*/)?({UNNAMED_SERVICE}).*|(.*)"


def gauge_name(metric: str) -> str:
    return metric.replace(".", "_")


def series_name(counter: str) -> str:
    return f"{gauge_name(counter)}_total"


def labelled(expression: str, label: str, value: str) -> str:
    return f'label_replace({expression}, "{label}", "{value}", "", "")'


def _offset(duration: str) -> str:
    return f" offset {duration}" if duration else ""


@dataclass(frozen=True)
class Window:
    length: str
    start: str | None = None
    end: str = ""
    """Offsets back from the time of evaluation, which is "", for a window that does not end then."""
    at: str = ""
    """An `@` modifier, for a window that is the same at every step of a chart."""

    def within(self, series: str) -> str:
        return f"{series}[{self.length}]{self.at}{_offset(self.end)}"

    def last(self, series: str) -> str:
        return f"last_over_time({self.within(series)})"

    def since_start(self, series: str, last: str) -> str:
        before = f"{series}[{LONGEST_SILENCE}]{self.at}{_offset(self.length if self.start is None else self.start)}"
        return f"{last} - last_over_time({before}) >= 0 or {last}"

    def growth(self, series: str) -> str:
        """`increase()` drops a series' first sample and extrapolates, so it is used only where a counter was reset."""
        within = self.within(series)
        return f"increase({within}) and resets({within}) > 0 or {self.since_start(series, self.last(series))}"


def selector(counter: str, matchers: tuple[str, ...]) -> str:
    return f"{series_name(counter)}{{{', '.join(matchers)}}}"


def fleet_selector(counter: str, matchers: tuple[str, ...]) -> str:
    """Its `job` is `serve` itself. The services past its limit share one name, and their workers count them too."""
    by_service = (f"service{each.removeprefix('job')}" if each.startswith("job") else each for each in matchers)
    return selector(counter, (*by_service, f'service!="{OVERFLOW}"'))


def as_job(of_fleet: str) -> str:
    return f'label_replace({of_fleet}, "job", "$1", "service", "(.*)")'


def _side_by_side(of_fleet: str, of_workers: str) -> str:
    """The label `fleet` tells them apart, and `service` is the same in both."""
    both = f"{labelled(as_job(of_fleet), 'fleet', '1')} or {labelled(of_workers, 'fleet', '0')}"
    return f'label_replace({both}, "service", "$1$2", "job", "{NAME_IN_JOB}")'


def uses_fleet(window: Window, matchers: tuple[str, ...] = ()) -> str:
    """For each service, 1 or 0."""
    theirs, own = fleet_selector(fleet.FLEET_NAMES[CALLS], matchers), selector(CALLS, matchers)
    uncovered = f"min_over_time({window.within(gauge_name(fleet.COVERED))}) == 0"
    seen = f"({window.since_start(theirs, window.last(theirs))}) unless on (service) {uncovered}"
    settled = window.last(own)
    if not window.end:
        settled = f"({replace(window, end=_FLEET_LAG).last(own)} or {settled})"
    needed = f"-{ENOUGH_OF_THE_CALLS} * ({window.since_start(own, settled)})"
    return f"(sum by (service) ({_side_by_side(seen, needed)}) > bool 0)"


def growth(window: Window, counter: str, matchers: tuple[str, ...], choice: str) -> str:
    """Of each series, from the one source that `choice` gives for its service."""
    of_workers = window.growth(selector(counter, matchers))
    if counter not in fleet.FLEET_NAMES:
        return of_workers
    both = _side_by_side(window.growth(fleet_selector(fleet.FLEET_NAMES[counter], matchers)), of_workers)
    return f'{both} unless on (service, fleet) count_values by (service) ("fleet", 1 - {choice})'


def latest(gauge: str, matchers: tuple[str, ...]) -> str:
    """Prometheus repeats a series for five minutes, after `serve` has restarted or no longer knows its value."""
    series = f"{gauge_name(gauge)}{{{', '.join(matchers)}}}"
    exported = f"max by (job, instance) (topk by (service) (1, timestamp({gauge_name(fleet.COVERED)})))"
    return f"{series} and timestamp({series}) >= on (job, instance) group_left () {exported}"

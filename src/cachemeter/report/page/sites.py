"""All that the page shows of each site, gathered from the report's lists."""

from typing import NamedTuple

from ...model.forecast import Forecast
from .. import advice
from ..contents import Contents
from ..faults import MissSummary
from ..pictures import Picture
from ..summary import SiteSummary


class SiteView(NamedTuple):
    number: int
    summary: SiteSummary
    causes: list[tuple[MissSummary, int | None]]
    """Each has the number of the action that mends it."""
    forecasts: list[Forecast]
    picture: Picture


def views(report: Contents) -> dict[str, SiteView]:
    """By name, in the report's order."""
    forecasts, pictures = advice.forecasts_by_site(report), {picture.site: picture for picture in report.pictures}
    found = {
        (name := site.site): SiteView(
            number, site, [], forecasts.get(name, []), pictures.get(name, Picture(name, (), (), ()))
        )
        for number, site in enumerate(report.sites, 1)
    }
    numbers = {
        index: number
        for number, action in enumerate(report.actions, 1)
        for saving in action.sites
        for index in saving.misses
    }
    for index, miss in enumerate(report.misses):
        if miss.is_ranked and miss.site in found:
            found[miss.site].causes.append((miss, numbers.get(index)))
    return found

"""`cachemeter report`, for Python programs."""

import os
from collections.abc import Callable, Mapping

from ..catalog.pricing import Price
from ..model.capability import Capability
from ..report.report import Report
from .times import When, period_of


def read_report(
    *paths: str | os.PathLike[str],
    since: When | None = None,
    until: When | None = None,
    by: str | None = None,
    prices: Mapping[str, Price] | None = None,
    aliases: Mapping[str, str] | None = None,
    capabilities: Mapping[str, Capability] | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Report:
    """One report from other tools' logs, and from record folders and files, which workers may still be writing.

    Args:
        paths: Folders are searched, with the folders inside them.
        since: The first moment whose calls count, such as `"24h"`, `"2027-01-03"` or a `datetime`. Earlier calls
            still serve as evidence for the misses of later ones.
        until: The moment from which calls no longer count. A day is included whole.
        by: Splits the bill into `Report.by`: `"site"`, `"model"`, `"release"`, `"day"` or the name of a tag.
        prices: As for `instrument()`, like `aliases` and `capabilities`. Only logs use them: records have their own.
        progress: It is told the bytes read so far, and the bytes to read.

    Raises:
        RecordError: A path cannot be read, or holds records of a later format.
        ValueError: `since` or `until` is no time, or no call has the tag `by`.
    """
    start, end = period_of(since, until)
    from .readers.records import Records  # most processes never read records, and need not import their decoders
    from .results import report_on

    return report_on(paths, start, end, progress, by, Records(prices, aliases, capabilities))

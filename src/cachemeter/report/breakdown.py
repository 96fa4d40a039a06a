"""The bill by site, model, release, day or a tag. Every call is in exactly one row."""

import math
import operator
from array import array
from collections.abc import Iterable
from typing import NamedTuple

from xxhash import xxh3_64_intdigest

from ..model.claim import Claim
from ..model.result import Result
from ..model.tags import CONVERSATION
from . import bill, figures, local_time
from .tally import Amounts, Group, Line

SITE, MODEL, RELEASE, DAY = DIMENSIONS = "site", "model", "release", "day"
NO_VALUE, FOLDED = "(none)", "(others)"
LISTED = 20  # what a terminal shows without scrolling
MAX_NAMES = 50_000  # at about a kilobyte each, a twentieth of what a report may use
_FOLDED_SLOTS = 1 << 21  # 16 MB. A million folded names leave more than half of them empty.
_MOST_TAG_NAMES = 100  # more than a message can usefully list

Sums = dict[Group, Amounts]


class Row(NamedTuple):
    """The calls that share one value. Its figures mean what the report's do."""

    name: str
    calls: int
    is_partial: bool
    """Some of this value's calls may be in the row `(others)`. It takes more than `MAX_NAMES` values."""
    input_tokens: Claim[int]
    hit_rate: Claim[float]
    hit_rate_lower_bound: Claim[float]
    much_is_unmeasured: bool
    spent_usd: Claim[float]
    spent_usd_upper_bound: Claim[float]
    much_is_unpriced: bool
    lost_usd: Claim[float]
    lost_is_lower_bound: bool
    output_tokens: Claim[int]
    output_usd: Claim[float]
    total_usd: Claim[float]
    total_usd_upper_bound: Claim[float]
    total_is_lower_bound: bool


class Breakdown(NamedTuple):
    dimension: str
    time_zone: str | None
    """Of the days."""
    rows: tuple[Row, ...]
    """Days in order, and anything else the costliest first."""
    unlisted: Row | None
    """The sum of the rows after the first `LISTED`, which the text and the page show as one."""


def _add(sums: Sums, more: Iterable[tuple[Group, Amounts]]) -> Sums:
    for group, amounts in more:
        earlier = sums.get(group)
        sums[group] = Amounts._make(map(operator.add, earlier, amounts)) if earlier else amounts
    return sums


def _weight(sums: Sums) -> tuple[float, int]:
    """Unpriced input counts at its upper bound, or a tenant whose calls all miss on Gemini would seem to cost least."""
    dollars = sum(each.spent + each.spent_at_most + each.output_usd for each in sums.values())
    return dollars, sum(each.input + each.output for each in sums.values())


def _row(name: str, sums: Sums, is_partial: bool = False) -> Row:
    totals = list(sums.items())
    found = figures.coverage(totals) | bill.whole(totals)
    return Row(
        name,
        figures.count(totals, lambda _: True),
        is_partial,
        figures.basics(totals)["input_tokens"],
        figures.hit_rate(totals),
        figures.hit_rate_lower_bound(totals),
        spent_usd=figures.spent(totals),
        lost_usd=figures.lost_in_all(totals),
        **{field: found[field] for field in Row._fields if field in found},
    )


class Grouping:
    """Exact up to `MAX_NAMES` values. Past that, the cheaper half is folded into one row whenever it is full."""

    def __init__(self, dimension: str) -> None:
        self._dimension = dimension
        self._tag = None if dimension in DIMENSIONS else dimension.removeprefix("tag:")
        self._sums: dict[str | None, Sums] = {}
        self._groups: dict[Group, Group] = {}
        self._tag_names: set[str] = set()
        self._zones: dict[str, None] = {}
        self._folded: Sums = {}
        self._folded_dollars = array("d")
        """By a hash of the name: no less than it had when it was folded. So a steady spender comes back, and stays."""
        self._missing_at_most: dict[str | None, float] = {}

    def add(self, line: Line, result: Result) -> None:
        name = self._name_of(result)
        if name not in self._sums:
            self._admit(name)
        # Only what decides a figure is kept, so that a name has few sums however many sites and models it uses.
        group = line.group._replace(provider="", model="", site="", source="", mode=None, branch=None, rule=None)
        _add(self._sums[name], [(self._groups.setdefault(group, group), line.amounts)])

    def _name_of(self, result: Result) -> str | None:
        request = result.request
        if self._tag is not None:
            tags = dict(request.tags)
            if len(self._tag_names) < _MOST_TAG_NAMES:
                self._tag_names.update(tags)
            return tags.get(self._tag) or (tags.get(CONVERSATION) if self._tag == "gen_ai.conversation.id" else None)
        if self._dimension == DAY:
            self._zones[local_time.zone(result.time)] = None
            return f"{local_time.as_datetime(local_time.on_the_wall(result.time)):%Y-%m-%d}"
        return {SITE: request.site, MODEL: request.target.model, RELEASE: request.worker.release}[self._dimension]

    def _admit(self, name: str | None) -> None:
        if len(self._sums) >= MAX_NAMES + (None in self._sums) and name is not None:
            self._fold_cheaper_half()
        self._sums[name] = {}
        if name is not None and self._folded_dollars and (missing := self._folded_dollars[_slot(name)]):
            self._missing_at_most[name] = missing

    def _fold_cheaper_half(self) -> None:
        def most(name: str) -> tuple[float, int]:
            dollars, tokens = _weight(self._sums[name])
            return dollars + self._missing_at_most.get(name, 0), tokens

        slots = self._folded_dollars = self._folded_dollars or array("d", [0]) * _FOLDED_SLOTS
        for (dollars, _), name in sorted((most(name), name) for name in self._sums if name)[: MAX_NAMES // 2]:
            slots[_slot(name)] = max(slots[_slot(name)], dollars, math.ulp(0))  # An unpriced name leaves a mark too.
            self._missing_at_most.pop(name, None)
            _add(self._folded, self._sums.pop(name).items())

    def breakdown(self) -> Breakdown:
        """Raises `ValueError` for a tag that no call has."""
        if self._tag is not None and list(self._sums) == [None]:
            raise ValueError(self._no_such_tag(self._tag))
        if self._dimension == DAY:
            days = tuple(_row(day, self._sums[day]) for day in sorted(filter(None, self._sums)))
            return Breakdown(DAY, "/".join(self._zones) or None, days, None)
        named = [(_label(name), sums, name in self._missing_at_most) for name, sums in self._sums.items()]
        named.sort(key=operator.itemgetter(0))
        named.sort(key=lambda each: _weight(each[1]), reverse=True)
        if self._folded:
            named.append((FOLDED, self._folded, False))
        rest = _add({}, (each for _, sums, _ in named[LISTED:] for each in sums.items()))
        how_many = f"over {len(named) - LISTED - 1:,}" if self._folded else f"{len(named) - LISTED:,}"
        unlisted = _row(f"{how_many} more", rest) if rest else None
        return Breakdown(self._tag or self._dimension, None, tuple(_row(*each) for each in named), unlisted)

    def _no_such_tag(self, tag: str) -> str:
        tags = ", ".join(sorted(self._tag_names))
        there_are = f"The tags are: {tags}" if tags else "There are no tags: set them with turn(tags={...})"
        return f"no call has the tag {tag!r}. {there_are}. Calls can also be grouped by {', '.join(DIMENSIONS)}"


def _label(name: str | None) -> str:
    """A tag's value must not pass for one of our own rows."""
    return f'"{name}"' if name in (NO_VALUE, FOLDED) else name or NO_VALUE


def _slot(name: str) -> int:
    return xxh3_64_intdigest(name.encode()) % _FOLDED_SLOTS

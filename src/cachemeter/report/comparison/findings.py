"""All that a comparison found."""

from dataclasses import dataclass
from typing import Self

from ..summary import Skipped
from .changes import SiteChange, overall_change, site_changes
from .limits import Failure, Limits, failures
from .sides import Side


@dataclass(frozen=True)
class Findings:
    before: str
    after: str
    """What was compared, in words."""
    passed: bool | None
    """`None` when no limit was given."""
    failures: tuple[Failure, ...]
    overall: SiteChange
    sites: tuple[SiteChange, ...]
    skipped: tuple[Skipped, ...]

    @classmethod
    def of(cls, before: Side, after: Side, limits: Limits, skipped: tuple[Skipped, ...]) -> Self:
        sites, overall = site_changes(before, after), overall_change(before, after)
        failed = tuple(failures(sites, overall, limits))
        passed = not failed if limits.are_set else None
        return cls(before.name, after.name, passed, failed, overall, sites, skipped)

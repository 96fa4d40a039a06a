"""The long lifetime on the application's own markers, against the bill that follows."""

import pytest

from cachemeter import NotApplicable
from tests.agent import SYSTEM
from tests.forecasts.support import MARKED, ask, bill_with, chat, row
from tests.support import MARK, prose, text_block

HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
MARKED_LONG = {"system": [text_block(SYSTEM, **HOUR)], **HOUR}


@pytest.mark.parametrize("caching", ["observe", "apply"])
@pytest.mark.parametrize(("pause", "pays"), [(10, False), (700, True), (4000, False)])
def test_the_bill_that_follows(runs, caching, pause, pays):
    report = runs.report(chat(pause=pause, **MARKED), caching=caching)
    after = runs.bill(chat(pause=pause, **MARKED_LONG), caching=caching)
    assert bill_with(report, "long-lifetime") == pytest.approx(after, rel=0.01)
    assert (row(report, "long-lifetime").saved_usd.value > 0) is pays
    assert ("long-lifetime" in [action.kind for action in report.actions]) is pays


def test_the_owner_is_told_once_and_in_words(runs):
    report = runs.report(chat(pause=700, **MARKED))
    (action,) = report.actions
    assert action.saved_usd == row(report, "long-lifetime").saved_usd and '"ttl": "1h"' in action.fix
    assert all("your own markers the long lifetime" in shown for shown in (str(report), report.to_html()))
    assert "site: up to 2 pings" in " ".join(str(report).split())


@pytest.mark.parametrize("markers", [{}, MARKED_LONG])
def test_with_no_short_marker_there_is_nothing_to_change(runs, markers):
    assert isinstance(row(runs.report(chat(3, **markers)), "long-lifetime").saved_usd, NotApplicable)


def test_a_lifetime_that_pays_only_after_another_fix_says_so(runs):
    def traffic(agent, clock):
        for number in range(8):
            system = [text_block(SYSTEM, **MARK), text_block(f"Call {number}. {prose('rules', 40_000)}", **MARK)]
            ask(agent, system=system)
            clock.now += 700

    report = runs.report(traffic)
    assert row(report, "long-lifetime").saved_usd.value < 0
    (expired,) = (miss for miss in report.misses if miss.cause == "expired")
    assert expired.detail == "the long lifetime would pay with the other misses fixed"

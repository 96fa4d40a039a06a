"""The demo's two scenes. Every figure that they print comes from a report."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from tempfile import TemporaryDirectory

from ..live.options import Caching
from ..live.runtime import instrument, uninstrument
from ..live.turns import Turn
from ..model.claim import Known
from ..model.forecast import APPLY
from ..replay.reporting import read_report
from ..report.report import Report
from ..report.text import table, wrap
from ..report.words import dollars, percent, short
from ..simulator import SimulatedProvider, serve
from .shop import Shop

SIMULATED = "The provider is simulated: token counts come from a local model of its cache, at real list prices."

_AGENT_STEPS = 8
_ORDERS_BEFORE_DEPLOY, _ORDERS_AFTER_DEPLOY = range(1001, 1011), range(1011, 1017)


@contextmanager
def _shop() -> Iterator[Shop]:
    """With a provider of its own, whose cache starts empty."""
    with serve(SimulatedProvider()) as url, closing(Shop(url)) as shop:
        yield shop


@contextmanager
def _recording() -> Iterator[str]:
    with TemporaryDirectory(prefix="cachemeter-demo-") as folder:
        instrument(record=folder)
        try:
            yield folder
        finally:
            uninstrument()


def _say(text: str, lead: str = "") -> None:
    print(*wrap(text, lead), sep="\n")


def _heading(text: str) -> None:
    print(f"\n{text}\n{'-' * len(text)}")


def _run_agent(shop: Shop, caching: Caching) -> Report:
    with Turn(f"refund-agent-{caching}", caching=caching) as turn:
        shop.refund_agent(order=1000, steps=_AGENT_STEPS)
    return turn.report()


def _bill(label: str, report: Report) -> tuple[str, ...]:
    tokens = map(short, (report.read_tokens, report.write_tokens, report.fresh_tokens))
    return label, str(report.total_calls), *tokens, short(report.hit_rate, percent), short(report.spent_usd, dollars)


def _before_and_after_apply(unmarked: Shop, marked: Shop, records: str) -> None:
    _heading('1. The same agent, before and after caching="apply"')
    before = _run_agent(unmarked, "observe")
    forecast = next(row for row in read_report(records).forecasts if row.change == APPLY)
    after = _run_agent(marked, "apply")
    columns = "", "calls", "read", "written", "fresh", "hit rate", "input bill"
    print(*table([columns, _bill("before", before), _bill("after", after)]), sep="\n")
    if isinstance(before.spent_usd, Known) and isinstance(after.spent_usd, Known):
        share = after.spent_usd.value / before.spent_usd.value
        _say(f"The agent sets no cache markers. With cachemeter's, it pays {share:.0%} of its old bill.")
        saved, foreseen = dollars(before.spent_usd.value - after.spent_usd.value), short(forecast.saved_usd, dollars)
        _say(f"That saves {saved}. From the first run's records alone, the forecast was {foreseen}.")


def _serve_orders(shop: Shop, orders: range, *, deployed: bool) -> str:
    """Returns the hit rate."""
    with Turn() as period:
        for order in orders:
            with Turn("support-chat"):
                shop.support_chat(order, datetime(2027, 1, 4, 9) + timedelta(seconds=order) if deployed else None)
            with Turn("order-search"):
                shop.order_search(order, shuffle_tools=deployed)
    return short(period.report().hit_rate, percent)


def _deploy(shop: Shop, records: str) -> Report:
    _heading("2. A deploy breaks the cache")
    before = _serve_orders(shop, _ORDERS_BEFORE_DEPLOY, deployed=False)
    after = _serve_orders(shop, _ORDERS_AFTER_DEPLOY, deployed=True)
    with Turn("daily-digest"):
        shop.daily_digest()
    _say(
        "The deploy puts a clock in one site's system prompt and shuffles another's tools. "
        f"The hit rate goes from {before} to {after}. cachemeter sees only the traffic, and reports:"
    )
    report = read_report(records)
    print(f"\n{report}")
    return report


def tell() -> Report:
    """Print both scenes, and return the report of the second."""
    _say("The real anthropic and openai SDKs call a server on this machine. No key is used, nothing is paid.")
    _say(SIMULATED)
    with _shop() as unmarked, _shop() as marked, _recording() as records:
        _before_and_after_apply(unmarked, marked, records)
    with _shop() as deployed, _recording() as records:
        return _deploy(deployed, records)

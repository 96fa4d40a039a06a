"""Plays a site's calls to a new simulated provider: straight, for their bill, or through an SDK that we observe."""

from base64 import b64encode
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import orjson
from genai_prices import Usage, calc_price

from benchmarks.harness import Clock, instrumented
from benchmarks.pairs.script import Step
from benchmarks.pairs.sites import Site
from benchmarks.pairs.wires import Network, Wire, with_markers
from cachemeter import CacheRecorder, Report
from cachemeter.simulator import LedgerRow, PendingReply, Reply, SimulatedProvider

_NETWORK = Network()


@cache
def base_price(model: str, vendor: str) -> float:
    """Dollars for one fresh input token."""
    return float(calc_price(Usage(input_tokens=1000), model, provider_id=vendor).input_price) / 1000


def dollars(site: Site, ledger: list[LedgerRow]) -> list[float]:
    return [row.bill * base_price(row.model, site.wire.vendor) for row in ledger]


def bill(site: Site, steps: list[Step]) -> list[LedgerRow]:
    clock = Clock()
    return send_straight(site.wire, steps, _provider(site, clock), clock)


def observe(site: Site, steps: list[Step]) -> tuple[list[LedgerRow], Report]:
    clock = Clock(steps[0].time)
    with instrumented(clock, "observe"):
        recorder = CacheRecorder()
        try:
            return send_through_sdk(site.wire, steps, _provider(site, clock), clock), recorder.report()
        finally:
            recorder.shutdown()


def send_straight(wire: Wire, steps: list[Step], provider: SimulatedProvider, clock: Clock) -> list[LedgerRow]:
    """With no SDK, which is much faster."""
    waiting = list[PendingReply]()
    for step in steps:
        while waiting and not step.overlaps_previous:
            waiting.pop().start()
        clock.now, model = step.time, wire.model_of(step)
        body = orjson.dumps({"model": model, **wire.body(step)}, default=lambda data: b64encode(data).decode())
        waiting.append(provider.accept(wire.path(model), forwarded(step, body), {"x-api-key": str(step.account)}))
        if error := provider.ledger[-1].error:
            raise RuntimeError(f"{wire.name} refused call {step.number}: {error}")
    return provider.ledger


def send_through_sdk(wire: Wire, steps: list[Step], provider: SimulatedProvider, clock: Clock) -> list[LedgerRow]:
    waiting, sent = deque(steps), list[Step]()

    def send_next() -> None:
        sent.append(step := waiting.popleft())
        clock.now = step.time
        wire.send(step, _NETWORK, stream=step.is_streamed)

    def handle(url: str, body: bytes, headers: Mapping[str, str]) -> Reply:
        pending = provider.accept(url, forwarded(sent[-1], body), headers)
        if waiting and waiting[0].overlaps_previous:
            with ThreadPoolExecutor(1) as other_thread:
                other_thread.submit(send_next).result()
        return pending.start()

    _NETWORK.handler = handle
    while waiting:
        send_next()
    return provider.ledger


def _provider(site: Site, clock: Clock) -> SimulatedProvider:
    provider = SimulatedProvider(clock, chars_per_token=None)
    provider.media_tokens.update(site.author.media_tokens)
    return provider


def forwarded(step: Step, body: bytes) -> bytes:
    return orjson.dumps(with_markers(orjson.loads(body), lambda _: None)) if step.gateway_drops_markers else body

"""A deploy: new worker processes, which share one record folder and serve the same orders as the last ones did."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import closing

from ..live.runtime import instrument
from ..live.turns import Turn
from ..otel import destinations
from .releases import Release

WORKERS = 4
_ORDERS = range(1000, 1061)
_ORDERS_PER_REFUND, _AGENT_STEPS = 10, 5

# A fork server imports the SDKs once for all workers, and unlike this process it has no threads to fork.
if sys.platform == "win32":
    _processes = multiprocessing.get_context("spawn")
else:
    _processes = multiprocessing.get_context("forkserver")
    _processes.set_forkserver_preload([__name__, f"{__package__}.shop", "anthropic.resources", "openai.resources"])


class WorkerError(Exception):
    """A worker did not serve all its orders, so the releases' bills cannot be compared."""


def _work(release: Release, orders: Sequence[int], url: str, records: str) -> None:
    from .shop import Shop

    attributes = os.environ.get("OTEL_RESOURCE_ATTRIBUTES"), f"service.version={release.version}"
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = ",".join(filter(None, attributes))
    destinations.try_default_endpoint = False
    instrument(caching=release.caching, record=records, skip_modules=["__main__"])  # That is the fork server.
    with closing(Shop(url, release)) as shop:
        for order in orders:
            with Turn("support-chat"):
                shop.support_chat(order)
            with Turn("order-search"):
                shop.order_search(order)
            if order % _ORDERS_PER_REFUND == 0:
                with Turn("refund-agent"):
                    shop.refund_agent(order, _AGENT_STEPS)
            if order == _ORDERS[-1]:
                with Turn("daily-digest"):
                    shop.daily_digest()


def _start_fork_server() -> None:
    """It and its workers inherit that Ctrl-C is ignored. We stop them ourselves, with no traceback from each."""
    if sys.platform != "win32":
        from multiprocessing import forkserver

        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            forkserver.ensure_running()
        finally:
            signal.signal(signal.SIGINT, handler)
        idler = _processes.Process()  # It waits out the imports. A worker whose start is interrupted can't be stopped.
        idler.start()
        idler.join()


def _serve(release: Release, shares: Sequence[Sequence[int]], url: str, records: str) -> None:
    workers = []
    try:
        for orders in shares:
            worker = _processes.Process(target=_work, args=(release, orders, url, records))
            worker.start()
            workers.append(worker)
        for worker in workers:
            worker.join()
            if worker.exitcode:
                raise WorkerError(f"a worker of release {release.version} ended with status {worker.exitcode}")
    finally:
        for worker in workers:
            worker.kill()
            worker.join()


def deploy(release: Release, url: str, records: str) -> None:
    """A canary serves the first order alone. Otherwise a race to fill the cache would change each run's bills."""
    _start_fork_server()
    canary, others = _ORDERS[:1], _ORDERS[1:]
    _serve(release, [canary], url, records)
    _serve(release, [others[number :: WORKERS - 1] for number in range(WORKERS - 1)], url, records)

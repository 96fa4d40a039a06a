"""Endless calls from several workers to a simulated provider. A second release breaks the cache part-way."""

import argparse
import itertools
import math
import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import cache, partial

import anthropic
import openai

import cachemeter
from cachemeter.simulator import SimulatedProvider, serve

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-4.1"
TURNS_IN_A_CONVERSATION = 6
MIX = ["answer", "converse", "classify"] * 3 + ["review", "summarize"]

Messages = list[dict[str, str]]


def document(title: str) -> str:
    return "\n".join(f"{title}, rule {number}: be brief, and quote the order number." for number in range(200))


class Shop:
    def __init__(self, url: str, *, broken: bool) -> None:
        self._claude = anthropic.Anthropic(base_url=url, api_key="dummy")
        self._gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy")
        self._broken = broken
        self.conversation: Messages = []

    def answer(self, question: str) -> None:
        """Marks its own system prompt, which the second release begins with the time."""
        clock = f"It is {datetime.now().isoformat()}.\n" if self._broken else ""
        system = [{"type": "text", "text": clock + document("Support"), "cache_control": {"type": "ephemeral"}}]
        with cachemeter.turn("support-agent"):
            self._claude.messages.create(model=CLAUDE, max_tokens=100, system=system, messages=[_user(question)])

    def converse(self, question: str) -> None:
        """Has no markers of its own, and lets cachemeter place them."""
        if len(self.conversation) >= 2 * TURNS_IN_A_CONVERSATION:
            self.conversation.clear()
        self.conversation.append(_user(question))
        with cachemeter.turn("order-chat", caching="apply"):
            reply = self._claude.messages.create(
                model=CLAUDE, max_tokens=100, system=document("Orders"), messages=self.conversation
            )
        self.conversation.append({"role": "assistant", "content": reply.content[0].text})

    def review(self, question: str) -> None:
        """Repeats a long prompt with no marker."""
        with cachemeter.turn("refund-review"):
            self._claude.messages.create(
                model=CLAUDE, max_tokens=100, system=document("Refunds"), messages=[_user(question)]
            )

    def classify(self, question: str) -> None:
        """Cached by the provider itself."""
        with cachemeter.turn("triage"):
            self._gpt.chat.completions.create(model=GPT, messages=_briefed("Triage", question))

    def summarize(self, question: str) -> None:
        """The second release streams without asking for usage, so it is unmeasured."""
        messages, options = _briefed("Summaries", question), {"include_usage": not self._broken}
        with cachemeter.turn("summaries"):
            list(self._gpt.chat.completions.create(model=GPT, messages=messages, stream=True, stream_options=options))


def _user(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def _briefed(title: str, question: str) -> Messages:
    return [{"role": "system", "content": document(title)}, _user(question)]


@cache
def _this_workers_shop(url: str, broken: bool) -> Shop:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops its workers, once their calls have ended.
    cachemeter.instrument()
    return Shop(url, broken=broken)


def handle(url: str, broken: bool, task: str, question: str, conversation: Messages) -> Messages:
    """As behind a load balancer, a conversation goes on in any worker."""
    shop = _this_workers_shop(url, broken)
    shop.conversation = conversation
    getattr(shop, task)(question)
    return shop.conversation


def run_release(version: str, *, workers: int, seconds: float, pause: float, broken: bool) -> None:
    """However short its time, it goes through the mix once for each worker."""
    print(f"Release {version} is calling a simulated provider from {workers} workers.")
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = f"service.name=simulated-shop,service.version={version}"
    provider, deadline = SimulatedProvider(latency=pause / 5), time.monotonic() + seconds
    conversation: Messages = []
    with serve(provider) as url, ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in range(workers)]
        for order, (task, pool) in enumerate(zip(itertools.cycle(MIX), itertools.cycle(pools))):
            if order >= len(MIX) * workers and time.monotonic() >= deadline:
                break
            conversation = pool.submit(handle, url, broken, task, f"Where is order {order}?", conversation).result()
            provider.ledger.clear()  # it would grow without end
            time.sleep(pause)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--healthy-seconds", type=float, default=300)
    parser.add_argument("--broken-seconds", type=float, default=math.inf)
    parser.add_argument("--pause", type=float, default=0.5, help="seconds between calls")
    parser.add_argument("--workers", type=int, default=4)
    options = parser.parse_args()
    run = partial(run_release, workers=options.workers, pause=options.pause)
    with suppress(KeyboardInterrupt):
        run("1.0.0", seconds=options.healthy_seconds, broken=False)
        run("1.1.0", seconds=options.broken_seconds, broken=True)


if __name__ == "__main__":
    main()

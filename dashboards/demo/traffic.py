"""Endless calls to a simulated provider, through the real SDKs. A second release breaks the cache part-way."""

import argparse
import itertools
import math
import os
import time
from contextlib import suppress
from datetime import datetime

import anthropic
import openai

import cachemeter
from cachemeter.simulator import SimulatedProvider, serve

CLAUDE, GPT = "claude-sonnet-4-6", "gpt-4.1"
TURNS_IN_A_CONVERSATION = 6


def document(title: str) -> str:
    return "\n".join(f"{title}, rule {number}: be brief, and quote the order number." for number in range(200))


class Shop:
    def __init__(self, url: str, *, broken: bool) -> None:
        self._claude = anthropic.Anthropic(base_url=url, api_key="dummy")
        self._gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy")
        self._broken = broken
        self._conversation: list[dict[str, str]] = []

    def answer(self, question: str) -> None:
        """Marks its own system prompt, which the second release begins with the time."""
        clock = f"It is {datetime.now().isoformat()}.\n" if self._broken else ""
        system = [{"type": "text", "text": clock + document("Support"), "cache_control": {"type": "ephemeral"}}]
        with cachemeter.turn("support-agent"):
            self._claude.messages.create(model=CLAUDE, max_tokens=100, system=system, messages=[_user(question)])

    def converse(self, question: str) -> None:
        """Has no markers of its own, and lets cachemeter place them."""
        if len(self._conversation) >= 2 * TURNS_IN_A_CONVERSATION:
            self._conversation.clear()
        self._conversation.append(_user(question))
        with cachemeter.turn("order-chat", caching="apply"):
            reply = self._claude.messages.create(
                model=CLAUDE, max_tokens=100, system=document("Orders"), messages=self._conversation
            )
        self._conversation.append({"role": "assistant", "content": reply.content[0].text})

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


def _briefed(title: str, question: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": document(title)}, _user(question)]


def run_release(version: str, *, seconds: float, pause: float, broken: bool) -> None:
    print(f"Release {version} is calling a simulated provider.")
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = f"service.name=simulated-shop,service.version={version}"
    recorder = cachemeter.instrument()
    provider, deadline = SimulatedProvider(latency=pause / 5), time.monotonic() + seconds
    try:
        with serve(provider) as url:
            shop = Shop(url, broken=broken)
            mix = [shop.answer, shop.converse, shop.classify] * 3 + [shop.review, shop.summarize]
            for order, call in enumerate(itertools.cycle(mix)):
                if time.monotonic() >= deadline:
                    break
                call(f"Where is order {order}?")
                provider.ledger.clear()  # it would grow without end
                time.sleep(pause)
    finally:
        cachemeter.uninstrument()
        print(recorder.report())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--healthy-seconds", type=float, default=300)
    parser.add_argument("--broken-seconds", type=float, default=math.inf)
    parser.add_argument("--pause", type=float, default=0.5, help="seconds between calls")
    options = parser.parse_args()
    with suppress(KeyboardInterrupt):
        run_release("1.0.0", seconds=options.healthy_seconds, pause=options.pause, broken=False)
        run_release("1.1.0", seconds=options.broken_seconds, pause=options.pause, broken=True)


if __name__ == "__main__":
    main()

"""Routes a request to its wire, runs it through the cache, and keeps the ledger."""

import re
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass
from urllib.parse import unquote, urlsplit

import orjson

from . import anthropic, bedrock, gemini, openai
from .cache import Entry, PrefixCache
from .ledger import LedgerRow
from .prompt import Prompt, Rejected
from .reply import Reply, json_reply
from .wire import Answer, Request, Wire

_WIRES = (
    anthropic.MESSAGES,
    anthropic.VERTEX,
    openai.CHAT,
    openai.RESPONSES,
    bedrock.CONVERSE,
    bedrock.INVOKE,
    gemini.GENERATE,
)


@dataclass(frozen=True)
class PendingReply:
    """A request that has been billed, but whose response has not started."""

    start: Callable[[], Reply]
    """Starts the response, which makes what the request wrote readable."""


class SimulatedProvider:
    """Answers Anthropic, OpenAI, Bedrock and Gemini requests, told apart by the URL's path. Thread-safe.

    ``clock`` gives the time for lifetimes, by default ``time.time()``. ``latency`` is the real seconds that ``handle``
    waits before a response starts.
    """

    def __init__(
        self,
        clock: Callable[[], float] | None = None,
        *,
        chars_per_token: float = 4.0,
        latency: float = 0.0,
        reply_text: str = "This is a simulated reply.",
    ) -> None:
        if chars_per_token <= 0:
            raise ValueError("chars_per_token must be positive")
        self.ledger: list[LedgerRow] = []
        self.latency = latency
        self.reply_text = reply_text
        self._clock = clock
        self._cache = PrefixCache(chars_per_token)
        self._lock = threading.Lock()

    def handle(self, url: str, body: bytes) -> Reply:
        pending = self.accept(url, body)
        if self.latency:
            time.sleep(self.latency)
        return pending.start()

    def accept(self, url: str, body: bytes) -> PendingReply:
        """The first half of ``handle``, for callers that decide when the response starts."""
        now = self._clock() if self._clock else time.time()
        path = unquote(urlsplit(url).path)
        for wire in _WIRES:
            if route := re.search(f"{wire.path}$", path):
                try:
                    return self._bill(wire, *_read(wire, route, body), now)
                except Rejected as error:
                    return self._refuse(wire.refuse(error), str(error), now)
        message = f"No simulated API at {path}."
        return self._refuse(json_reply({"error": {"message": message}}, 404), message, now)

    def evict(self) -> None:
        """Lose every entry before its time, as a provider under load may."""
        with self._lock:
            self._cache.clear()

    def _bill(self, wire: Wire, request: Request, prompt: Prompt, now: float) -> PendingReply:
        with self._lock:
            lookup = self._cache.look_up(prompt, now)
            self.ledger.append(
                LedgerRow(
                    **asdict(lookup.usage),
                    time=now,
                    status=200,
                    model=prompt.model,
                    rules=prompt.rules,
                    markers=tuple(prompt.markers),
                    block_ends=lookup.block_ends,
                )
            )
        reply = wire.answer(request, Answer(uuid.uuid4().hex, int(now), self.reply_text, lookup.usage, prompt))
        return PendingReply(lambda: self._start(reply, lookup.new_entries))

    def _start(self, reply: Reply, entries: dict[int, Entry]) -> Reply:
        with self._lock:
            self._cache.store(entries)
        return reply

    def _refuse(self, reply: Reply, message: str, now: float) -> PendingReply:
        with self._lock:
            self.ledger.append(LedgerRow(time=now, status=reply.status, error=message))
        return PendingReply(lambda: reply)


def _read(wire: Wire, route: re.Match[str], raw_body: bytes) -> tuple[Request, Prompt]:
    in_path = route.groupdict()
    try:
        body = orjson.loads(raw_body)
        request = Request(
            body, in_path.get("model") or body["model"], bool(in_path.get("stream") or body.get("stream"))
        )
        prompt = wire.read(request)
        if not all(isinstance(block.text, str) for block in prompt.blocks):
            raise TypeError("text must be a string")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Rejected(f"Malformed request: {error!r}") from error
    return request, prompt

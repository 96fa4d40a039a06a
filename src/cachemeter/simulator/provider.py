"""Routes a request to its wire, runs it through the cache, and keeps the ledger."""

import random
import re
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import unquote, urlsplit

import orjson

from . import anthropic, bedrock, gemini, openai
from .cache import PrefixCache
from .ledger import LedgerRow
from .prompt import Json, Prompt, Rejected
from .reply import Reply, json_reply
from .tokens import Tokenizer
from .wire import Answer, Request, Wire

_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key", "authorization")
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


class _Chunks(list[bytes]):
    """A stream's chunks, which tell when the last of them is taken."""

    def __init__(self, chunks: list[bytes], on_last: Callable[[], None]) -> None:
        super().__init__(chunks)
        self._on_last = on_last

    def __iter__(self) -> Iterator[bytes]:
        yield from self[:-1]
        self._on_last()
        yield self[-1]


@dataclass(frozen=True)
class _Account:
    cache: PrefixCache
    conversations: dict[str, list[Json]] = field(default_factory=dict)


class SimulatedProvider:
    """Answers Anthropic, OpenAI, Bedrock and Gemini requests, told apart by the URL's path. Thread-safe.

    ``clock`` gives the time for lifetimes, by default ``time.time()``. ``latency`` is the real seconds that ``handle``
    waits before a response starts. With ``chars_per_token=None``, tokens follow words and punctuation, so their length
    differs by kind of text. Each API key in a request's ``headers`` is an account with a cache of its own.
    """

    def __init__(
        self,
        clock: Callable[[], float] | None = None,
        *,
        chars_per_token: float | None = 4.0,
        latency: float = 0.0,
        reply_text: str = "This is a simulated reply.",
    ) -> None:
        if chars_per_token is not None and chars_per_token <= 0:
            raise ValueError("chars_per_token must be positive")
        self.ledger: list[LedgerRow] = []
        self.latency = latency
        self.reply_text = reply_text
        self._clock = clock
        self.media_tokens: dict[str, int] = {}
        """The sizes of documents and images, by base64, file id or URL. Any other gets a fixed, arbitrary size."""
        self.free_cache_hit_rate = 1.0
        """How often an unmarked request to Qwen or MiniMax finds what is cached for it."""
        self._luck = random.Random(0)
        self._tokenizer = tokenizer = Tokenizer(chars_per_token, self.media_tokens)
        self._accounts: dict[str, _Account] = defaultdict(lambda: _Account(PrefixCache(tokenizer)))
        self._lock = threading.Lock()

    def handle(self, url: str, body: bytes, headers: Mapping[str, str] | None = None) -> Reply:
        pending = self.accept(url, body, headers)
        if self.latency:
            time.sleep(self.latency)
        return pending.start()

    def accept(self, url: str, body: bytes, headers: Mapping[str, str] | None = None) -> PendingReply:
        """The first half of ``handle``, for callers that decide when the response starts."""
        now = self._clock() if self._clock else time.time()
        path = unquote(urlsplit(url).path)
        with self._lock:
            account = self._accounts[_api_key(headers or {})]
        for wire in _WIRES:
            if route := re.search(f"{wire.path}$", path):
                try:
                    return self._bill(wire, *_read(wire, route, body, self._tokenizer, account), account.cache, now)
                except Rejected as error:
                    return self._refuse(wire.refuse(error), str(error), now)
        message = f"No simulated API at {path}."
        return self._refuse(json_reply({"error": {"message": message}}, 404), message, now)

    def evict(self) -> None:
        """Lose every entry before its time, as a provider under load may."""
        with self._lock:
            for account in self._accounts.values():
                account.cache.clear()

    def _bill(self, wire: Wire, request: Request, prompt: Prompt, cache: PrefixCache, now: float) -> PendingReply:
        with self._lock:
            is_unlucky = prompt.may_miss and self._luck.random() >= self.free_cache_hit_rate
            lookup = cache.look_up(prompt, now, finds_nothing=is_unlucky)
            self.ledger.append(
                LedgerRow(
                    **vars(lookup.usage),
                    time=now,
                    status=200,
                    model=prompt.model,
                    rules=prompt.rules,
                    markers=tuple(prompt.markers),
                    block_ends=lookup.block_ends,
                )
            )
        reply = wire.answer(request, Answer(uuid.uuid4().hex, int(now), self.reply_text, lookup.usage, prompt))

        def store() -> None:
            with self._lock:
                cache.store(lookup.new_entries)

        def start() -> Reply:
            if prompt.rules.stores_at_end and request.stream:
                return replace(reply, chunks=_Chunks(reply.chunks, store))
            store()
            return reply

        return PendingReply(start)

    def _refuse(self, reply: Reply, message: str, now: float) -> PendingReply:
        with self._lock:
            self.ledger.append(LedgerRow(time=now, status=reply.status, error=message))
        return PendingReply(lambda: reply)


def _api_key(headers: Mapping[str, str]) -> str:
    named = {name.lower(): value for name, value in headers.items()}
    credential = next((named[name] for name in _KEY_HEADERS if name in named), "")
    # An AWS signature changes with each request, and the access key in it does not.
    signed = re.search(r"Credential=([^/]+)", credential)
    return signed[1] if signed else credential


def _read(
    wire: Wire, route: re.Match[str], raw_body: bytes, tokenizer: Tokenizer, account: _Account
) -> tuple[Request, Prompt]:
    in_path = route.groupdict()
    try:
        body = orjson.loads(raw_body)
        model, stream = in_path.get("model") or body["model"], bool(in_path.get("stream") or body.get("stream"))
        request = Request(body, model, stream, tokenizer.count, account.conversations)
        prompt = wire.read(request)
        if not all(isinstance(block.text, str) for block in prompt.blocks):
            raise TypeError("text must be a string")
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Rejected(f"Malformed request: {error!r}") from error
    return request, prompt

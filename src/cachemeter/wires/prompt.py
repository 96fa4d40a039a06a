"""A request's prompt as a wire reads it: a row of blocks, with their text. It lives only as long as its call."""

import json
from array import array
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import orjson
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from ..model import reasons
from ..model.blocks import ASSISTANT, SYSTEM
from ..model.markers import Field, Lifetime
from ..model.shape import Layout, Setting

Json: TypeAlias = dict[str, Any]
ReadMessages: TypeAlias = Callable[["Prompt", Sequence[Any]], None]

MAX_BLOCKS = 20_000
MEDIA_SIZE = 6_000  # an image costs about as many tokens as this much text, whatever its size in base64
_SYSTEM_FIELD, _ABOVE_EVERY_ROLE = 6, 8
_PUT_OFF = object()


class UnreadablePrompt(Exception):
    """Its one argument is the reason code."""


def result_role(call_id: object) -> int:
    """Stands for the role of a tool's result. It differs by call, so that a changed id changes the fingerprint."""
    return xxh3_64_intdigest(encode(call_id)) | _ABOVE_EVERY_ROLE


def _jsonable(value: object) -> object:
    if isinstance(value, (bytes, bytearray)):
        return xxh3_64_hexdigest(value) * (MEDIA_SIZE // 16)
    if hasattr(value, "model_dump"):
        return value.model_dump(exclude_unset=True)
    # An iterator or a file can be read only once, and that read belongs to the SDK.
    raise UnreadablePrompt(reasons.PROMPT_UNREADABLE)


def encode(value: object, *, sort_keys: bool = False) -> bytes:
    """A block's bytes: its text, or its JSON."""
    if isinstance(value, str):
        return value.encode("utf-8", "surrogatepass")
    try:
        return orjson.dumps(value, _jsonable, orjson.OPT_SORT_KEYS if sort_keys else 0)
    except orjson.JSONEncodeError as error:
        if "Recursion" in str(error):
            raise UnreadablePrompt(reasons.PROMPT_TOO_LARGE) from None
        return json.dumps(value, default=_jsonable).encode()  # takes huge integers and keys that are not strings


def _fingerprints(values: list[Any], seeds: list[int]) -> list[int]:
    """The first way is `encode`'s usual one, without a function call for each of a long conversation's blocks."""
    try:
        return [
            xxh3_64_intdigest(value.encode() if isinstance(value, str) else orjson.dumps(value, _jsonable), seed)
            for value, seed in zip(values, seeds, strict=True)
        ]
    except (UnicodeEncodeError, orjson.JSONEncodeError):
        return list(map(xxh3_64_intdigest, map(encode, values), seeds))


class Prompt:
    """A wire fills it in cache order (tools, system, messages), then calls `seal`.

    A value is a plain text block's string, or any other block's JSON without its marker, so that neither markers
    nor the spelling of a text change a fingerprint.
    """

    layout: Layout

    def __init__(self, body: Json) -> None:
        self.body = body
        self.values: list[Any] = []
        """A wire adds to these. Read one with `value`."""
        self.roles: list[int] = []
        self.fingerprints = array("Q")
        """The same in every process. Each is of one block's content and role."""
        self.tools_end = 0
        self.message_starts = array("I")
        self.settings: list[Setting] = []
        self.setting_values: dict[str, object] = {}
        self.suspects: list[Setting] = []
        self.gaps: list[tuple[Field, int, int]] = []
        self.labels: list[tuple[int, int]] = []  # a position, and a fingerprint of its message's other fields
        self.markers: list[tuple[int, Lifetime]] = []  # the caller's own
        self.implicit: Lifetime | None = None  # the lifetime of a marker that a provider may add at the end
        self.default_lifetime: Lifetime = "short"
        """Of a marker that states none."""
        self.held: int | None = None
        """The position of the block that stands for what the provider holds."""
        self.credit_token: object = None
        """It retries a call that the model refused, and must have that call's body."""
        self.has_citations = self.refuses_pings = self.mode_is_fixed = False
        self._put_off: list[tuple[int, Sequence[Any], ReadMessages]] = []

    def value(self, position: int) -> Any:
        if self.values[position] is _PUT_OFF:
            start, messages, read = next(each for each in reversed(self._put_off) if each[0] <= position)
            read(apart := Prompt(self.body), messages)
            self.values[start : start + len(apart.values)] = apart.values
        return self.values[position]

    def put_off_values(self, count: int, messages: Sequence[Any], read: ReadMessages) -> None:
        """The next blocks' values are read from these messages only if one is asked for."""
        self._put_off.append((len(self.values), messages, read))
        self.values += [_PUT_OFF] * count

    def fingerprint_the_rest(self) -> None:
        """Only once the head is whole."""
        done = len(self.fingerprints)
        if not (seeds := self.roles[done:]):
            return
        if done <= self.tools_end:
            # Text in the request's own system field is not a system message: only one of them may take a marker.
            end = self.message_starts[0] if self.message_starts else len(self.roles)
            for position in range(self.tools_end, end if self.held is None else self.held):
                seeds[position - done] = _SYSTEM_FIELD
        self.fingerprints.fromlist(_fingerprints(self.values[done:], seeds))

    def add_settings(self, segment: Field, **values: object) -> None:
        """Options whose change spoils the cache from `segment` on. One that is not set is left out."""
        for name, value in values.items():
            if value:
                self.setting_values[name] = value
                self.settings.append(Setting(name, segment, xxh3_64_intdigest(encode(value, sort_keys=True))))

    def hold(self, *names: object) -> None:
        """`names` are the request's ids for content on the provider's server. This comes just before the messages."""
        if any(names):
            self.held = len(self.values)
            self.values.append({"held": names})
            self.roles.append(ASSISTANT)

    def seal(self) -> "Prompt":
        roles, length = self.roles, len(self.roles)
        if not length:
            raise UnreadablePrompt(reasons.PROMPT_UNREADABLE)
        if length > MAX_BLOCKS:
            raise UnreadablePrompt(reasons.PROMPT_TOO_LARGE)
        system_end = self.tools_end
        while system_end < length and roles[system_end] == SYSTEM:
            system_end += 1
        self.fingerprint_the_rest()
        if self.held is not None:  # it goes with the first message, so that each message keeps its index
            self.message_starts[:1] = array("I", [self.held])
        self.layout = Layout(length, self.tools_end, system_end, self.message_starts[:], tuple(self.gaps))
        for position, label in self.labels:
            self.fingerprints[min(position, length - 1)] ^= label
        return self

"""A logged request and response, read by the same wires as live ones."""

from collections.abc import Iterable

from msgspec.structs import replace

from ...catalog.capabilities import asked_in
from ...model import reasons
from ...model.lineage import Lineage
from ...wires.base import Reading, Wire
from ...wires.prompt import Json, UnreadablePrompt
from ...wires.responses import usage_in
from ...wires.shaping import prompt_in, shape_of, tool_names
from .fields import with_numbers
from .mention import Answer, LoggedPrompt

CUT = LoggedPrompt(missing=reasons.PROMPT_CUT)


class Shaper:
    """It remembers the latest prompts, so that a block that many of them have is cut into pieces once."""

    def __init__(self) -> None:
        self._lineage, self._count = Lineage(), 0

    def read(self, wire: Wire, body: Json, form: str, blind_spots: tuple[str, ...] = ()) -> LoggedPrompt:
        """`form` names the way that it was logged, since only prompts that were logged alike can be compared."""
        name = f"{wire.dialect}/{form}"
        try:
            prompt = prompt_in(wire, body)
            parent = self._lineage.find_parent(name, prompt.fingerprints, prompt.layout, form)
            shape = replace(shape_of(wire, prompt, parent[1] if parent else None), wire=name)
        except UnreadablePrompt as unreadable:
            return LoggedPrompt(missing=unreadable.args[0])
        except RecursionError:
            return LoggedPrompt(missing=reasons.PROMPT_TOO_LARGE)
        self._count += 1
        self._lineage.keep_findable(self._count, shape, form)
        named = replace(shape, tool_names=tool_names(prompt, range(prompt.tools_end)))
        return LoggedPrompt(named, None, blind_spots, asked_in(body))


def text(value: object) -> str | None:
    return value if type(value) is str and value else None


def texts(*values: object) -> tuple[str, ...]:
    return tuple(filter(None, map(text, values)))


def answer_in(wire: Wire, events: Iterable[object], body: Json, *, failed: bool = False) -> Answer:
    """`events` are a stream's, or the one body of a response that was not streamed."""
    reading = Reading()
    for event in events:
        if type(event) is dict:
            wire.read_event(reading, event)
    if_missing = wire.silent_stream_reason(body) if body.get("stream") is True else reasons.NO_USAGE
    usage = None if reading.usage is None else usage_in(wire, reading, if_missing)
    if usage and usage.problem == reasons.INVALID_COUNT:
        reading.usage = with_numbers(reading.usage)
        usage = usage_in(wire, reading, if_missing)
    return Answer(
        usage,
        reasons.CALL_FAILED if failed or reading.failed else if_missing,
        text(reading.model),
        tuple(map(text, wire.price_context(reading, body))),
        texts(reading.id),
        reading.several_passes or bool(usage and usage.parts),
        reading.context_cleared,
    )

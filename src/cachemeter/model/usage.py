"""A call's token counts, the same whichever way the provider counts."""

from typing import Any, NamedTuple

from . import reasons

_MOST_TOKENS = 10**10
MEDIA_OUTPUT = ("audio", "image", "video")


class Usage(NamedTuple):
    """`None` is a count that the response did not carry. `input` is the whole prompt, cached or not."""

    input: int | None = None
    read: int | None = None
    write: int | None = None
    write_short: int | None = None
    write_long: int | None = None
    output: int | None = None
    """All that the model produced, its reasoning included."""
    audio: int | None = None
    problem: str | None = None
    """The reason code when the counts cannot be trusted."""
    model: str | None = None
    """Set on a part that another model served."""
    parts: tuple["Usage", ...] = ()
    """The separately billed passes that these counts sum."""
    input_charge: float | None = None
    """Dollars that the response says its input cost."""
    total_charge: float | None = None
    """Dollars that the response says the whole call cost."""
    output_charge: float | None = None
    """Dollars that the response says its output cost."""
    output_kinds: tuple[tuple[str, int], ...] = ()
    """The parts of `output` that can have a rate of their own, such as `audio`, each with its tokens."""

    @property
    def billed_parts(self) -> tuple["Usage", ...]:
        return self.parts if self.parts and self.input_charge is None else (self,)

    def with_output_kinds(self, counts: dict[str, Any]) -> "Usage":
        """`counts` are as a response gave them. Parts that are more than their whole leave the output unknown."""
        kinds = tuple((kind, tokens) for kind, given in counts.items() if given and (tokens := _as_count(given)))
        if not kinds:
            return self
        is_sound = sum(tokens for _, tokens in kinds) <= (self.output or 0)
        return self._replace(output_kinds=kinds) if is_sound else self._replace(output=None)


def _as_count(value: object) -> int | None:
    if type(value) is float and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value <= _MOST_TOKENS else None


def count_usage(
    input: Any,
    read: Any,
    write: Any = None,
    *,
    inclusive: bool,
    write_short: Any = None,
    write_long: Any = None,
    output: Any = None,
    audio: Any = None,
    model: str | None = None,
) -> Usage:
    """Check counts as a response gave them. `inclusive` says that `input` already holds reads and writes."""
    if type(output) is not int or not 0 <= output <= _MOST_TOKENS:
        output = _as_count(output)
    given = input, read, write, write_short, write_long
    for value in given:
        if value is not None and (type(value) is not int or not 0 <= value <= _MOST_TOKENS):
            counts = input, read, write, write_short, write_long = tuple(map(_as_count, given))
            if counts.count(None) != given.count(None):
                return Usage(input if inclusive else None, output=output, problem=reasons.INVALID_COUNT)
            break
    cached = (read or 0) + (write or 0)
    if input is not None:
        if not inclusive:
            input += cached
        elif cached > input:
            return Usage(input, output=output, problem=reasons.CONTRADICTORY_COUNTS)
    if write is None:
        write_short = write_long = None
    elif (write_short or 0) + (write_long or 0) > write:
        return Usage(input if inclusive else None, output=output, problem=reasons.CONTRADICTORY_COUNTS)
    return Usage(input, read, write, write_short, write_long, output, audio and _as_count(audio), None, model)


def sum_usage(parts: list[Usage]) -> Usage:
    """One call's billed passes as a whole. A count that any pass lacks is missing from the sum."""
    problem = next((part.problem for part in parts if part.problem), None)
    if problem:
        return Usage(problem=problem)
    columns: list[Any] = [
        None if None in column else sum(column) for column in zip(*(p[:7] for p in parts), strict=True)
    ]
    return Usage(*columns)._replace(parts=tuple(leaf for part in parts for leaf in part.parts or (part,)))

"""Tags: the application's own dimensions of a call, such as its tenant. They never label a metric."""

from collections.abc import Iterable
from enum import Enum

from xxhash import xxh3_64_hexdigest

from .labels import clean

Tags = tuple[tuple[str, str], ...]
"""Names with their values. No name occurs twice."""

CONVERSATION = "conversation"
"""The tag that holds a framework's `gen_ai.conversation.id`."""
MAX_TAGS = 32  # Beside a miss with five faults, a span has room for these under the SDK's limit of 128 attributes.


def tag_text(value: object) -> str | None:
    """A name or a value as it is stored. `None` for an empty one, and for a thing that is no label, such as a dict."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if not isinstance(value, int | float) and type(value).__str__ is object.__str__:
        return None
    text = str(value)
    if (label := clean(text)) == text:
        return label or None
    # Two tenants must not become one because their names were cut at the same place.
    digest = xxh3_64_hexdigest(text.encode(errors="surrogatepass"))
    return f"{label[: 2 * len(digest)]}~{digest}"


def stored_tags(pairs: Iterable[tuple[object, object]]) -> Tags:
    """A later value replaces an earlier one of the same name, unless it is no label."""
    texts = ((tag_text(name), tag_text(value)) for name, value in pairs)
    return tuple({name: value for name, value in texts if name and value}.items())[:MAX_TAGS]


def merged(outer: Tags, inner: Tags) -> Tags:
    return tuple(dict(outer + inner).items())[:MAX_TAGS] if outer and inner else outer or inner

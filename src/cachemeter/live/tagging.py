"""A call's tags: those of its turns, and the conversation that a framework's span names."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..guard import raise_if_interrupted, say_once
from ..model.labels import shown
from ..model.tags import CONVERSATION, MAX_TAGS, Tags, merged, stored_tags, tag_text
from ..otel import names, other_spans


def checked_tags(given: Mapping[Any, object] | None) -> Tags:
    """Tags come from a request's data, so one that is wrong is left out with a warning, and never raises."""
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        say_once(f"a turn's tags are a dict, not {shown(given)}, so they are left out")
        return ()
    if len(given) > MAX_TAGS:
        say_once(f"a call keeps only its first {MAX_TAGS} tags")
    return stored_tags((_text(name), _text(value)) for name, value in list(given.items()))


def _text(value: object) -> str | None:
    try:
        text = tag_text(value)
    except Exception as error:
        raise_if_interrupted(error)
        text = None
    if text is None and not isinstance(value, str | None):
        say_once(
            f"a tag is left out, since a {type(value).__name__} cannot be a name or a value: give text or a number"
        )
    return text


def with_conversation(tags: Tags, ancestors: Iterable[Any]) -> Tags:
    """`ancestors` are the spans around the call, nearest first. The application's own tag of that name wins."""
    for span in ancestors:
        if conversation := tag_text(other_spans.attributes_of(span).get(names.CONVERSATION_ID)):
            return merged(((CONVERSATION, conversation),), tags)
    return tags

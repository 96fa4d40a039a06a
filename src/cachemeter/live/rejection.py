"""Telling a provider's refusal of our markers from its other errors."""

import re

from ..wires.prompt import Json

_STATUSES = (400, 403, 422)
_ABOUT_MARKERS = re.compile(r"cache[_ ]?(control|point)|breakpoint|caching|prompt.cache|ephemeral|\bttl\b", re.I)
# To carry a marker, a string becomes a list of one block, which some servers do not take.
_ABOUT_BLOCK_FORM = re.compile(r"(system|content|input)\b.{0,80}\b(be|expected) (a |of type )?(valid )?'?str", re.I)


def may_refuse_markers(error: Exception, status: int | None, given: Json, marked: Json) -> bool:
    """The application's own mistake can get the same words. Only its request, sent as written, tells them apart."""
    if status not in _STATUSES:
        return False
    message = f"{error} {getattr(error, 'text', '')}"  # LiteLLM keeps the provider's words in `text`.
    return bool(_ABOUT_MARKERS.search(message) or (_ABOUT_BLOCK_FORM.search(message) and _made_a_list(given, marked)))


def _made_a_list(given: object, marked: object) -> bool:
    if given is marked:
        return False
    if isinstance(given, dict) and isinstance(marked, dict):
        return any(_made_a_list(value, marked.get(key)) for key, value in given.items())
    if isinstance(given, list | tuple) and isinstance(marked, list):
        return any(map(_made_a_list, given, marked))
    return isinstance(given, str) and isinstance(marked, list)

"""Other instrumentations' open spans: which of them cover a call of ours, and which agent they name.

The current span does not tell, because some instrumentations never make their LLM span current.
"""

from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any
from weakref import ref

from opentelemetry.trace import Span

from . import names

_MAX_TRACKED = 32
_MAX_REMEMBERED = 8192
_INFERENCE_OPERATIONS = ("chat", "text_completion", "generate_content")
_AGENT_KEYS = (names.AGENT_NAME, "agent.name", "agent_name")
_MODEL_KEYS = (names.REQUEST_MODEL, "llm.model_name")

_open: ContextVar[tuple["ref[Any]", ...]] = ContextVar("cachemeter.other_spans", default=())
call_in_progress: ContextVar[list[Any] | None] = ContextVar("cachemeter.call_in_progress", default=None)
"""While a patched call is being sent: the spans that start inside it, as a peer's do when it is wrapped by us."""


class Recent(OrderedDict[Any, Any]):
    def remember(self, key: object, value: object) -> None:
        self[key] = value
        if len(self) > _MAX_REMEMBERED:
            self.popitem(last=False)


claimed_spans = Recent()
"""Span id to True, or to False when the call that claimed it failed and a retry may claim it again."""
response_ids = Recent()
"""Response id to the scope that metered it."""


def attributes_of(span: Any) -> Mapping[str, Any]:
    return getattr(span, "attributes", None) or {}


def span_id(span: Any) -> int:
    return int(span.get_span_context().span_id)


def is_inference(attributes: Mapping[str, Any]) -> bool:
    if kind := attributes.get("openinference.span.kind"):
        return bool(kind == "LLM")
    if operation := attributes.get(names.OPERATION):
        return operation in _INFERENCE_OPERATIONS
    if request_type := attributes.get("llm.request.type"):
        return request_type in ("chat", "completion")
    return names.REQUEST_MODEL in attributes and names.AGENT_NAME not in attributes


def is_foreign_inference(span: Any) -> bool:
    attributes = attributes_of(span)
    return names.SITE not in attributes and is_inference(attributes)


def track(span: Span) -> None:
    still_open = [each for each in _open.get() if (other := each()) and other is not span and other.is_recording()]
    _open.set((*still_open[1 - _MAX_TRACKED :], ref(span)))


def open_spans(current: Span) -> list[Any]:
    spans = [span for each in _open.get() if (span := each()) and span.is_recording()]
    if current.is_recording() and not any(span_id(span) == span_id(current) for span in spans):
        spans.append(current)
    return spans


def enclosing(spans: list[Any], innermost: int | None) -> Iterator[Any]:
    """Those of `spans` that are the span with id `innermost` or its ancestors, nearest first."""
    by_id = {span_id(span): span for span in spans}
    while innermost is not None and (span := by_id.pop(innermost, None)):
        yield span
        innermost = getattr(getattr(span, "parent", None), "span_id", None)


def agent_name(ancestors: list[Any]) -> str | None:
    for span in ancestors:
        attributes = attributes_of(span)
        for key in _AGENT_KEYS:
            if isinstance(name := attributes.get(key), str) and name:
                return name
        if attributes.get("openinference.span.kind") == "AGENT":
            return str(span.name)
    return None


def claim_covering(spans: list[Any], ancestors: list[Any], model: str) -> list[int]:
    """Claim the open LLM spans that describe the call now starting, so that it is counted only once."""
    claimed = []
    for span in spans:
        if not is_foreign_inference(span):
            continue
        if span not in ancestors:  # it may be an earlier call's, with its stream still open
            named = str(next(filter(None, map(attributes_of(span).get, _MODEL_KEYS)), model))
            if claimed_spans.get(span_id(span)) or not (named in model or model in named):
                continue
        claimed.append(span_id(span))
        claimed_spans.remember(claimed[-1], True)
    return claimed

"""Other instrumentations' open spans: which of them cover a call of ours, and which agent they name.

The current span does not tell, because some instrumentations never make their LLM span current.
"""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any
from weakref import ref

from opentelemetry.trace import INVALID_SPAN, INVALID_SPAN_ID, Span, SpanKind

from ..bounded import BoundedDict
from ..suppression import is_instrumentation_suppressed
from . import names

# An agent framework nests about ten spans around a call.
_MAX_IN_CONTEXT = 64
# Several spans for each of the thousand or so calls that one process can have in flight.
MAX_REMEMBERED = 8192
# OpenLLMetry's wrapper stands about ten frames above our patch.
_MAX_CALLERS = 32
_INFERENCE_OPERATIONS = ("chat", "text_completion", "generate_content")
_OPENINFERENCE_KIND = "openinference.span.kind"
_OFFICIAL_ANTHROPIC_SCOPE = "opentelemetry.instrumentation.genai.anthropic"
_WEB_KEYS = ("http.route", "http.request.method", "http.method")
_WEB_SCOPES = re.compile(r"(^|\.)(asgi|wsgi|starlette|fastapi|flask|django)(\.|$)")
# What LangChain and its instrumentations call every chain, graph or agent that the application did not name.
_DEFAULT_NAME = re.compile(r"invoke_(agent|workflow)|(\w+ )?(LangGraph|Runnable[A-Z]\w*(<.*>)?)(\.\w+)?")
_AGENT_KEYS = (names.AGENT_NAME, "agent.name", "agent_name", "ai.telemetry.functionId")
# OpenInference's LangChain spans are blank until they end, are never current, and in async code start on another
# thread. Only a name tells them apart: a model's is its class's, unless the application gives it another.
_LANGCHAIN_SCOPE = "openinference.instrumentation.langchain"
_UNPATCHED_LANGCHAIN_MODELS = re.compile(r"Chat(Cohere|Groq|HuggingFace|MistralAI|NVIDIA|Ollama|VertexAI|Watsonx)")
# Scope and name of LLM spans that are still blank when their request is sent.
_BLANK_LLM_SPANS = re.compile(
    r"openinference\.instrumentation\.(langchain (Azure)?Chat(?!Prompt)[A-Z]|bedrock bedrock\.(converse|invoke_model))"
    r"|openlit\S* chat "
)
# OpenLLMetry starts its span for the Responses API once the request has returned, and backdates it.
_LATE_WRAPPER = "opentelemetry.instrumentation.openai.v1.responses_wrappers"
_LATE_NAME = "openai.response"
_LATE_SPAN = INVALID_SPAN


claimed_spans: BoundedDict[int, bool] = BoundedDict(MAX_REMEMBERED)
"""An open span's id to True, or to False when the call that claimed it failed and a retry may claim it again."""
response_ids: BoundedDict[object, str] = BoundedDict(MAX_REMEMBERED)
"""Response id to the scope that metered it."""
call_in_progress: ContextVar[list[Any] | None] = ContextVar("cachemeter.call_in_progress", default=None)
"""While a patched call is being sent: the spans that start inside it, as a peer's do when it is wrapped by us."""

# Spans are held weakly, because some instrumentations never end an abandoned stream's span.
_open: BoundedDict[int, "ref[Any]"] = BoundedDict(MAX_REMEMBERED)
_open_in_langchain: BoundedDict[int, bool] = BoundedDict(MAX_REMEMBERED)
_started_here: ContextVar[tuple[int, ...]] = ContextVar("cachemeter.other_spans", default=())
_late_span_is_claimed = ContextVar("cachemeter.late_span_is_claimed", default=False)


def attributes_of(span: Any) -> Mapping[str, Any]:
    """The API's own spans have none to read."""
    return getattr(span, "attributes", None) or {}


def span_id(span: Any) -> int:
    return int(span.get_span_context().span_id)


def parent_id(span: Any) -> int | None:
    return getattr(getattr(span, "parent", None), "span_id", None)


def scope_of(span: Any) -> str:
    return getattr(getattr(span, "instrumentation_scope", None), "name", None) or ""


def declares_inference(attributes: Mapping[str, Any]) -> bool | None:
    """`None` when the span does not say what it is."""
    if kind := attributes.get(_OPENINFERENCE_KIND):
        return bool(kind == "LLM")
    if operation := attributes.get(names.OPERATION):
        return operation in _INFERENCE_OPERATIONS
    if request_type := attributes.get("llm.request.type"):
        return request_type in ("chat", "completion")
    return None


def is_inference(span: Any) -> bool:
    attributes = attributes_of(span)
    declared = declares_inference(attributes)
    if declared is not None:
        return declared
    if names.REQUEST_MODEL in attributes:
        return names.AGENT_NAME not in attributes
    scope = scope_of(span)
    return scope.startswith(("openinference.", "openlit")) and bool(_BLANK_LLM_SPANS.match(f"{scope} {span.name}"))


def is_named_by_a_framework(span: Any, ancestors: list[Any]) -> bool:
    """A web request's span, or one in a chain or graph without a name. A function says more than either name does."""
    related = (each for each in ancestors if scope_of(each) == scope_of(span))
    return _is_web_request(span) or any(_DEFAULT_NAME.fullmatch(getattr(each, "name", "")) for each in related)


def _is_web_request(span: Any) -> bool:
    if getattr(span, "kind", None) is SpanKind.SERVER or _WEB_SCOPES.search(scope_of(span)):
        return True
    attributes = attributes_of(span)
    return any(key in attributes for key in _WEB_KEYS)


def is_foreign_inference(span: Any) -> bool:
    return scope_of(span) != names.SCOPE and is_inference(span)


def track(span: Any, key: int, scope: str) -> None:
    if is_instrumentation_suppressed():  # Some tracers ignore the switch, and their spans must not count either.
        claimed_spans[key] = True
        return
    _open[key] = ref(span)
    earlier = [each for each in _started_here.get() if each in _open and each != key]
    _started_here.set((*earlier[1 - _MAX_IN_CONTEXT :], key))
    if (inside := call_in_progress.get()) is not None:
        claimed_spans[key] = True
        if len(inside) < _MAX_IN_CONTEXT:  # A worker task that was started during a call keeps its context for good.
            inside.append(span)
    elif _late_span_is_claimed.get() and span.name == _LATE_NAME:
        claimed_spans[key] = True
    elif scope == _LANGCHAIN_SCOPE and not _UNPATCHED_LANGCHAIN_MODELS.match(span.name):
        _open_in_langchain[key] = True
    if declares_inference(attributes_of(span)):
        _claim_outer_layers(span, scope)


def _claim_outer_layers(span: Any, scope: str) -> None:
    """Of a framework's span and a client's for one call, the one nearest the wire counts."""
    model = model_of(span)
    for outer in enclosing([], parent_id(span)):
        # The official instrumentation leaves an open stream's span current, so later calls become its children.
        if scope_of(outer) != scope and are_same_model(model_of(outer), model):
            claimed_spans[span_id(outer)] = True


def release(key: int) -> bool:
    """Forget a span that has ended. Whether it was claimed, so that its call is counted elsewhere."""
    _open.pop(key, None)
    _open_in_langchain.pop(key, None)
    return claimed_spans.pop(key, None) is not None


def is_open(key: int) -> bool:
    return key in _open


def _tracked(key: int) -> Any:
    reference = _open.get(key)
    return reference and reference()


def open_spans(current: Span) -> list[Any]:
    """Oldest first. A span that is sure to be started for the call now being made has a stand-in."""
    started = _started_here.get()
    spans = [span for key in started if (span := _tracked(key)) and span.is_recording()]
    if current.is_recording() and span_id(current) not in started:
        spans.append(current)
    if _open_in_langchain:
        spans[:0] = [span for key in list(_open_in_langchain) if not claimed_spans.get(key) and (span := _tracked(key))]
    if _LATE_WRAPPER in sys.modules and _is_called_from(_LATE_WRAPPER):
        spans.append(_LATE_SPAN)
    return spans


def _is_called_from(module: str) -> bool:
    frame = inspect.currentframe()
    for _ in range(_MAX_CALLERS):
        if frame is None or frame.f_globals.get("__name__") == module:
            return frame is not None
        frame = frame.f_back
    return False


def enclosing(spans: list[Any], innermost: int | None) -> Iterator[Any]:
    """The open span with id `innermost` and its open ancestors, nearest first. `spans` may hold untracked ones."""
    for _ in range(_MAX_IN_CONTEXT):
        if not innermost:
            return
        span = _tracked(innermost) or next((each for each in spans if span_id(each) == innermost), None)
        if span is None:
            return
        yield span
        innermost = parent_id(span)


def agent_name(ancestors: list[Any]) -> str | None:
    for span in ancestors:
        if name := agent_named_by(attributes_of(span), getattr(span, "name", "")):
            return name
    return None


def agent_named_by(attributes: Mapping[str, Any], span_name: str) -> str | None:
    for key in _AGENT_KEYS:
        if isinstance(name := attributes.get(key), str) and name and not _DEFAULT_NAME.fullmatch(name):
            return name
    is_named_agent = attributes.get(_OPENINFERENCE_KIND) == "AGENT" and not _DEFAULT_NAME.fullmatch(span_name)
    return span_name if is_named_agent else None


def are_same_model(one: str, other: str) -> bool:
    """Instrumentations add or cut a provider's prefix and a version's suffix. No name at all matches any."""
    return one in other or other in one


def model_of(span: Any) -> str:
    attributes = attributes_of(span)
    return str(attributes.get(names.REQUEST_MODEL) or attributes.get("llm.model_name") or "")


def claim_covering(spans: list[Any], ancestors: list[Any], model: str) -> list[int]:
    """Claim the open spans that may describe the call now starting, and return those that are sure to."""
    covering, ancestor_ids, scopes = [], set(), set()
    for span in ancestors:  # Each is claimed, since it may say only at its end that it is an LLM span.
        key = span_id(span)
        ancestor_ids.add(key)
        if is_foreign_inference(span) and (not claimed_spans.get(key) or _may_cover_another_call(span, model)):
            covering.append(key)
            scopes.add(scope_of(span))
        claimed_spans[key] = True
    for span in reversed(spans):
        key = span_id(span)
        if span is _LATE_SPAN:
            _late_span_is_claimed.set(True)
            covering.append(INVALID_SPAN_ID)
        elif key in ancestor_ids or claimed_spans.get(key):
            continue
        elif not is_foreign_inference(span):
            if _open_in_langchain.pop(key, None):  # It is a chain, or a model under another name.
                claimed_spans[key] = True
        # One for each instrumentation: an older span is another call's, in a batch or with its stream open.
        elif (scope := scope_of(span)) not in scopes and _may_describe(span, model):
            covering.append(key)
            scopes.add(scope)
            claimed_spans[key] = True
    return covering


def _may_cover_another_call(span: Any, model: str) -> bool:
    """A framework's span can hold several calls. The official anthropic span merely stays current while it streams."""
    return scope_of(span) != _OFFICIAL_ANTHROPIC_SCOPE and are_same_model(model_of(span), model)


def _may_describe(span: Any, model: str) -> bool:
    return are_same_model(model_of(span), model) and not _UNPATCHED_LANGCHAIN_MODELS.match(span.name)

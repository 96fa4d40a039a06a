"""What each log or instrumentation gave a report, and what to switch on so that it gives more."""

from collections import Counter, defaultdict
from typing import NamedTuple

from ..model import reasons
from ..model.record import PATCHED
from ..model.result import Result

_FOR_MORE = "Records from cachemeter.instrument(), or a gateway's plain log, have the whole request."
_GIVE_PRICES = "Give its price, or an alias, with --models FILE."
_CAPTURE_CONTENT = "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY."
_OPT_IN = "Set OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental."
_ADD_THE_INPUT = "Give the batch's input file too, with a name like its result's."
_BY_REASON = {
    reasons.PROMPT_NOT_SEEN: "Switch on the instrumentation's capture of prompts.",
    reasons.PROMPT_CUT: "Switch off redaction, and raise the limits on the number and length of a span's attributes.",
    reasons.RESHAPED: _FOR_MORE,
    reasons.WRITE_LIFETIME_UNKNOWN: _FOR_MORE,
    reasons.SAMPLED: "Keep every trace, for a while or for one service.",
    reasons.UNKNOWN_MODEL: _GIVE_PRICES,
    reasons.MODEL_HIDDEN: _GIVE_PRICES,
    reasons.NO_TIER_RATE: _GIVE_PRICES,
    reasons.NO_REGION_RATE: _GIVE_PRICES,
    reasons.REGION_UNKNOWN: _GIVE_PRICES,
}
# By how a source's name starts. The first that fits is taken.
_BY_SOURCE = {
    reasons.PROMPT_NOT_SEEN: {
        "anthropic-batch": _ADD_THE_INPUT,
        "openai-batch": _ADD_THE_INPUT,
        "bedrock-log": "Switch on text data delivery in Bedrock's logging settings.",
        "litellm": "Use a logging callback, or set store_prompts_in_spend_logs.",
        "plain-log": "Write each call's request in its line.",
        "cachemeter": "Our spans hold no prompts: set CACHEMETER_RECORD=DIR, and report on that folder.",
        "com.anthropic.claude-platform": "Set the telemetry destination to full content in the Console.",
        "com.anthropic.": "Set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content.",
        "opentelemetry.instrumentation.genai.": _CAPTURE_CONTENT,
        "opentelemetry.instrumentation.openai_v2": f"{_OPT_IN} {_CAPTURE_CONTENT}",
        "opentelemetry.instrumentation.": "Set TRACELOOP_TRACE_CONTENT=true.",
        "openinference.": "Unset OPENINFERENCE_HIDE_INPUTS.",
        "ai": "Leave recordInputs on.",
        "gen_ai": "Leave recordInputs on.",
    },
    reasons.PROMPT_CUT: {
        "bedrock-log": "Download the bucket's data/ folders too, which hold the large bodies.",
        "litellm": "Use a callback that neither truncates nor redacts, or raise MAX_STRING_LENGTH_PROMPT_IN_DB.",
        "plain-log": "Write each request whole.",
        "com.anthropic.sdk": "Raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES.",
    },
    reasons.WRITE_LIFETIME_UNKNOWN: {"gen_ai": "Use new OpenTelemetry({ providerMetadata: true })."},
}
# These hold for most logs and seldom cost anything, so they are listed only for calls that they left undiagnosed.
_LISTED_ONLY_WHERE_THEY_TOLD = (reasons.MAY_BE_SAMPLED, reasons.COARSE_TIMES)


class Gap(NamedTuple):
    """Something that a source does not show."""

    reason: str
    """A code from `reasons`."""
    calls: int
    advice: str | None


class Source(NamedTuple):
    name: str
    """A log's format, or an instrumentation's scope."""
    calls: int
    calls_with_prompt: int
    """Only these can be diagnosed. The others are metered."""
    gaps: tuple[Gap, ...]


class SourceTally:
    """Of calls that cachemeter did not see for itself."""

    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()
        self._with_prompt: Counter[str] = Counter()
        self._gaps: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, result: Result) -> None:
        request, cost_reason = result.request, result.outcome.measured.cost_reason
        if request.source == PATCHED:
            return
        self._calls[request.source] += 1
        self._with_prompt[request.source] += request.shape is not None
        gaps = self._gaps[request.source]
        for reason in request.blind_spots:
            if reason not in _LISTED_ONLY_WHERE_THEY_TOLD or reason == result.undiagnosed:
                gaps[reason] += 1
        if request.no_shape_reason:
            gaps[request.no_shape_reason] += 1
        if cost_reason and cost_reason in _BY_REASON:
            gaps[cost_reason] += 1

    def sources(self) -> tuple[Source, ...]:
        return tuple(
            Source(name, calls, self._with_prompt[name], self._gaps_of(name))
            for name, calls in self._calls.most_common()
        )

    def _gaps_of(self, name: str) -> tuple[Gap, ...]:
        return tuple(Gap(reason, calls, _advice(name, reason)) for reason, calls in self._gaps[name].most_common())


def _advice(source: str, reason: str) -> str | None:
    own = _BY_SOURCE.get(reason, {})
    return next((own[start] for start in own if source.startswith(start)), _BY_REASON.get(reason))

"""The output side of records from before it was priced. They hold a count of output and the rate for text."""

import math
import re

from msgspec.structs import replace

from ..model import reasons
from ..model.measurement import Measurement
from ..model.target import Target
from . import schema

# Their output can be partly audio, images or video, at other rates, and the record does not say how much.
_MAKES_MEDIA = re.compile(r"audio|realtime|tts|sonic|image|banana|omni|genie|\blive\b")


def _left_out_reasoning(call: schema.Call, target: Target) -> bool:
    """These servers count reasoning apart from the output, and it was not read."""
    if target.provider == "perplexity":
        return "research" in target.model
    may_be_chat = call.prompt is None or call.prompt.wire == "chat"
    is_google = target.provider.startswith("gcp.") and call.prompt is not None
    return may_be_chat and (is_google or ("grok" in target.model and target.provider != "openrouter"))


def with_output_dollars(measured: Measurement, call: schema.Call, target: Target) -> Measurement:
    usage, rates = measured.usage, measured.rates
    if usage.output is None:
        return replace(measured, output_reason=reasons.CALL_FAILED if call.failed else reasons.NO_OUTPUT_COUNT)
    unknown = replace(measured, output_reason=reasons.OUTPUT_NOT_RECORDED)
    if _left_out_reasoning(call, target) or (call.failed and call.started):  # A broken stream's count is partial.
        return replace(unknown, usage=usage._replace(output=None))
    if rates is None or rates.output is None or _MAKES_MEDIA.search(target.model.lower()):
        return unknown
    # The rates are the last pass's. They are every pass's if they give the baseline.
    if call.several_passes and not math.isclose(measured.baseline or 0, (usage.input or 0) * rates.input):
        return unknown
    return replace(measured, output_usd=usage.output * rates.output, output_reason=None)

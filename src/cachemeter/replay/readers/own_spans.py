"""cachemeter's own call spans. They have the counts and the dollars, and never a prompt."""

import math
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ...model import reasons
from ...model.usage import Usage, count_usage
from ...otel import names
from .mention import Answer


def answer_of(attributes: Mapping[str, Any], conventional: Answer) -> Answer:
    reason = attributes.get(names.USAGE_REASON)
    return replace(
        conventional,
        usage=_usage(attributes) if names.TOKENS_INPUT in attributes else None,
        missing=reason if reason in reasons.SENTENCES else conventional.missing,
        not_counted=reason if reason in (reasons.REPLAYED, reasons.BACKGROUND) else None,
    )


def _usage(attributes: Mapping[str, Any]) -> Usage:
    """The span's dollars stand, since the application may have had prices of its own."""
    usage = count_usage(
        attributes[names.TOKENS_INPUT],
        attributes.get(names.TOKENS_READ),
        attributes.get(names.TOKENS_WRITE),
        inclusive=True,
        write_long=attributes.get(names.TOKENS_WRITE_LONG),
        output=attributes.get(names.TOKENS_OUTPUT),
    )
    spent = attributes.get(names.COST_SPENT)
    is_priced = isinstance(spent, int | float) and 0 <= spent < math.inf
    return usage._replace(input_charge=spent) if is_priced else usage

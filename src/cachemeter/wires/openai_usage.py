"""Usage on the OpenAI wires, in every compatible vendor's spelling. Input includes reads and writes."""

from typing import Any

from ..model.usage import MEDIA_OUTPUT, Usage, count_usage
from .base import mapping
from .charges import with_charge
from .prompt import Json

# Each spelling is looked for in the input details and at the top level.
_READ = ("cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens", "cache_read_input_tokens", "cache_n")
_WRITE = ("cache_write_tokens", "cache_creation_tokens", "created_cache_tokens", "cache_creation_input_tokens")


def _spelled(names: tuple[str, ...], details: Json, usage: Json) -> Any:
    """Gateways pad the spelling that they don't use with 0, so a count above zero wins."""
    found = None
    for holder in details, usage:
        for name in filter(holder.__contains__, names):
            value = holder[name]
            if value is not None:
                if value != 0:
                    return value
                found = value
    return found


def _output(usage: Json, input: Any, *, hides_thinking: bool) -> tuple[Any, dict[str, Any]]:
    """All the output, and its kinds. Most servers count reasoning inside the output, and some beside it."""
    output, total = usage.get("completion_tokens", usage.get("output_tokens")), usage.get("total_tokens")
    details = mapping(usage.get("completion_tokens_details") or usage.get("output_tokens_details"))
    kinds = {kind: details.get(f"{kind}_tokens") for kind in MEDIA_OUTPUT} if details else {}
    if type(output) is not int:
        return output, kinds
    if "citation_tokens" in usage:  # Perplexity bills these two, and leaves them out of every other count.
        apart = {kind: n for kind in ("reasoning", "citation") if type(n := usage.get(f"{kind}_tokens")) is int}
        return output + sum(apart.values()), kinds | apart
    beside = total - input - output if type(total) is int and type(input) is int else 0
    if beside > 0 and (hides_thinking or beside == (details.get("reasoning_tokens") or usage.get("reasoning_tokens"))):
        return output + beside, kinds
    return output, kinds


def read_usage(usage: Json, *, hides_thinking: bool = False) -> Usage:
    """`hides_thinking` is for a server whose thinking shows only in its total."""
    details = mapping(
        usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or usage.get("prompt_token_details")
    )
    input = usage.get("prompt_tokens")
    if input is None:
        input = usage.get("input_tokens")
    write = _spelled(_WRITE, details, usage)
    short = long = None
    if split := mapping(details.get("cache_write_tokens_details")):
        short, long = split.get("ttl_30m_tokens"), split.get("ttl_12h_tokens")
    elif split := mapping(usage.get("cache_creation") or details.get("cache_creation_token_details")):
        short, long = split.get("ephemeral_5m_input_tokens"), split.get("ephemeral_1h_input_tokens")
    output, output_kinds = _output(usage, input, hides_thinking=hides_thinking)
    counts = count_usage(
        input,
        _spelled(_READ, details, usage),
        write,
        inclusive=True,
        write_short=short,
        write_long=long,
        output=output,
        audio=details.get("audio_tokens"),
    )
    return with_charge(counts.with_output_kinds(output_kinds), usage)

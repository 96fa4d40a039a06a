"""The caches of Alibaba, MiniMax, Moonshot and Z.ai, by their own docs as of 2027-01-04."""

import re
from dataclasses import replace

from ..model.capability import Capability

# These choose a capability. In spans and metrics, such a provider goes by its host name.
HOSTS = (
    (r"(dashscope[\w-]*|maas)\.aliyuncs\.com", "alibaba"),
    (r"minimaxi?\.(io|com)", "minimax"),
    (r"z\.ai|bigmodel\.cn", "zai"),
)

_AUTOMATIC = Capability("automatic", bills_writes=False)
_BESIDE_A_FREE_CACHE = Capability("breakpoints", lookback=20, bills_writes=True, automatic_when_unmarked=True)
_ALIBABA = replace(
    _BESIDE_A_FREE_CACHE,
    fields=("system", "messages"),
    minimum_tokens=1024,
    marker_key="cache_control",
    readable_at_end=True,
)
_QWEN_WITH_MARKERS = r"qwen(\d[\d-]*-max|[\d-]*-(coder-|vl-)?(plus|flash))$"  # Most dated snapshots take none.
_RESOLD_WITH_MARKERS = r"deepseek-v3-2$|kimi-k(2-5|3(-1-pro)?)$"
_QWEN_WITH_WHOLE_MESSAGES = r"qwen(3-[5-9]|[4-9])"
_ALIBABA_WITH_LONG_LIFETIME = r"qwen[4-9]|kimi-k3"
_MINIMAX_WITH_MARKERS, _MINIMAX_MINIMUM = r"minimax-m2\b", 512
_MOONSHOT = Capability("automatic", minimum_tokens=256, rounding_tokens=256)  # The step is from users' measurements.


def capability_on(host: str | None, wire: str, name: str, *, asks_for_an_hour: bool) -> Capability | None:
    """`name` is the model's, in lower case and with a dash for each dot in its version."""
    if host == "alibaba" or (host == "openrouter" and re.match(f"qwen/{_QWEN_WITH_MARKERS}", name)):
        return _on_alibaba(wire, name, is_direct=host == "alibaba")
    if host == "minimax":
        takes_markers = wire == "anthropic" and re.search(_MINIMAX_WITH_MARKERS, name)
        return replace(_BESIDE_A_FREE_CACHE if takes_markers else _AUTOMATIC, minimum_tokens=_MINIMAX_MINIMUM)
    if host == "moonshotai":
        return replace(_MOONSHOT, lifetime_seconds=3600) if asks_for_an_hour else _MOONSHOT
    return _AUTOMATIC if host == "zai" else None


def _on_alibaba(wire: str, name: str, *, is_direct: bool) -> Capability:
    if wire == "responses" or not re.search(f"{_QWEN_WITH_MARKERS}|{_RESOLD_WITH_MARKERS}", name):
        return replace(_AUTOMATIC, minimum_tokens=_ALIBABA.minimum_tokens, readable_at_end=True)
    return replace(
        _ALIBABA,
        marks_whole_messages=bool(re.search(_QWEN_WITH_WHOLE_MESSAGES, name)),
        long_lifetime_seconds=3600 if is_direct and re.search(_ALIBABA_WITH_LONG_LIFETIME, name) else None,
    )

"""What each model's cache does and costs. Prices are multiples of the base input price."""

import re
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

T = TypeVar("T")

AUTOMATIC_STEP = 128
SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200, "24h": 86400}


@dataclass(frozen=True)
class ModelRules:
    style: Literal["markers", "breakpoints", "automatic", "none"]
    minimum: int = 1024
    read_price: float = 1.0
    write_price: float = 1.0
    long_write_price: float = 1.0
    lifetime: str = "5m"
    long_lifetime: str | None = None
    step: int = AUTOMATIC_STEP
    """An automatic cache reads a multiple of this many tokens."""
    unread_tail: int = 0
    """A request that adds fewer tokens than this to a cached prefix pays for this many of the prefix again."""
    stores_shared_prefix_late: bool = False
    """Only a whole request is stored at once. A part of it is stored when a second request has it too."""
    when_unmarked: "ModelRules | None" = None
    """A request with no marker meets this cache instead. It promises no hit."""
    stores_at_end: bool = False
    """What a request writes can be read only once its whole response has been sent."""
    whole_messages: bool = False
    """A marker stands for the end of its message."""


# In each table the first matching pattern wins.
_CLAUDE_MINIMUM = {
    r"opus-5|(sonnet|haiku)-5-[56]|fable|mythos": 512,
    r"opus-4-[56]|haiku-4-5": 4096,
    r"opus-4-7|3-5-haiku": 2048,
}
_CLAUDE_READ_PRICE = {r"fable-5-[12]|mythos-5-2": 0.025, r"(opus|sonnet)-5-[56]": 0.05}
_OLDER_GPT_READ_PRICE = {r"gpt-4o": 0.5, r"gpt-4\.1": 0.25}
_MINIMAX_FREE = ModelRules("automatic", 512, 0.1)


def claude_rules(model: str) -> ModelRules:
    minimum, read_price = _look_up(_CLAUDE_MINIMUM, model, 1024), _look_up(_CLAUDE_READ_PRICE, model, 0.1)
    return ModelRules("markers", minimum, read_price, 1.25, 2.0, "5m", "1h")


def cache_control_rules(model: str) -> ModelRules | None:
    """For the models that take ``cache_control`` on either wire. A name like ``qwen/...`` is OpenRouter's."""
    if "qwen" in model:
        free = None if "/" in model else ModelRules("automatic", 1024, 0.2, stores_at_end=True)
        version = _version("qwen", model.replace("qwen", "qwen-"))
        long = "1h" if version >= (4, 0) else None
        qwen = ModelRules("markers", 1024, 0.1, 1.25, 2.0, "5m", long, when_unmarked=free, stores_at_end=True)
        return replace(qwen, whole_messages=version >= (3, 5))
    if "minimax" in model.lower():
        marked = ModelRules("markers", 512, 0.1, 1.25, when_unmarked=_MINIMAX_FREE)
        return marked if "m2" in model.lower() else _MINIMAX_FREE
    return claude_rules(model) if "claude" in model else None


def keeps_thinking(model: str) -> bool:
    """Whether earlier turns' thinking stays in a Claude model's prompt by default."""
    first_version = _look_up({"opus": (4, 5), "sonnet": (4, 6), "haiku": (5, 5)}, model, (0, 0))
    return claude_version(model) >= first_version


def openai_rules(model: str) -> ModelRules:
    """For any model behind OpenAI's wire formats."""
    if "deepseek" in model:
        return ModelRules("automatic", 64, 0.02, lifetime="12h", step=64, stores_shared_prefix_late=True)
    if "kimi" in model:
        return ModelRules("automatic", 256, 0.1, step=256)
    if "minimax" in model.lower():  # It takes markers only on Anthropic's wire.
        return _MINIMAX_FREE
    if rules := cache_control_rules(model):
        return rules
    version = _version("gpt", model)
    if version >= (5, 6):
        long = None if re.search(r"openai[./]", model) else "12h"  # Bedrock and OpenRouter name a model so.
        return ModelRules("breakpoints", 1024, 0.05 if version >= (6, 1) else 0.1, 1.25, 2.5, "30m", long)
    # Extended retention is the default where it exists. It is called 24h, and typically lasts half an hour.
    lifetime = "30m" if version >= (4, 1) else "5m"
    step = 2048 if version == (5, 5) else AUTOMATIC_STEP
    return ModelRules("automatic", 1024, _look_up(_OLDER_GPT_READ_PRICE, model, 0.1), lifetime=lifetime, step=step)


def bedrock_rules(model: str) -> ModelRules:
    if "nova" in model:
        return ModelRules("markers", 1024, 0.25)
    if "claude" not in model or re.search(r"claude-(v2|instant|3-(haiku|sonnet|opus))", model):
        return ModelRules("none")
    rules = claude_rules(model)
    return rules if claude_version(model) >= (4, 5) else replace(rules, long_lifetime=None)


def gemini_rules(model: str) -> ModelRules:
    version = _version("gemini", model)
    if version >= (4, 0):
        return ModelRules("automatic", 4096, 0.05, unread_tail=2050)
    return ModelRules("automatic", 4096, 0.1, step=2048) if version >= (3, 0) else ModelRules("automatic", 2048, 0.1)


def claude_version(model: str) -> tuple[int, int]:
    match = re.search(r"claude-(?:[a-z]+-)?(\d)(?:-(\d)(?!\d))?", model)
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def _version(family: str, model: str) -> tuple[int, int]:
    match = re.search(rf"{family}-(\d+)(?:\.(\d+))?", model)
    return (int(match[1]), int(match[2] or 0)) if match else (0, 0)


def _look_up(table: dict[str, T], model: str, default: T) -> T:
    return next((value for pattern, value in table.items() if re.search(pattern, model)), default)

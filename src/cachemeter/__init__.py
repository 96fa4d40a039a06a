"""Meter an application's LLM prompt cache with OpenTelemetry, explain its misses, and place its markers."""

from .capabilities import Capability
from .claim import Claim, Known, NotApplicable, Unknown, is_known
from .metering.pricing import Price
from .metering.recorder import CacheRecorder
from .metering.report import Report
from .planning.injections import Injection, fact, instruction, memory, skill, steering
from .planning.policies import PolicyContext, until
from .planning.strategies import Strategy, StrategyContext
from .prompt import Marker
from .runtime import instrument, uninstrument
from .turns import Turn
from .usage import Usage

turn = Turn

__all__ = [
    "CacheRecorder",
    "Capability",
    "Claim",
    "Injection",
    "Known",
    "Marker",
    "NotApplicable",
    "PolicyContext",
    "Price",
    "Report",
    "Strategy",
    "StrategyContext",
    "Turn",
    "Unknown",
    "Usage",
    "fact",
    "instruction",
    "instrument",
    "is_known",
    "memory",
    "skill",
    "steering",
    "turn",
    "uninstrument",
    "until",
]

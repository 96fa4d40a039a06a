"""The public names. The `cachemeter` package hands them out."""

from .catalog.pricing import Price
from .live.declared.injections import Injection, fact, instruction, memory, skill, steering
from .live.declared.policies import PolicyContext, until
from .live.recorder import CacheRecorder
from .live.runtime import instrument, uninstrument
from .live.strategy import Strategy, StrategyContext
from .live.turns import Turn
from .model.capability import Capability
from .model.claim import Claim, Known, NotApplicable, Unknown, is_known
from .model.markers import Marker
from .model.usage import Usage
from .replay.comparing import compare, write_baseline
from .replay.errors import RecordError
from .replay.reporting import read_report
from .report.report import Report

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
    "RecordError",
    "Report",
    "Strategy",
    "StrategyContext",
    "Turn",
    "Unknown",
    "Usage",
    "compare",
    "fact",
    "instruction",
    "instrument",
    "is_known",
    "memory",
    "read_report",
    "skill",
    "steering",
    "turn",
    "uninstrument",
    "until",
    "write_baseline",
]

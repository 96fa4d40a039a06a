"""A stand-in for LLM providers that models their prompt caches from the published rules.

It shares no code with the rest of cachemeter, so that it can judge it.
"""

from .ledger import LedgerRow
from .prompt import Marker
from .provider import PendingReply, SimulatedProvider
from .reply import Reply
from .server import serve

__all__ = ["LedgerRow", "Marker", "PendingReply", "Reply", "SimulatedProvider", "serve"]

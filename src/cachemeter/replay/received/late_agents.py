"""The site of a call whose agent's span has not come yet. A span is sent when it ends, which can be minutes later."""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import replace

from ...bounded import BoundedDict
from ...engine.edits import is_almost_the_same
from ...model.pieces import PACKED
from ..readers.mention import Mention

_MOST_KEYS = 4_000  # two for each site that a report can have


class _Head(NamedTuple):
    keys: tuple[Hashable, Hashable]
    """The service and the tools, with each end of the system prompt, since a clock can stand at either."""
    pieces: bytes


class LateAgents:
    """An agent is known again by its service, its tools and almost the whole of its system prompt."""

    def __init__(self) -> None:
        self._seen: BoundedDict[Hashable, tuple[str | None, bytes]] = BoundedDict(_MOST_KEYS)
        """The site, or `None` where several have had that key, and the pieces of its latest system prompt."""

    def named(self, mentions: list[Mention]) -> list[Mention]:
        """They are of one call. One that is inside no other span has no agent to wait for."""
        heads = list(filter(None, map(_head_of, mentions)))
        if site := next((each.origin.site for each in mentions if each.origin.site), None):
            for head in heads:
                self._learn(head, site)
        elif all(each.parent for each in mentions) and (site := next(filter(None, map(self._site_of, heads)), None)):
            return [replace(each, origin=replace(each.origin, site=site)) for each in mentions]
        return mentions

    def _learn(self, head: _Head, site: str) -> None:
        for key in head.keys:
            earlier, _ = self._seen.pop(key, (site, b""))
            self._seen[key] = site if earlier == site else None, head.pieces

    def _site_of(self, head: _Head) -> str | None:
        seen = {self._seen[key] for key in head.keys if key in self._seen}
        sites = {site for site, pieces in seen if site and is_almost_the_same(pieces, head.pieces)}
        return sites.pop() if len(sites) == 1 else None


def _head_of(mention: Mention) -> _Head | None:
    shape = mention.prompt.shape
    if shape is None or not shape.layout.system_end:
        return None
    tools_end, system_end = shape.layout.tools_end, shape.layout.system_end
    owner = mention.origin.service, hash(tuple(sorted(shape.blocks.fingerprints[:tools_end])))
    pieces = b"".join(shape.blocks.pieces[tools_end:system_end])
    return _Head(((owner, pieces[: PACKED.size]), (owner, pieces[-PACKED.size :])), pieces)

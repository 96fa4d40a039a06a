"""From a request to what the journal keeps of it, which is no text, and fingerprints only under the key."""

from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ..replay import schema
from ..replay.chain import Chain
from ..replay.keys import Key
from ..replay.readers import otlp, own_records
from ..replay.readers.bodies import Shaper
from ..replay.readers.mention import DAMAGE, Link, Mention
from ..replay.readers.spans import read_span
from ..replay.received import stored
from ..wires.prompt import Json
from ..wires.shaping import changed_tools


class Contents(NamedTuple):
    records: list[msgspec.Raw]
    spans: list[msgspec.Raw]
    rejected: int


class Batcher:
    def __init__(self, key: Key) -> None:
        self._key, self._shaper = key, Shaper()
        self.start_file()

    def start_file(self) -> None:
        self._chain, self._prompts = Chain(), 0

    def read(self, request: Json) -> Contents:
        """Raises one of `DAMAGE` if it is not in OTLP's shape. Damage to one span or record costs no other."""
        bodies, encoded = list(otlp.records_in(request)), list(otlp.spans_in(request))
        records, spans, rejected = [], [], 0
        for body in bodies:
            try:
                records.append(msgspec.Raw(own_records.read_line(body).text))
            except DAMAGE:
                rejected += 1
        for each in encoded:
            try:
                spans += self._span(each)
            except DAMAGE:
                rejected += 1
        return Contents(records, spans, rejected)

    def _span(self, encoded: Any) -> list[msgspec.Raw]:
        item = read_span(otlp.span_of(*encoded), self._shaper)
        if item is None:
            return []
        span = stored.store_link(item) if isinstance(item, Link) else stored.store_mention(item, 0, None)
        text = msgspec.json.encode(span)  # It may fail, so it comes before later prompts can rest on this one.
        if isinstance(item, Mention) and span.call and (prompt := self._prompt(item)):
            call = msgspec.structs.replace(span.call, number=self._prompts, prompt=prompt)
            text = msgspec.json.encode(msgspec.structs.replace(span, call=call))
        return [msgspec.Raw(text)]

    def _prompt(self, mention: Mention) -> schema.Prompt | None:
        """As in a worker's record, only a tool that has changed is named."""
        if (shape := mention.prompt.shape) is None:
            return None
        site = f"{mention.origin.service} {mention.origin.site} {shape.wire}"
        earlier = self._chain.lineage.of_site(0, site)
        changed = set(changed_tools(shape, earlier)) if earlier else set()
        shape = replace(shape, tool_names=tuple(each for each in shape.tool_names if each[0] in changed))
        self._prompts += 1
        return self._chain.store(self._prompts, shape, site, self._key)

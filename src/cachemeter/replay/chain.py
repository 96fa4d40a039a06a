"""One stream's prompts, each stored as a difference from an earlier one that its reader still has."""

from ..bounded import BoundedDict
from ..model.lineage import MOST_PROMPTS, Lineage
from ..model.record import Record, UnmeteredRequest
from ..model.shape import Shape
from . import codec, prompts, schema
from .keys import Key

# A record that is lost takes the prompts of its descendants with it. After this many generations, or as many as the
# prompt has blocks, one is stored in full, which adds a bounded amount to the mean size of a line.
FULL_AFTER_GENERATIONS = 64


class Chain:
    def __init__(self) -> None:
        self.lineage = Lineage()
        self._generations: BoundedDict[int, int] = BoundedDict(MOST_PROMPTS)

    def store(self, number: int, shape: Shape, site: str, key: Key) -> schema.Prompt:
        """Later prompts may rest on it, so start another chain if it does not reach the reader."""
        parent = self.lineage.find_parent(shape.wire, shape.blocks.fingerprints, shape.layout, site)
        if parent and self._generations.get(parent[0], 0) >= max(FULL_AFTER_GENERATIONS, shape.layout.length):
            parent = None
        stored = prompts.store(shape, parent, key)
        self.lineage.keep_findable(number, shape, site)
        self._generations[number] = self._generations.get(parent[0], 0) + 1 if parent else 0
        return stored

    def line(self, record: Record | UnmeteredRequest, number: int, oldest_in_flight: int | None, key: Key) -> bytes:
        request = record.request if isinstance(record, Record) else None
        prompt = self.store(number, request.shape, request.site, key) if request and request.shape else None
        return codec.encode(record, number, oldest_in_flight, prompt, key)

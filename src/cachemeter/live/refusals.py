"""How a call that the model refused was marked. The retry that redeems its fallback credit needs the same body."""

from collections.abc import Sequence

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from ..bounded import BoundedDict
from ..model.markers import Marker
from ..wires.prompt import Prompt, encode
from .lock import STATE

_MOST_REFUSALS = 1000  # A credit lasts five minutes, so this allows for three refusals a second.


class Edits(Struct, frozen=True):
    """What we did to a request, without its text."""

    fingerprints: Sequence[int]
    """Of the prompt as the caller wrote it."""
    split: tuple[int, int] | None
    markers: Sequence[Marker]


class Refusals:
    def __init__(self) -> None:
        self._by_token: BoundedDict[int, Edits] = BoundedDict(_MOST_REFUSALS)

    @STATE.holding
    def note(self, token: str, edits: Edits) -> None:
        self._by_token[xxh3_64_intdigest(encode(token))] = edits

    def edits_for(self, retry: Prompt) -> Edits | None:
        """A retry may add the model's partial answer to the refused prompt."""
        edits = self._by_token.get(xxh3_64_intdigest(encode(retry.credit_token)))
        return edits if edits and retry.fingerprints[: len(edits.fingerprints)] == edits.fingerprints else None

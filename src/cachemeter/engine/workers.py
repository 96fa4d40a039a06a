"""The evidence that a site's conversations are also served by workers whose calls the engine does not see."""

from ..bounded import BoundedDict
from ..model.usage import Usage
from . import tuning
from .cache import Visit
from .ruler import Ruler


class OtherWorkers:
    def __init__(self) -> None:
        self._evidence: BoundedDict[str, int] = BoundedDict(tuning.MOST_SITES)

    def serve(self, site: str) -> bool:
        return bool(self._evidence.get(site))

    def weigh(self, visit: Visit, usage: Usage, ruler: Ruler) -> None:
        """A call read what another worker wrote if it has turns that we never saw, and read beyond ours."""
        prompt, live = visit.prompt, visit.lookup.live
        if not prompt.new_turns or prompt.extends_closest or not visit.marked:
            return
        seen = ruler.tokens(max(prompt.known, prompt.shape.layout.system_end))
        tokens_seen = max(seen, (live and live.entry.tokens) or 0)
        read_further = (usage.read or 0) > tokens_seen * tuning.OTHER_WORKER_MARGIN + tuning.COUNT_ERROR_TOKENS
        evidence = self._evidence.get(prompt.site, 0) + (tuning.OTHER_WORKER_WEIGHT if read_further else -1)
        self._evidence[prompt.site] = min(max(evidence, 0), tuning.MOST_OTHER_WORKER_EVIDENCE)

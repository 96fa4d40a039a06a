"""What a fleet's recorded calls teach a worker that is just starting, about where markers pay.

Each recorded call is planned again as its own worker saw it, and credited with returns on any worker. So a process
that makes one call learns how often prompts came back that looked to their processes as its own does.
"""

import heapq
import os
from contextlib import suppress
from pathlib import Path

from ..bounded import BoundedDict
from ..engine.core import Engine, Flight
from ..engine.placement.payoff import Multipliers
from ..engine.placement.planner import Wishes
from ..engine.placement.reuse import Reuse
from ..model.blocks import HELD
from ..model.record import Record
from .files import Omissions, Stretch
from .folder import OUR_NAME
from .merge import merged_events
from .reader import SENT

# Together these keep a start near a tenth of a second, whatever the folder holds.
MOST_FILES, MOST_BYTES, MOST_CALLS_OF_A_WORKER = 100, 512 * 1024, 300
# Fewer say little. Workers that start together then all start alike, whichever gets its first call last.
FEWEST_CALLS = 12
_MOST_WORKERS_KNOWN = 10_000  # One that is forgotten only seems new.


class Tutor:
    """It is told of a fleet's calls in order of time.

    Lessons are for workers that start, so it stops listening while none does.
    """

    def __init__(self) -> None:
        self._reuse, self._calls = Reuse(), 0
        self._engines: BoundedDict[str, Engine] = BoundedDict(MOST_FILES)
        self._calls_by_worker: BoundedDict[str, int] = BoundedDict(_MOST_WORKERS_KNOWN)
        self._calls_since_a_start = 0
        self._flights: dict[int, tuple[Engine, Flight]] = {}

    def sent(self, record: Record) -> None:
        request, now, worker = record.request, record.sent.time, record.request.worker.name
        is_learned = request.declared is None or request.declared.markers is None
        if request.shape is None or not is_learned or record.outcome.failed or record.outcome.not_counted:
            return
        its_calls = self._calls_by_worker[worker] = self._calls_by_worker.get(worker, 0) + 1
        self._calls_since_a_start = 1 if its_calls == 1 else self._calls_since_a_start + 1
        if self._calls_since_a_start > MOST_CALLS_OF_A_WORKER:
            self._engines.clear()
        elif its_calls <= MOST_CALLS_OF_A_WORKER:
            if worker not in self._engines:
                self._engines[worker] = Engine(reuse=self._reuse)
            engine = self._engines[worker]
            self._calls += 1
            limit = request.declared.limit if request.declared else request.shape.layout.length
            is_held = HELD in request.shape.blocks.kinds  # A live call does not plan such a prompt either.
            plan = None if is_held else engine.plan(request, now, Wishes("observe", Multipliers(), limit))
            self._flights[id(record)] = engine, engine.sent(request, now, plan)

    def answered(self, record: Record) -> None:
        if planned := self._flights.pop(id(record), None):
            engine, flight = planned
            engine.started(flight)

    def teach(self, engine: Engine) -> None:
        if self._calls >= FEWEST_CALLS:
            engine.reuse.learn_from(self._reuse)


def tutor_from(folder: Path, service: str | None) -> Tutor:
    """From the first calls in the newest files, since a file can be read only from its start."""
    tutor = Tutor()
    for _, _, kind, record in merged_events(_newest(folder), Omissions(), set(), lambda _: None):
        if isinstance(record, Record) and record.request.worker.service == service:
            (tutor.sent if kind == SENT else tutor.answered)(record)
    return tutor


def _newest(folder: Path) -> dict[str, list[Stretch]]:
    """A file's name opens with the time at which it was started."""
    stretches, room = {}, MOST_BYTES
    with suppress(OSError):  # The folder may be gone, or another worker may be pruning it.
        for name in heapq.nlargest(MOST_FILES, filter(OUR_NAME.fullmatch, os.listdir(folder))):
            if size := min((folder / name).stat().st_size, room):
                stretches[name] = [Stretch(0, folder / name, 1, 0, size)]
                room -= size
    return stretches

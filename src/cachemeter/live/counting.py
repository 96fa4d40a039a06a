"""A call's end, handed to everything that counts calls: reports, turns and metrics."""

from collections.abc import Iterable

from ..model.result import Result
from ..otel.metrics import Counters
from ..report.tally import Ledger, line_of
from .lock import STATE
from .turns import Turn, count_input, ledgers_of


@STATE.holding
def count(result: Result, ledgers: Iterable[Ledger], turns: tuple[Turn, ...], counters: Counters | None) -> None:
    if counters:
        for labels, tokens in result.unread_writes:
            counters.add_unread(labels, tokens)
    if result.outcome.not_counted:
        count_unmetered(result.outcome.not_counted, ledgers, turns)
        return
    line = line_of(result)
    if counters:
        counters.tally.add(line)
    for ledger in *ledgers, *ledgers_of(turns):
        ledger.add(line, result)
    count_input(turns, line.amounts.input)


@STATE.holding
def count_unmetered(reason: str, ledgers: Iterable[Ledger], turns: tuple[Turn, ...]) -> None:
    for ledger in *ledgers, *ledgers_of(turns):
        ledger.note_not_counted(reason)

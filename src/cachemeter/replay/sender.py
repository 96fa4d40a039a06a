"""One process's records, as the bodies of log events."""

from collections.abc import Callable

from ..guard import report_fault
from ..model.record import Record, UnmeteredRequest
from .chain import Chain
from .keys import Key

# No record rests on one from before the latest multiple of this, so one that is lost on its way spoils fewer than so
# many. Each open conversation is then sent whole once more. A server relies on it, so a new value must divide it.
CHAIN_RECORDS = 500


def start_of_chain(number: int) -> int:
    return number - (number - 1) % CHAIN_RECORDS


class RecordSender:
    """The caller holds the state lock. No method raises for a fault of ours."""

    def __init__(self, key: Key, send: Callable[[str], None]) -> None:
        self._key, self._send = key, send
        self.forget_parents()

    def forget_parents(self) -> None:
        self._chain = Chain()

    def write(self, record: Record | UnmeteredRequest, number: int, oldest_in_flight: int | None) -> None:
        try:
            if number == start_of_chain(number):  # A forked worker starts at 1 too.
                self.forget_parents()
            self._send(self._chain.line(record, number, oldest_in_flight, self._key)[:-1].decode())
        except Exception as error:
            self.forget_parents()
            report_fault("sending a record", error)

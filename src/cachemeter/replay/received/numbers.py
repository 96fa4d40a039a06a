"""Which of a worker's records have come. They are numbered from 1."""

from bisect import bisect_right

_MOST_GAPS = 1_000  # Each is a lost batch or more. A record from a gap that is forgotten is taken for a repeat.


class Numbers:
    __slots__ = ("_gaps", "_settled", "highest")

    def __init__(self) -> None:
        self.highest = self._settled = 0
        self._gaps: list[tuple[int, int]] = []

    def has(self, number: int) -> bool:
        return number <= self.highest and self._gap_with(number) is None

    def add(self, number: int) -> None:
        if number > self.highest:
            if number > self.highest + 1:
                self._gaps.append((self.highest + 1, number))
            self.highest = number
        elif (index := self._gap_with(number)) is not None:
            start, stop = self._gaps[index]
            self._gaps[index : index + 1] = [gap for gap in ((start, number), (number + 1, stop)) if gap[0] < gap[1]]

    def first_missing_after(self, number: int) -> int:
        index = bisect_right(self._gaps, number + 1, key=lambda gap: gap[1])
        return max(self._gaps[index][0] if index < len(self._gaps) else self.highest + 1, number + 1)

    def is_given_up(self, number: int) -> bool:
        return number <= self._settled and not self.has(number)

    def give_up_before(self, number: int) -> int:
        """How many records are missing that were not known to be."""
        missing = sum(max(min(stop, number) - max(start, self._settled), 0) for start, stop in self._gaps)
        self._settled = max(self._settled, number)
        del self._gaps[:-_MOST_GAPS]
        return missing

    def _gap_with(self, number: int) -> int | None:
        index = bisect_right(self._gaps, number, key=lambda gap: gap[0]) - 1
        return index if index >= 0 and number < self._gaps[index][1] else None

"""Mentions in a temporary database, so that logs of any size and order can be gone through by time."""

import pickle
import re
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath

from .batches import Answered, Asked, with_request
from .mention import Link, Mention
from .own_records import StoredLine

_TABLES = """
    PRAGMA journal_mode = OFF;
    PRAGMA page_size = 16384;
    CREATE TABLE items (identity UNIQUE, start, read, input, key, name, file, item);
    CREATE TABLE requests (name, file, item);
    CREATE TABLE lines (worker, number, text, UNIQUE (worker, number));
"""
_INDEXES = """
    CREATE INDEX IF NOT EXISTS in_order ON items (start, read, input, key);
    CREATE INDEX IF NOT EXISTS by_name ON requests (name, file);
"""
_ROLE_IN_A_BATCH = re.compile(r"(?<![a-z])((in|out)(put)?|re(quest|sult|sponse)|error|jsonl?|gz)s?(?![a-z])|[^a-z0-9]")


class Shelf:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # Its file is private, has no name, and is made only if memory fills.
        self._database.executescript(_TABLES)

    def close(self) -> None:
        self._database.close()

    def put(self, found: Mention | Link | Asked | Answered, file: str = "") -> None:
        if isinstance(found, Asked):
            self._database.execute(
                "INSERT INTO requests VALUES (?, ?, ?)", (_safe(found.name), _safe(file), pickle.dumps(found))
            )
            return
        name, item = (_safe(found.name), found.mention) if isinstance(found, Answered) else (None, found)
        usage = item.answer.usage if isinstance(item, Mention) else None
        # Copies of a span have one start, so they come out side by side. Those of a batch's result may not.
        row = item.key if name else None, item.start, usage and usage.read, usage and usage.input, _safe(item.key)
        self._database.execute(
            "INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*row, name, name and _safe(file), pickle.dumps(item)),
        )

    def put_line(self, line: StoredLine) -> None:
        self._database.execute("INSERT OR IGNORE INTO lines VALUES (?, ?, ?)", line)

    def lines(self) -> Iterator[StoredLine]:
        return map(StoredLine._make, self._database.execute("SELECT * FROM lines ORDER BY worker, number"))

    def in_order(self) -> Iterator[Mention | Link]:
        """Of calls with one time, those that read less came first, as far as anything shows."""
        self._database.executescript(_INDEXES)
        for name, file, data in self._database.execute(
            "SELECT name, file, item FROM items ORDER BY start, read, input, key"
        ):
            item = pickle.loads(data)
            yield with_request(item, asked) if name and (asked := self._request(name, file)) else item

    def _request(self, name: str, result_file: str) -> Asked | None:
        """Batches often use the same ids. A wrong request would give false causes, so in doubt there is none."""
        found = self._database.execute("SELECT file, rowid FROM requests WHERE name = ?", (name,)).fetchall()
        best = max((_kinship(file, result_file) for file, _ in found), default=None)
        rows = (row for file, row in found if _kinship(file, result_file) == best)
        stored = (
            self._database.execute("SELECT item FROM requests WHERE rowid = ?", (row,)).fetchone() for row in rows
        )
        requests: Iterator[Asked] = (pickle.loads(data) for (data,) in stored)
        first = next(requests, None)
        return first if all(each == first for each in requests) else None


@lru_cache(maxsize=4096)
def _kinship(input_file: str, result_file: str) -> tuple[bool, bool]:
    """Whether their names differ only in words such as `input` and `results`, and whether they share a folder."""
    one, other = PurePath(input_file), PurePath(result_file)
    stems = {_ROLE_IN_A_BATCH.sub("", path.name.lower()) for path in (one, other)}
    return len(stems) == 1, one.parent == other.parent


def _safe(text: str) -> str:
    """SQLite refuses half a surrogate pair."""
    return text if text.isascii() else ascii(text)

"""The report's page as it last stood, for a server that has restarted and is still going through its folder."""

import time
from contextlib import suppress
from pathlib import Path

from ..replay.folder import PAGE_FILE, replace_privately
from ..report import page
from ..report.report import Report


def save(folder: Path, report: Report) -> None:
    when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime())
    note = f"As of {when}. The server has restarted, and is still reading its folder. It is taking new calls meanwhile."
    with suppress(OSError):  # The journal says so when the folder cannot be written.
        replace_privately(folder / PAGE_FILE, page.render(report, note).encode(errors="replace"))


def load(folder: Path) -> str | None:
    with suppress(OSError, ValueError):
        return (folder / PAGE_FILE).read_text(encoding="utf-8")
    return None

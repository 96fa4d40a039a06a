"""A record folder's size: files rotate, and the oldest are deleted."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from ..guard import say_once
from .keys import append_privately

LIMIT_VARIABLE = "CACHEMETER_RECORD_MB"
DEFAULT_LIMIT_MB = 2048  # about a million calls of an agent
# The folder is pruned to three quarters whenever a worker starts a file, so 128 workers can each fill one within it.
FILES_PER_FOLDER = 512
SHARE_KEPT = 0.75
OUR_NAME = re.compile(r"\d{8}T\d{6}-[0-9a-f]{12}-\d+\.jsonl")
EXPORTED_FILE, PAGE_FILE = "exported", "last-page"
"""A server keeps there how far its metrics have come, and its report's page."""
NEW = ".new"


def file_name(writer: str, number: int) -> str:
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{writer}-{number}.jsonl"


def replace_privately(path: Path, data: bytes) -> None:
    """A crash leaves the old contents or the new."""
    new = path.with_suffix(NEW)
    new.unlink(missing_ok=True)
    append_privately(new, data, create=True)
    new.replace(path)


def limit_in_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE, "").strip()
    if text and not (text.isdecimal() and int(text)):
        say_once(f"{LIMIT_VARIABLE}={text!r} is not a whole number of megabytes, so {DEFAULT_LIMIT_MB} is used")
        text = ""
    return int(text or DEFAULT_LIMIT_MB) * 1024 * 1024


def prune(folder: Path, limit: int) -> None:
    """Only files that are named as ours count. Other workers may be deleting them too."""
    files = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if OUR_NAME.fullmatch(entry.name):
                with suppress(OSError):
                    files.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    size_kept = 0
    for _, size, path in sorted(files, reverse=True):
        size_kept += size
        if size_kept > limit * SHARE_KEPT:
            with suppress(OSError):
                os.remove(path)

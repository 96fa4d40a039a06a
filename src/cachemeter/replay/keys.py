"""The secret key under which fingerprints leave a process. Without one, a short line could be guessed from its hash."""

import os
from hashlib import blake2b
from pathlib import Path

KEY_VARIABLE = "CACHEMETER_KEY"
KEY_FILE = "key"
_SECRET_LENGTH = 64  # hex digits
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)  # Only Windows has the last.


class Key:
    def __init__(self, secret: bytes) -> None:
        self._keyed = blake2b(key=blake2b(secret).digest(), digest_size=8)
        self.name = self.hide(b"name")[:4].hex()
        """Tells keys apart, and says nothing of them."""

    def hide(self, data: bytes) -> bytes:
        digest = self._keyed.copy()
        digest.update(data)
        return digest.digest()

    def hide_number(self, fingerprint: int) -> int:
        return int.from_bytes(self.hide(fingerprint.to_bytes(8, "little")), "little")


def append_privately(path: Path, data: bytes, *, create: bool) -> None:
    """The file is not kept open: a server that detaches closes every descriptor, and its number is then reused."""
    file = os.open(path, _APPEND | os.O_CREAT if create else _APPEND, 0o600)
    try:
        if os.write(file, data) != len(data):
            raise OSError("the disk took only part of a write")
    finally:
        os.close(file)


def fleet_key() -> Key | None:
    secret = os.environ.get(KEY_VARIABLE, "").strip()
    return Key(os.fsencode(secret)) if secret else None


def key_for(folder: Path) -> Key:
    """The fleet's key if there is one, else the folder's own, which the first process to need it makes."""
    if key := fleet_key():
        return key
    path = folder / KEY_FILE
    # Processes that start together may each append a secret. They all use the first.
    if not path.exists() or path.stat().st_size < _SECRET_LENGTH:
        append_privately(path, os.urandom(_SECRET_LENGTH // 2).hex().encode(), create=True)
    return Key(path.read_bytes()[:_SECRET_LENGTH])

"""Which command wrote a file, so that no other command replaces it.

A CSV table or a .hex image has no room for a mark, and a mark would outlast a user's edits. So a command leaves a
receipt in the user's cache: an empty file, named by a digest of the command and the bytes that it wrote.
"""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_dir


def cache_folder() -> Path:
    return Path(os.environ.get("DMCTRL_CACHE") or user_cache_dir("dmctrl", appauthor=False))


class Writer(NamedTuple):
    """A command, as the author of one kind of output."""

    command: str
    recognises: Callable[[Path], bool] | None = None  # for a format that says what it is, and so needs no receipt

    def wrote(self, path: Path) -> bool:
        if self.recognises:
            return self.recognises(path)
        with suppress(OSError), path.open("rb") as stream:
            return self._receipt(stream).exists()
        return False

    def sign(self, stream: BufferedIOBase) -> None:
        if self.recognises:
            return
        with suppress(OSError):  # without a receipt the file is only never replaced
            receipt = self._receipt(stream)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()

    def _receipt(self, stream: BufferedIOBase) -> Path:
        stream.seek(0)
        digest = hashlib.file_digest(stream, lambda: hashlib.sha256(f"{self.command}\n".encode()))
        return cache_folder() / "receipts" / digest.hexdigest()[:32]

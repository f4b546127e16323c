"""What the emulated board needs compiled, kept from one run to the next."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from dmctrl.core.errors import InputError
from dmctrl.core.files import write_whole
from dmctrl.core.receipts import cache_folder


def built(build: Callable[[Path], bytes], sources: Iterable[Path], tool: str, settings: object) -> bytes:
    """What `build` makes in a scratch folder. It runs again only if a source, the tool or `settings` has changed."""
    program = shutil.which(tool)
    digest = hashlib.sha256(repr((settings, program and Path(program).stat().st_mtime_ns)).encode())
    for source in sorted(sources):
        digest.update(source.read_bytes())
    kept = cache_folder() / f"{digest.hexdigest()[:32]}.bin"
    with suppress(OSError):
        return kept.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        contents = build(Path(folder))
    with suppress(OSError, InputError):  # a cache that cannot be written costs only time
        kept.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(kept) as stream:
            stream.write(contents)
    return contents

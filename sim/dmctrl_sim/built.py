"""What the emulators need built, kept in the cache."""

import functools
import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from dmctrl.core.files import cache_folder, write_cache
from dmctrl.core.native import warning_flags
from dmctrl_bridge.images import flash_bytes, shipped_image, source_digest
from dmctrl_bridge.targets import TARGETS
from dmctrl_bridge.toolchain import compile_image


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
    write_cache(kept, contents)
    return contents


@functools.cache
def flash_of(board: str, baud: int) -> bytes:
    """What `dmctrl firmware build` gives for that board, as the chip's flash holds it."""
    target = TARGETS[board]
    settings = source_digest(target, baud), warning_flags()
    return flash_bytes(
        shipped_image(target, baud)
        or built(
            lambda folder: compile_image(target, baud, folder).read_bytes(), [], f"{target.tool_prefix}gcc", settings
        )
    )

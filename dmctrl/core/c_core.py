"""The control core of firmware/control, compiled for this computer."""

import math
from functools import cache
from typing import Any

import numpy as np

from dmctrl.core import native
from dmctrl.core.files import shipped

SOURCES = shipped("firmware_bridge/firmware") / "control"
_CACHE_LINE = 64  # bytes
_CODEC = "dm_frame.c", "dm_frame.h", "dm_protocol.h"
_HEADERS = "dm_qp.h", "dm_control.h", "dm_likelihood.h", "dm_estimator.h", "dm_tick.h", "dm_responder.h"
_C_TYPES = {
    "d": "double",
    "f": "float",
    "D": "double",
    "F": "float",
    "i": "int",
    "b": "signed char",
    "B": "uint8_t",
    "H": "unsigned short",
}


def frame_codec() -> dict[str, str]:
    """The firmware's, by file name."""
    return {name: (SOURCES.parent / "core" / name).read_text("ascii") for name in _CODEC}


@cache
def _texts() -> tuple[dict[str, str], str]:
    paths = sorted([*SOURCES.glob("*.[ch]"), *SOURCES.glob("host/*.[ch]")])
    files = {path.name: path.read_text("ascii") for path in paths} | frame_codec()
    return files, "\n".join(["typedef double dm_real;", *(files[name] for name in _HEADERS)])


def library() -> native.Library | None:
    return native.load("core", *_texts())


class Memory:
    """It makes C's structures, and keeps alive all that they point to."""

    def __init__(self, core: native.Library) -> None:
        self._ffi, self._kept = core.ffi, list[Any]()

    def pointer(self, value: Any) -> Any:
        """An array is shared, and not copied. A mapping stands for a structure within another."""
        if isinstance(value, np.ndarray):
            self._kept.append(pointer := self._ffi.from_buffer(f"{_C_TYPES[value.dtype.char]}[]", value))
            return pointer
        if isinstance(value, dict):
            return {name: self.pointer(part) for name, part in value.items()}
        if isinstance(value, list):
            return [self.pointer(part) for part in value]
        return self._ffi.NULL if value is None else value

    def new(self, kind: str, **fields: Any) -> Any:
        self._kept.append(structure := self._ffi.new(f"{kind} *", self.pointer(fields)))
        return structure


def qp_state(size: int, has_inverse: bool) -> dict[str, np.ndarray]:
    """The fields of a dm_qp_state."""
    largest = size // 2 if has_inverse else size
    return {
        "sides": np.zeros(size, np.int8),
        "x": np.zeros(size),
        "multipliers": np.zeros(size),
        "places": np.zeros(size, np.intc),
        "work": np.zeros(largest * (largest + 1) + 2 * size),
    }


def aligned_zeros(shape: tuple[int, ...], dtype: type = float) -> np.ndarray:
    """It starts on a cache line, so that no vector of it lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + _CACHE_LINE, np.uint8)
    return room[-room.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)

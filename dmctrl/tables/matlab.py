"""The numeric arrays of a MATLAB file of version 5 to 7.

SciPy's reader trusts a file's type codes and sizes: one wrong byte can crash the process or take all its memory.
A file is a header and then elements, each a type, a size and its bytes. An array is an element made of elements.
"""

import math
import struct
import zlib
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.tables.columns import check_size

MAX_UNPACKED_BYTES = 2**28
MAX_ELEMENTS = 200_000
MAX_DEPTH = 20
_HEADER_BYTES = 128
_NUMBER_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_ARRAY, _COMPRESSED = 14, 15  # types of an element
_STRUCTURE, _NUMERIC, _COMPLEX_FLAG = 2, range(6, 16), 0x800  # classes of an array

Element: TypeAlias = tuple[int, memoryview]
Arrays: TypeAlias = Iterator[tuple[str, np.ndarray]]


def numeric_arrays(data: bytes) -> dict[str, np.ndarray]:
    """Scalars, vectors and matrices by name, with a structure's as name.field. All else is left out."""
    if data[124:126] in (b"\0\2", b"\2\0"):
        raise InputError("this MATLAB file has version 7.3. Save it again with save(..., '-v7').")
    try:
        return dict(_Reader("<" if data[126:128] == b"IM" else ">").variables(memoryview(data)[_HEADER_BYTES:]))
    except (struct.error, zlib.error, LookupError, ValueError):
        raise InputError("this MATLAB file is cut short or damaged. Save it again.") from None


class _Reader:
    def __init__(self, order: str) -> None:
        self._order = order
        self._bytes_left, self._elements_left, self._values = MAX_UNPACKED_BYTES, MAX_ELEMENTS, 0

    def variables(self, data: memoryview) -> Arrays:
        for element in self._elements(data):
            for kind, content in self._unpacked(element[1]) if element[0] == _COMPRESSED else [element]:
                if kind != _ARRAY:
                    raise ValueError
                parts = list(self._elements(content))
                if name := _text(parts[2][1]):  # MATLAB's own workspace has none
                    yield from self._arrays(name, parts, depth=0)

    def _elements(self, data: memoryview) -> Iterator[Element]:
        at = 0
        while at < len(data):
            self._elements_left -= 1
            if self._elements_left < 0:
                raise InputError(f"it has more than {MAX_ELEMENTS:,} parts. Save only the signals, as plain arrays.")
            kind, size = struct.unpack_from(f"{self._order}II", data, at)
            start = at + 8
            if kind >> 16:  # up to four bytes stand in the size's place, and the size beside the type
                kind, size, start = kind & 0xFFFF, kind >> 16, at + 4
            if start + size > len(data):
                raise ValueError
            yield kind, data[start : start + size]
            at = start + size + (kind != _COMPRESSED) * ((at - start - size) % 8)

    def _unpacked(self, packed: memoryview) -> Iterator[Element]:
        stream = zlib.decompressobj()
        data = stream.decompress(packed, self._bytes_left + 1)
        self._bytes_left -= len(data)
        if self._bytes_left < 0:
            raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB. Save a shorter stretch.")
        return self._elements(memoryview(data))

    def _numbers(self, element: Element) -> np.ndarray:
        return np.frombuffer(element[1], self._order + _NUMBER_TYPES[element[0]])

    def _arrays(self, name: str, parts: list[Element], depth: int) -> Arrays:
        """`parts` are the flags, the shape, the name, and then what the class holds."""
        (flags,) = struct.unpack_from(f"{self._order}I", parts[0][1])
        if (kind := flags & 0xFF) != _STRUCTURE and kind not in _NUMERIC:
            return
        shape = [each for each in np.frombuffer(parts[1][1][:256], f"{self._order}u4").tolist() if each != 1]
        if kind == _STRUCTURE and not shape and depth < MAX_DEPTH:
            (width,) = struct.unpack_from(f"{self._order}I", parts[3][1])
            for place, (_, content) in enumerate(parts[5:]):
                if content:
                    field = _text(parts[4][1][place * width : (place + 1) * width])
                    yield from self._arrays(f"{name}.{field}", list(self._elements(content)), depth + 1)
        elif kind in _NUMERIC and len(shape) <= 2 and math.prod(shape):
            values = self._numbers(parts[3]).reshape(shape, order="F")
            self._values += values.size
            check_size(self._values, 1)
            if flags & _COMPLEX_FLAG:
                values = values.astype(complex)
                values.imag = self._numbers(parts[4]).reshape(shape, order="F")
            yield name, values


def _text(content: memoryview) -> str:
    return bytes(content[:64]).partition(b"\0")[0].decode(errors="replace")

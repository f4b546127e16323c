"""Arrays and sparse matrices as the structs of structs.h."""

from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dmctrl.core import native
from dmctrl.core.types import Array

_HERE = Path(__file__).parent
_NO_MEMORY = -1


@cache
def _sources(folder: Path, header: str) -> tuple[str, dict[str, str], str]:
    paths = [_HERE / "structs.h", _HERE / "algebra.h", *sorted(folder.glob("*.[ch]"))]
    files = {path.name: path.read_text(encoding="ascii") for path in paths}
    return Path(header).stem, files, files["structs.h"] + files[header]


def library_in(folder: Path, header: str, optimisation: str) -> native.Library | None:
    """Of the C in that folder. `header` declares what Python uses."""
    return native.load(*_sources(folder, header), optimisation)


def kernels() -> native.Library | None:
    return library_in(_HERE, "kernels.h", "-O2")


def checked(status: int) -> int:
    if status == _NO_MEMORY:
        raise MemoryError
    return status


class Struct:
    """It keeps alive all that it points to."""

    def __init__(self, library: native.Library, name: str, **fields: Any) -> None:
        (self._ffi, self.c), self._kept = library, list[Any]()
        self._doubles = partial(self._ffi.from_buffer, self._ffi.typeof("double[]"))
        self.pointer = self._ffi.new(f"{name} *", self._field(fields))

    def _field(self, value: Any) -> Any:
        if isinstance(value, sparse.csr_array):
            value = {"rows": value.shape[0], "starts": value.indptr, "columns": value.indices, "values": value.data}
        if hasattr(value, "_asdict"):
            value = value._asdict()
        if isinstance(value, dict):
            return {name: self._field(entry) for name, entry in value.items()}
        self._kept.append(value)
        if isinstance(value, Struct):
            return value.pointer
        if isinstance(value, list):
            self._kept.append(self._ffi.new("void *[]", [entry.pointer for entry in value]))
        elif isinstance(value, np.ndarray):
            kind, dtype = ("double[]", np.double) if value.dtype.kind == "f" else ("int[]", np.intc)
            self._kept.append(self._ffi.from_buffer(kind, np.ascontiguousarray(value, dtype)))
        return self._kept[-1]

    def reads(self, values: Array | None) -> Any:
        return self._ffi.NULL if values is None else self._doubles(np.ascontiguousarray(values, float))

    def writes(self, values: Array) -> Any:
        """Raises ValueError unless they are contiguous."""
        return self._doubles(values, True)


class CompiledMap(NamedTuple):
    nonlinearity: Struct  # a dm_nonlinearity
    operations: float  # of one evaluation, roughly
    kernels: native.Library  # that evaluate it

"""The numeric arrays of a MATLAB file of version 5 to 7.

SciPy's reader trusts a file's type codes and sizes: one wrong byte can crash its process or take all the memory. So it
runs in a process of its own.
"""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.io import loadmat

from dmctrl.core.errors import InputError
from dmctrl.core.worker import Worker, channel_to_parent
from dmctrl.tables.columns import check_size

MAX_MEMORY_BYTES = 2**30
MAX_DEPTH = 20
_PATIENCE_S = 30
_DAMAGED = "this MATLAB file is cut short or damaged. Save it again, with only the signals, as plain arrays."


def numeric_arrays(data: bytes) -> dict[str, np.ndarray]:
    """Scalars, vectors and matrices by name, with a structure's as name.field. All else is left out."""
    if data[124:126] in (b"\0\2", b"\2\0"):
        raise InputError("this MATLAB file has version 7.3. Save it again with save(..., '-v7').")
    worker = Worker("dmctrl.tables.matlab")
    worker.channel.send(data)
    (answer,) = worker.finish(_PATIENCE_S) or [_DAMAGED]
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


def named_matrices(data: bytes) -> dict[str, Any]:
    return numeric_arrays(data)


def _arrays(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, np.ndarray]]:
    if type(value) is not np.ndarray:  # SciPy gives objects and function handles as subclasses
        return
    if value.dtype.names and value.size == 1 and depth < MAX_DEPTH:
        for field in value.dtype.names:
            yield from _arrays(f"{name}.{field}", value.flat[0][field], depth + 1)
    elif value.dtype.kind in "iufc" and value.size and value.squeeze().ndim <= 2:
        yield name, value.squeeze()


def _serve() -> None:
    """Answer a file's bytes with its arrays, or with a message for the user."""
    if sys.platform == "linux":
        import resource

        for kind, limit in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, MAX_MEMORY_BYTES)):
            with suppress(ValueError):  # it is lower already
                resource.setrlimit(kind, (limit, limit))
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "Unreadable variable")
    channel = channel_to_parent()
    try:
        variables = loadmat(io.BytesIO(*channel.receive(None)))
        arrays = dict(
            pair for name in variables if not name.startswith("__") for pair in _arrays(name, variables[name])
        )
        check_size(sum(array.size for array in arrays.values()), 1)
        channel.send(arrays)
    except InputError as error:
        channel.send(str(error))
    except MemoryError:
        channel.send("this MATLAB file is damaged, or unpacks to more than there is room for. Save a shorter stretch.")
    except Exception:  # scipy has no one class for a damaged file
        channel.send(_DAMAGED)
    channel.flush(_PATIENCE_S)


if __name__ == "__main__":
    _serve()

"""The dense and sparse matrices of a MATLAB file, by name."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from dmctrl.tables.isolation import read_isolated
from dmctrl.tables.reader import Content, Reader
from dmctrl.tables.readers.matlab import is_hdf5
from dmctrl.tables.structures import MAX_DEPTH


def named_matrices(data: bytes) -> dict[str, Any]:
    """A structure's are named name.field."""
    return read_isolated(Reader("MATLAB file", bool, _read), Content(data))


def _read(content: Content) -> dict[str, Any]:
    stream = io.BytesIO(content.data)
    if is_hdf5(content):
        import h5py

        with h5py.File(stream, "r") as file:
            matrices = dict(_in_hdf5(file, "", 0))
    else:
        from scipy.io import loadmat

        matrices = dict(_in_structure(loadmat(stream, simplify_cells=True, spmatrix=False), "", 0))
    for matrix in matrices.values():
        getattr(matrix, "check_format", bool)(True)  # an index out of range would crash a product
    return matrices


def _in_structure(fields: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict) and depth < MAX_DEPTH:
            yield from _in_structure(value, f"{prefix}{name}.", depth + 1)
        elif sparse.issparse(value):
            yield prefix + name, value
        elif (
            isinstance(value, np.ndarray | float | int)
            and np.asarray(value).dtype.kind in "iufc"
            and np.ndim(value) < 3
        ):
            yield prefix + name, np.asarray(value)


def _in_hdf5(group: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Nothing is read that lies in another file."""
    import h5py

    items = {name: group[name] for name in group if isinstance(group.get(name, getlink=True), h5py.HardLink)}
    arrays = {name: item for name, item in items.items() if isinstance(item, h5py.Dataset)}
    arrays = {name: item for name, item in arrays.items() if not (item.external or item.is_virtual)}
    if "MATLAB_sparse" in group.attrs:  # by columns; a matrix of zeros has no rows or values
        values, rows, starts = (arrays[name][()] if name in arrays else np.zeros(0) for name in ("data", "ir", "jc"))
        shape = int(group.attrs["MATLAB_sparse"]), len(starts) - 1
        yield prefix[:-1], sparse.csc_array((_numbers(values), rows.astype(int), starts.astype(int)), shape)
        return
    for name, item in items.items():
        if isinstance(item, h5py.Group) and depth < MAX_DEPTH and not name.startswith("#"):
            yield from _in_hdf5(item, f"{prefix}{name}.", depth + 1)
        elif name in arrays and item.ndim <= 2 and item.attrs.get("MATLAB_class") in (b"double", b"single"):
            yield prefix + name, _numbers(item[()]).T


def _numbers(values: Any) -> Any:
    return values["real"] + 1j * values["imag"] if values.dtype.names else values

"""MATLAB files: levels 4 and 5 (versions up to 7) through SciPy, and version 7.3, which is HDF5, through h5py."""

import io
import struct
import warnings
from typing import Any

import numpy as np

from dmctrl.tables.columns import Table, check_size
from dmctrl.tables.reader import Content, Reader
from dmctrl.tables.structures import MAX_DEPTH, Node, table_of_structure

_NUMERIC = {"double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


def _is_matlab(content: Content) -> bool:
    data = content.data
    return (data.startswith(b"MATLAB") and data[126:128] in (b"IM", b"MI")) or _is_level_4(data)


def is_hdf5(content: Content) -> bool:
    """Version 7.3."""
    return content.data.startswith(b"MATLAB") and content.data[124:126] in (b"\0\2", b"\2\0")


def _is_level_4(data: bytes) -> bool:
    """It has no signature, but starts with its first matrix's type, rows, columns, complex flag and name's length."""
    for order, types in (("<", range(53)), (">", range(1000, 1053))):
        kind, _, _, is_complex, length = struct.unpack(f"{order}5I", data[:20].ljust(20, b"\xff"))
        if kind in types and is_complex < 2 and 1 < length <= 64 and data[19 + length : 20 + length] == b"\0":
            return True
    return False


def _read(content: Content) -> Table:
    stream = io.BytesIO(content.data)
    if is_hdf5(content):
        import h5py

        with h5py.File(stream, "r") as file:
            return table_of_structure({name: _from_hdf5(file, name) for name in file if not name.startswith("#")})
    from scipy.io import loadmat

    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Unreadable variable")
        variables = loadmat(stream)
    return table_of_structure({name: _from_scipy(variables[name]) for name in variables if not name.startswith("__")})


def _one_or_list(items: list[Node]) -> Node:
    return items[0] if len(items) == 1 else items


def _from_scipy(value: Any, depth: int = 0) -> Node:
    if type(value) is not np.ndarray or depth > MAX_DEPTH:  # SciPy gives objects and function handles as subclasses
        return None
    if fields := value.dtype.names:
        return _one_or_list([{name: _from_scipy(item[name], depth + 1) for name in fields} for item in value.T.flat])
    if value.dtype.kind == "O":
        return _one_or_list([_from_scipy(item, depth + 1) for item in value.T.flat])
    if value.dtype.kind == "U":
        return " ".join(value.flat)
    return value.squeeze() if value.dtype.kind in "iufc" else None


def _from_hdf5(group: Any, key: Any, depth: int = 0) -> Node:
    """`key` is a name or a reference. Nothing is read that lies in another file."""
    import h5py

    if depth > MAX_DEPTH or (isinstance(key, str) and not isinstance(group.get(key, getlink=True), h5py.HardLink)):
        return None
    item = group[key]
    kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
    if isinstance(item, h5py.Group):
        if kind != "struct":
            return None
        fields = {name: _from_hdf5(item, name, depth + 1) for name in item}
        # An array of structures has a list of references, with no class, for each field.
        lists = {name: field for name, field in fields.items() if isinstance(field, list)}
        if lists and len(lists) == len(fields) and not any("MATLAB_class" in item[name].attrs for name in lists):
            return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
        return fields
    if item.external or item.is_virtual:
        return None
    if "MATLAB_empty" in item.attrs:
        return ""
    check_size(item.size, 1)
    values = np.asarray(item[()])
    if values.dtype.kind == "O":
        return _one_or_list([_from_hdf5(item.file, reference, depth + 1) for reference in values.flat])
    if kind == "char":
        return values.T.astype("<u2").tobytes().decode("utf-16-le", "replace")
    if kind not in _NUMERIC:
        return None
    return (values["real"] + 1j * values["imag"] if values.dtype.names else values).T.squeeze()


READER = Reader("MATLAB file", _is_matlab, _read, is_isolated=True)

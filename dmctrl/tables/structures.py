"""The signals in nested structures, each with the name, the unit and the clock that stand nearest to it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dmctrl.core.errors import InputError, printable
from dmctrl.tables import units
from dmctrl.tables.columns import Table, check_size, is_clock, left_out, runs_forward
from dmctrl.tables.rates import RATE_NAME, STEP_NAME
from dmctrl.tables.waveforms import Waveform, table_of_waveforms

MAX_DEPTH = 20
# A structure, an array of them or of cells, numbers with no axis of length 1, text, or None for anything else.
Node: TypeAlias = dict[str, Any] | list[Any] | np.ndarray | str | None
_Path: TypeAlias = tuple[str, ...]
_RATE = re.compile(
    rf"(?i)(?:(?P<rate>{RATE_NAME}|sr|rate)|{STEP_NAME}|ts|increment|interval)(?:_?hz)?(_\w+|\d+)?( ?[\[(].*)?"
)
_RATE_TEXT = re.compile(r"\s*(?![1-9]\d{0,2}\.\d{3}\b)(\d+(?:\.\d+)?) ?(k?Hz|[mu]?s)?\s*")  # 1.000 is ambiguous
_LABELS = re.compile(r"(?i).*(names|labels|headers?)|channels|columns")
_DATA = re.compile(r"(?i)data|values?|y|signal|samples")
_SHORTEST = 32  # samples: a shorter vector beside a longer one is a setting


class _Leaf(NamedTuple):
    path: _Path
    value: np.ndarray | None
    holder: dict[str, Any]  # the structure that describes it, with its fields in lower case
    labels: Sequence[list[str]] = ()  # lists of names that stand beside it

    @property
    def name(self) -> str:
        return _text(self.holder, "name", "label", "title") or ".".join(self.path)

    @property
    def unit(self) -> str:
        return printable(_text(self.holder, "unit", "units")[: units.LONGEST_NAME])


def table_of_structure(root: dict[str, Node]) -> Table:
    leaves = list(_leaves(root, (), {}))
    arrays = {leaf.path: leaf.value for leaf in leaves if leaf.value is not None and leaf.value.ndim <= 2}
    check_size(sum(array.size for array in arrays.values()), 1)
    vectors = [leaf for leaf in leaves if leaf.path in arrays and arrays[leaf.path].size > 1]
    if not vectors:
        raise InputError("it holds no numeric vector or matrix. Save the signals as plain arrays, not as a table.")
    longest = max(max(arrays[leaf.path].shape) for leaf in vectors)
    clocks = {leaf.path: leaf for leaf in vectors if _is_clock(leaf, arrays[leaf.path])}
    rates = {path: rate for path, array in arrays.items() if (rate := _rate(path[-1], array))}

    def clock_of(leaf: _Leaf) -> _Path | None:
        fitting = [path for path in clocks if len(arrays[path]) in arrays[leaf.path].shape]
        index = str(leaf.holder.get("xindex", "")).removesuffix(".0")  # as dSPACE numbers its rasters
        fitting = [path for path in fitting if path[-2:-1] == (index,)] or fitting
        return max(fitting or rates, key=lambda path: _kinship(path, leaf.path), default=None)

    owners = {leaf.path: leaf.path if leaf.path in clocks else clock_of(leaf) for leaf in vectors}
    lengths: dict[_Path | None, int] = {path: len(arrays[path]) for path in clocks}
    for path, owner in owners.items():
        if owner not in clocks:
            lengths[owner] = max(lengths.get(owner, 0), *arrays[path].shape)
    lengths = {owner: rows for owner, rows in lengths.items() if rows >= min(longest, _SHORTEST)}
    kept = [leaf for leaf in vectors if lengths.get(owners[leaf.path]) in arrays[leaf.path].shape]
    waveforms = []
    for leaf in kept:
        owner = owners[leaf.path]
        columns = _columns(leaf, arrays[leaf.path], lengths[owner])
        if len(lengths) == 1:  # its clock, if it has one, stays a column like any other
            if leaf.path in clocks and not is_clock(leaf.name, leaf.unit, columns[0].values):
                columns = [columns[0]._replace(name=leaf.path[-1], heading=leaf.name)]
            nearest = max(rates, key=lambda path: _kinship(path, kept[0].path), default=None)
            waveforms += [column._replace(rate=rates[nearest] if nearest else None) for column in columns]
        elif owner not in clocks:
            start = float(np.real(leaf.holder.get("t0", 0.0))) if np.ndim(leaf.holder.get("t0", 0.0)) == 0 else 0.0
            waveforms += [column._replace(rate=rates[owner] if owner else None, start=start) for column in columns]
        elif owner != leaf.path:
            t = arrays[owner] * units.factor(clocks[owner].name, clocks[owner].unit, "s")
            waveforms += [column._replace(x=t) for column in columns]
    table, paths = table_of_waveforms(waveforms), {leaf.path for leaf in kept}
    notes = left_out([leaf.name for leaf in vectors if leaf.path not in paths], "of another length than the signals")
    notes += left_out([leaf.name for leaf in leaves if leaf.path not in arrays], "no vector or matrix of numbers")
    return replace(table, notes=[*table.notes, *notes])


def _leaves(node: Node, path: _Path, holder: dict[str, Any]) -> Iterator[_Leaf]:
    if isinstance(node, list) and len(node) >= _SHORTEST:
        node = _stacked(node)
    if len(path) > MAX_DEPTH or node is None:
        yield _Leaf(path, None, {})
    elif isinstance(node, dict):
        fields = {name.lower(): child for name, child in node.items()}
        vectors = [name for name, child in node.items() if isinstance(child, np.ndarray) and child.size > 1]
        described = [name for name in vectors if _DATA.fullmatch(name)] or vectors
        lists = [child for name, child in node.items() if _LABELS.fullmatch(name) and isinstance(child, list)]
        labels = [texts for texts in lists if all(isinstance(text, str) for text in texts)]
        for name, child in node.items():
            for leaf in _leaves(child, (*path, name), fields if path and described == [name] else {}):
                yield leaf._replace(labels=labels) if leaf.value is child else leaf
    elif isinstance(node, list):
        for number, child in enumerate(node, 1):
            yield from _leaves(child, (*path, str(number)), {})
    elif isinstance(node, str):
        if _RATE.fullmatch(path[-1]) and (text := _RATE_TEXT.fullmatch(node)):
            yield _Leaf((*path[:-1], f"{path[-1]} ({text[2]})" if text[2] else path[-1]), np.array(float(text[1])), {})
    elif node.size:
        is_one_rate = node.size < _SHORTEST and _RATE.fullmatch(path[-1]) and np.all(node == node.flat[0])
        if node.ndim > 2 and np.iscomplexobj(node):  # such as outputs x inputs x frequencies
            node = np.moveaxis(node, int(np.argmax(node.shape)), 0).reshape(max(node.shape), -1)
        yield _Leaf(path, np.array(node.flat[0]) if is_one_rate else node, holder)


def _stacked(items: list[Node]) -> Node:
    """An array with an element for each sample, as one with a vector for each field."""
    if all(isinstance(item, np.ndarray) and item.size < _SHORTEST for item in items):
        return np.array(items) if len({np.shape(item) for item in items}) == 1 else items  # type: ignore[arg-type]
    records = [item for item in items if isinstance(item, dict)]
    if len(records) < len(items) or any(getattr(field, "size", 0) >= _SHORTEST for field in records[0].values()):
        return items
    return {name: [record.get(name) for record in records] for name in records[0]}


def _text(fields: dict[str, Any], *names: str) -> str:
    return next((text.strip() for name in names if isinstance(text := fields.get(name), str) and text.strip()), "")


def _is_clock(leaf: _Leaf, values: np.ndarray) -> bool:
    if values.ndim > 1 or np.iscomplexobj(values):
        return False
    values = values.astype(float)
    return runs_forward(values) and any(is_clock(name, leaf.unit, values) for name in (leaf.path[-1], leaf.name))


def _rate(name: str, array: np.ndarray) -> float | None:
    if array.ndim == 0 and 1e-30 < (value := float(array.real)) < 1e30 and (match := _RATE.fullmatch(name)):
        unit = units.name_and_unit(*units.in_brackets(name), "Hz" if match["rate"] else "s")[1]
        return value * (units.size(unit, "Hz") or 1) if match["rate"] else 1 / (value * (units.size(unit, "s") or 1))
    return None


def _kinship(one: _Path, other: _Path) -> tuple[int, int, int]:
    """How near two fields are: in one structure, then not in a further one, then with one ending, as t2 and y2."""
    shared = _shared(one[:-1], other[:-1])
    return shared, shared - len(one), _shared(one[-1][::-1], other[-1][::-1])


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def _columns(leaf: _Leaf, array: np.ndarray, rows: int) -> list[Waveform]:
    matrix = (array if len(array) == rows else array.T).reshape(rows, -1)
    check_size(*matrix.shape)
    names = [leaf.name] if array.ndim == 1 else [f"{leaf.name}.{at + 1}" for at in range(matrix.shape[1])]
    labels = next((texts for texts in leaf.labels if len(texts) == len(names) > 1), None)
    headings = map(units.in_brackets, labels) if labels else ((name, "") for name in names)
    return [Waveform(name, unit or leaf.unit, values) for (name, unit), values in zip(headings, matrix.T, strict=True)]

"""A new rig file from its keys, with comments."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from dmctrl.core.errors import printable
from dmctrl.core.files import Writer, write_whole
from dmctrl.core.source import Key
from dmctrl.core.types import StrPath

_WIDTH = 118


def write_rig(
    path: StrPath, keys: Mapping[str, Any], heading: Sequence[str], comments: Mapping[Key, str], writer: Writer
) -> None:
    """`heading` has paragraphs. What lies two keys down is written on one line, unless it holds a comment."""
    lines = [f"# {line}" for paragraph in heading for line in textwrap.wrap(printable(paragraph), _WIDTH)]
    with write_whole(path, writer) as stream:
        stream.write("".join(f"{line}\n" for line in (*lines, *_lines(keys, (), comments))).encode())


def rounded(value: float, digits: int = 5) -> float:
    return float(f"{value:.{digits}g}") + 0.0


def _lines(holder: Any, key: Key, comments: Mapping[Key, str]) -> Iterator[str]:
    for name, value in enumerate(holder) if isinstance(holder, list) else holder.items():
        inner, start = (*key, name), "-" if isinstance(holder, list) else f"{flow(name)}:"
        comment = f"  # {printable(comments[inner])}" if inner in comments else ""
        holds_comment = any(len(other) > len(inner) and other[: len(inner)] == inner for other in comments)
        if isinstance(value, dict | list) and value and (not key or holds_comment or inner == ("model", "modes")):
            below = [f"  {line}" for line in _lines(value, inner, comments)]
            yield from [f"-{below[0][1:]}", *below[1:]] if start == "-" else [start + comment, *below]
        else:
            yield f"{start} {flow(value)}{comment}"


def flow(value: Any) -> str:
    """As YAML on one line."""
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, allow_unicode=True, width=2**20)[1:-2]

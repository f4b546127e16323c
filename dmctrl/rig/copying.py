"""Writing rig files: a shipped example, or a copy of a rig with some keys changed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from dmctrl.errors import InputError, did_you_mean, quoted
from dmctrl.files import check_output, write_whole
from dmctrl.rig.loader import examples, load_rig
from dmctrl.rig.rig import Rig, model_first
from dmctrl.types import StrPath


def init_rig(example: str, output: StrPath) -> None:
    """Write a shipped example, with its comments, to a new file."""
    if example not in (known := examples()):
        raise InputError(f"no shipped example is called {quoted(example)}. {did_you_mean(example, known)}")
    check_output(output)
    if Path(output).exists():
        raise InputError(f"{output}: it exists, and may hold your edits. Choose another name, or remove it first.")
    with write_whole(output) as stream:
        stream.write(known[example].read_bytes())


def write_changed(rig: Rig, changes: Mapping[Any, Any], path: StrPath, heading: str) -> None:
    """`changes` has a tuple of nested keys for each value.

    The copy holds the keys that the rig gave, with any overrides. Comments are lost.
    It must load, or it is not written.
    """
    check_output(path, rig.source.path)
    keys = model_first(rig.file.model_dump(exclude_unset=True, exclude_none=True))
    for (*sections, last), value in changes.items():
        holder = keys
        for section in sections:
            holder = holder.setdefault(section, {})
        holder[last] = value
        if value is None:
            del holder[last]
    load_rig(keys)
    text = yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    with write_whole(path) as stream:
        stream.write(f"# {' '.join(heading.split())}\n{text}".encode())

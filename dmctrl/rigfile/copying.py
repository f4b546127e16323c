"""Writing a copy of a rig with some keys changed."""

from collections.abc import Mapping
from typing import Any

import yaml

from dmctrl.core.files import check_output, write_whole
from dmctrl.core.receipts import Writer
from dmctrl.core.types import StrPath
from dmctrl.rigfile.loader import load_rig
from dmctrl.rigfile.rig import Rig


def write_changed(rig: Rig, changes: Mapping[Any, Any], path: StrPath, heading: str, writer: Writer) -> None:
    """`changes` has a tuple of nested keys for each value.

    The copy holds the keys that the rig gave, with any overrides. Comments are lost.
    It must load, or it is not written.
    """
    check_output(path, rig.source.path, writer=writer)
    keys = rig.given()
    for (*sections, last), value in changes.items():
        holder = keys
        for section in sections:
            holder = holder.setdefault(section, {})
        holder[last] = value
        if value is None:
            del holder[last]
    load_rig(keys)
    text = yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    with write_whole(path, writer) as stream:
        stream.write(f"# {' '.join(heading.split())}\n{text}".encode())

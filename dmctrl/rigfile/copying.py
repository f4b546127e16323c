"""Writing a copy of a rig with some keys changed.

The file is edited as ruamel.yaml's nodes, which keep their comments and each value's spelling. To Python values, 010
and `on` would mean something else than they do to the rig's reader.
"""

import io
import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from ruamel.yaml import YAML, CommentToken, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.anchor import Anchor
from ruamel.yaml.error import CommentMark, YAMLError

from dmctrl.core.errors import InputError, log_warnings
from dmctrl.core.files import Writer, check_output, write_whole
from dmctrl.core.source import dotted
from dmctrl.core.types import StrPath
from dmctrl.rigfile import yaml_source
from dmctrl.rigfile.loader import load_rig
from dmctrl.rigfile.rig import Rig


def write_changed(rig: Rig, changes: Mapping[Any, Any], path: StrPath, heading: str, writer: Writer) -> None:
    """`changes` has a tuple of nested keys for each value.

    The copy is the rig's file, if it has one, with the changes and any overrides. It must load, or it is not written.
    """
    check_output(path, rig.source.path, writer=writer)
    keys, frozen = rig.changed_keys(changes)
    if frozen:
        log_warnings(
            f"in {path}, numbers replace the expressions of {', '.join(map(dotted, frozen))}, so that these keep their "
            "values as the parameters change."
        )
    keys = load_rig(keys).stated_keys()
    text = yaml.safe_dump(keys, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    if rig.source.path:
        try:
            text = _edited(yaml_source.read_text(rig.source.path, rig.source.name, "rig file"), keys, Path(path).parent)
        except (InputError, YAMLError):  # such as a file that has gone since it was loaded
            log_warnings(f"{path} has the keys of {rig.source.name}, but not its comments.")
    with write_whole(path, writer) as stream:
        stream.write(f"# {' '.join(heading.split())}\n{text}".encode())


def _edited(text: str, keys: dict[str, Any], folder: Path) -> str:
    # ruamel.yaml drops the comments above a document's marker.
    text = re.sub(r"(?m)^(%.*|---|\.\.\.)(?!\S) *", "", yaml_source.without_tabs(text))
    editor = YAML()
    editor.width, editor.composer.warn_double_anchors = 2**20, False
    if indented := re.search(r"(?m)^( +)[^\s#-]", text):
        editor.indent(mapping=len(indented[1]), sequence=len(indented[1]) + 2, offset=len(indented[1]))
    root = _Update(folder).of(editor.compose(text), yaml_source.parse(text, "")[0], keys)
    editor.serialize(root, stream := io.StringIO())
    if not _means(yaml_source.parse(stream.getvalue(), "")[0], keys, folder):
        raise YAMLError
    return stream.getvalue()


def _means(written: Any, value: Any, folder: Path) -> bool:
    """Whether what the reader takes from the file stands for `value`, in a copy in `folder`."""
    if isinstance(written, dict) and isinstance(value, dict):
        return all(_means(written.get(name), value.get(name), folder) for name in written | value)
    if isinstance(value, list | tuple):
        items = written if isinstance(written, list) else [written]
        return len(items) == len(value) and all(map(_means, items, value, [folder] * len(value)))
    if not isinstance(written, str):
        return written is value
    if isinstance(value, str):
        return written == value or (_is_same_file(folder / written, Path(value)))
    with suppress(ValueError):
        return float(written) == value and abs(value) < 2**53  # or a long seed would pass for its neighbour
    return (written.lower() or "{}") == json.dumps(value)


def _is_same_file(written: Path, located: Path) -> bool:
    return located.is_absolute() and os.path.realpath(written) == os.path.realpath(located)


class _Update:
    """One walk through a document. An alias is the same node met again, and is spelt out if either place changes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._is_intact: dict[Any, bool] = {}

    def of(self, node: Any, written: Any, value: Any) -> Any:
        is_right = _means(written, value, self._folder)
        if node in self._is_intact:
            return node if is_right and self._is_intact[node] else _node(value)
        self._is_intact[node] = is_right
        if name := node.anchor:  # or it would be renamed
            node.anchor = Anchor()
            node.anchor.value, node.anchor.always_dump = name, True
        if isinstance(node, MappingNode) and isinstance(value, dict):
            self._mapping(node, written, value)
        elif isinstance(node, SequenceNode) and isinstance(value, list | tuple) and len(value) == len(written):
            node.value = list(map(self.of, node.value, written, value))
        elif not is_right:
            comment, node = _last(node).comment, _node(value)
            node.comment = comment and [comment[0], None]
        return node

    def _mapping(self, node: Any, written: dict[str, Any], value: dict[str, Any]) -> None:
        """A key is removed with a null, which keeps its comments and also undoes a merge."""
        pairs, inherited = [], written
        for key, child in node.value:
            if key.value != "<<":
                pairs.append((key, self.of(child, written[key.value], value.get(key.value))))
            elif all(map(self._is_intact.get, child.value if isinstance(child, SequenceNode) else [child])):
                pairs.append((key, child))
            else:
                inherited = {}
        last, node.value = _last(pairs[-1][1] if pairs else node), pairs
        present = {key.value for key, _ in pairs}
        for name in written | value:
            if name not in present and not _means(inherited.get(name), value.get(name), self._folder):
                pairs.append((_node(name), _node(value.get(name))))
        if len(pairs) > len(present) and not node.flow_style:
            _move_comments_below(last, pairs[-1][1])


def _node(value: Any) -> Any:
    """On one line."""
    return YAML().compose(yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True))


def _last(node: Any) -> Any:
    """The node that holds the comment after `node`."""
    if isinstance(node, ScalarNode) or node.flow_style:
        return node
    return _last(node.value[-1][1] if isinstance(node, MappingNode) else node.value[-1])


def _move_comments_below(old: Any, new: Any) -> None:
    """The lines under a section's last key introduce the next section, so a new key goes above them."""
    if old.comment and (token := old.comment[0]):
        beside, _, below = token.value.partition("\n")
        old.comment[0] = CommentToken(f"{beside}\n", token.start_mark) if beside else None
        new.comment = [CommentToken(f"\n{below}", CommentMark(0)), None]

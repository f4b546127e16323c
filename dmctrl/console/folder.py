"""The one folder whose files the console opens."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.files import Writer, open_input, write_whole
from dmctrl.core.source import Source
from dmctrl.rigfile import yaml_source
from dmctrl.rigfile.loader import examples, overridden_rig
from dmctrl.rigfile.rig import Rig

RIGS, PLANS, LOGS = (".yaml", ".yml"), (".npz",), (".mcap",)
_MOST_LISTED, _DEPTH = 500, 2
_MARK, _MARKED = "\ufeff", ("utf-8", "utf-16-le", "utf-16-be")


class Text(NamedTuple):
    text: str
    version: str  # of the bytes that it was read from. An example has none


def _bytes(path: Path) -> bytes:
    if not os.path.isfile(path):  # noqa: PTH113 (it takes a name that is too long)
        return b""
    with open_input(path, "rig file") as stream:
        return stream.read(yaml_source.MAX_BYTES + 1)


def _version(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _encoded(text: str, like: bytes) -> bytes:
    """With that file's line ends and byte order mark. One that has no mark becomes UTF-8."""
    encoding = next((name for name in _MARKED if like.startswith(_MARK.encode(name))), None)
    if "\r\n".encode(encoding or "utf-8") in like:
        text = text.replace("\n", "\r\n")
    return (_MARK * bool(encoding) + text).encode(encoding or "utf-8", "replace")


def _check_size(name: str, content: bytes) -> None:
    if len(content) > yaml_source.MAX_BYTES:
        raise InputError(f"{name}: a rig file may have {yaml_source.MAX_BYTES // 1024} KiB. Shorten it.")


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def _within(self, name: str) -> Path:
        try:
            path = Path(os.path.realpath(self.root / name))
        except ValueError:
            raise InputError(f"{quoted(name)} is no file's name. Choose another.") from None
        if not path.is_relative_to(self.root):
            raise InputError(
                f"{quoted(name)} lies outside {self.root}, and the console opens only files there. Move it, or start "
                "the console in a folder that holds both."
            )
        return path

    def path(self, name: str, endings: tuple[str, ...]) -> Path:
        if (path := self._within(name)).suffix.lower() not in endings:
            raise InputError(f"{quoted(name)} does not end in {endings[0]}. Choose another name.")
        return path

    def listed(self, endings: tuple[str, ...]) -> list[str]:
        """The newest first."""
        paths = (path for depth in range(_DEPTH) for path in self.root.glob("[!.]*/" * depth + "[!.]*"))
        files = [path for path in paths if path.suffix.lower() in endings and os.path.isfile(path)]  # noqa: PTH113
        files = [path for path in files if path.resolve().is_relative_to(self.root)]
        # A name that is not valid Unicode has no place in JSON.
        files = [path for path in files if not re.search("[\ud800-\udfff]", str(path.relative_to(self.root)))]
        newest = sorted(files, key=lambda path: -path.stat().st_mtime)[:_MOST_LISTED]
        return [path.relative_to(self.root).as_posix() for path in newest]

    def _rig_path(self, name: str) -> Path:
        return examples().get(name) or self.path(name, RIGS)

    def read(self, name: str) -> Text:
        path = self._rig_path(name)
        version = "" if name in examples() else _version(_bytes(path))
        return Text(yaml_source.read_text(path, name, "rig file"), version)

    def save(self, name: str, edited: Text) -> Text:
        """Over the very bytes that were edited, or as a new file."""
        path = self.path(name, RIGS)
        earlier = _bytes(path)
        if earlier and _version(earlier) != edited.version:
            cause = "it has changed since it was opened here" if edited.version else "it already exists"
            raise InputError(f"{name}: {cause}, and would be lost. Save under another name, or reload it.")
        _check_size(name, content := _encoded(edited.text, like=earlier))
        with write_whole(path, Writer("console", lambda there: _version(_bytes(there)) == edited.version)) as stream:
            stream.write(content)
        return Text(edited.text, _version(content))

    def rig(self, name: str, text: str, overrides: Mapping[str, Any]) -> Rig:
        """From the text as it is being edited."""
        path = self._rig_path(name)
        _check_size(name, text.encode(errors="replace"))
        data, lines = yaml_source.parse(text, name)
        return overridden_rig(data, Source(name, path, lines, confined_to=self.root), overrides)

"""Features by name. A built-in one is imported when it is first asked for."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, TypeVar

from dmctrl.core.errors import InputError, quoted

_Feature = TypeVar("_Feature")


class Registry(Mapping[str, _Feature]):
    def __init__(self, **built_in: str) -> None:
        """Each is "module:name"."""
        self._entries: dict[str, Any] = dict(built_in)

    def __getitem__(self, name: str) -> _Feature:
        entry = self._entries[name]
        return resolve_name(entry) if isinstance(entry, str) else entry

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, name: str, feature: _Feature) -> None:
        """One that was added before is replaced, as when a notebook's cell runs again."""
        if isinstance(self._entries.get(name), str):
            raise InputError(f"{quoted(name)} is built in. Choose another name.")
        self._entries[name] = feature

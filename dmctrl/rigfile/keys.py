"""The schema as a flat list of keys, for whatever explains them."""

from collections.abc import Iterator
from typing import get_args, get_origin

from pydantic.fields import FieldInfo

from dmctrl.rigfile.schema import Options, RigFile

ANY = "NAME"  # stands in a path for an entry's name, or for its number in a list
KeyPath = tuple[str, ...]


def keys_of(file: type[RigFile]) -> dict[KeyPath, FieldInfo]:
    """Every key that this kind of file takes, each section before its own keys."""
    found = dict(_below(file, ()))
    own = (path for path in found if path[0] == "model" or not set(path) & set(file.foreign_keys))
    return {path: found[path] for path in sorted(own, key=lambda path: path[0] not in ("format", "model"))}


def _below(section: type[Options], above: KeyPath) -> Iterator[tuple[KeyPath, FieldInfo]]:
    for name, field in section.model_fields.items():
        yield (path := (*above, name)), field
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Options):
                yield from _below(inner, (*path, ANY) if get_origin(field.annotation) in (dict, list) else path)


def matches(path: KeyPath, key: tuple[str | int, ...]) -> bool:
    """Whether a file's `key` is one that `path` stands for."""
    return len(path) == len(key) and all(part in (ANY, given) for part, given in zip(path, key, strict=True))

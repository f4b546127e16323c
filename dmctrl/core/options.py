"""The keys that a feature takes. The rig file's schema, its reference page and its template are made from these.

A template takes only the first sentence of a key's meaning, so that sentence gives the unit.
"""

from collections.abc import Collection, Iterable
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator
from pydantic.fields import FieldInfo

ANY = "NAME"  # stands in a path for an entry's name, or for its number in a list
KeyPath = tuple[str, ...]


def key(meaning: str, default: Any = None, **limits: Any) -> Any:
    """A default of ... makes it required."""
    return Field(default, description=meaning, **limits)


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: entry for name, entry in value.items() if entry is not None or name not in cls.model_fields}
        return {} if value == "" else value

    def changed_keys(self) -> list[str]:
        """Those that differ from their defaults."""
        return [name for name, value in self if value != type(self).model_fields[name].default]


OptionsT = TypeVar("OptionsT", bound=Options)


def merged(section: type[OptionsT], features: Iterable[type[Options]]) -> type[OptionsT]:
    """The section with its features' keys too. None of those is required until its feature is chosen."""
    fields: dict[str, Any] = {}
    for feature in features:
        for name, info in feature.model_fields.items():
            optional = info.rebuild_annotation() | None, key(info.description or "")
            fields.setdefault(name, optional if info.is_required() else (info.annotation, info))
    added = {name: entry for name, entry in fields.items() if name not in section.model_fields}
    return create_model(section.__name__, __base__=section, **added)


def keys_below(section: type[Options], hidden: Collection[str] = (), above: KeyPath = ()) -> dict[KeyPath, FieldInfo]:
    """Every key, each section before its own keys. Outside `model`, those named in `hidden` are left out."""
    keys = {}
    for name, info in section.model_fields.items():
        if name in hidden and above[:1] != ("model",):
            continue
        keys[path := (*above, name)] = info
        for inner in (info.annotation, *get_args(info.annotation)):
            if isinstance(inner, type) and issubclass(inner, Options):
                keys |= keys_below(inner, hidden, (*path, ANY) if get_origin(info.annotation) in (dict, list) else path)
    return keys


def matches(path: KeyPath, key: tuple[str | int, ...]) -> bool:
    """Whether a file's `key` is one that `path` stands for."""
    return len(path) == len(key) and all(part in (ANY, name) for part, name in zip(path, key, strict=True))

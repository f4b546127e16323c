"""The keys that a feature takes, and their validation. The rig file's schema, reference page and template use these.

A template takes only the first sentence of a key's meaning, so that sentence gives the unit.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model, model_validator
from pydantic.fields import FieldInfo

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.source import Key, Source
from dmctrl.core.values import NotANumberError

ANY = "NAME"  # stands in a path for an entry's name, or for its number in a list
KeyPath = tuple[str, ...]
_MOST_FINDINGS = 5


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


def one_of_merged(section: type[OptionsT], features: Sequence[type[Options]]) -> type[OptionsT]:
    """For a section that has one of its features alone, so that each may give a key a meaning of its own."""
    whole, fields = merged(section, features), dict[str, Any]()
    for name, info in whole.model_fields.items():
        meanings = [feature.model_fields[name] for feature in features if name in feature.model_fields]
        if len(set(map(repr, meanings))) > 1:
            either = reduce(or_, (meaning.rebuild_annotation() for meaning in meanings))
            fields[name] = either | None, key(info.description or "")
    return create_model(section.__name__, __base__=whole, **fields)


def keys_below(section: type[Options], hidden: Collection[str] = (), above: KeyPath = ()) -> dict[KeyPath, FieldInfo]:
    """Every key, each section before its own keys. Outside `model`, those named in `hidden` are left out."""
    keys = {}
    for name, info in section.model_fields.items():
        if name in hidden and above[:1] != ("model",):
            continue
        keys[path := (*above, name)] = info
        for inner in (info.annotation, *get_args(info.annotation)):
            if isinstance(inner, type(Options)) and issubclass(inner, Options):  # on 3.10, list[int] passes for a type
                keys |= keys_below(inner, hidden, (*path, ANY) if get_origin(info.annotation) in (dict, list) else path)
    return keys


def matches(path: KeyPath, key: tuple[str | int, ...]) -> bool:
    """Whether a file's `key` is one that `path` stands for."""
    return len(path) == len(key) and all(part in (ANY, name) for part, name in zip(path, key, strict=True))


def texts_for_numbers(kind: type[Options], data: Any) -> dict[Key, str]:
    """By their keys in `data`, the texts that stand where only a number will do."""
    try:
        kind.model_validate(data)
    except ValidationError as error:
        return {
            _key_in(data, finding["loc"]): finding["input"]
            for finding in error.errors()
            if isinstance(finding["input"], str)
            and (
                finding["type"] in ("float_parsing", "int_parsing")
                or isinstance(finding.get("ctx", {}).get("error"), NotANumberError)
            )
        }
    return {}


def _key_in(data: Any, location: Key) -> Key:
    """Pydantic's location also names the branches of unions, and the entry of a list that was given as one value."""
    key: Key = ()
    for part in location:
        if part in (data if isinstance(data, Mapping) else range(len(data)) if isinstance(data, list | tuple) else ()):
            key, data = (*key, part), data[part]
    return key


def validated(
    kind: type[OptionsT],
    data: Any,
    source: Source,
    at: Key = (),
    hidden: Collection[str] = (),
    causes: Mapping[Key, str] = {},
) -> OptionsT:
    """`data` stands at that key of the `source`. The `hidden` keys are never suggested.

    `causes` says what is wrong with some keys, where the caller knows better.
    """
    try:
        return kind.model_validate(data, context=source)
    except ValidationError as error:
        findings = error.errors()
    # A misspelt key also shows up as a missing one.
    misspelt = {finding["loc"][:-1] for finding in findings if finding["type"] == "extra_forbidden"}
    lines = []
    for finding in findings:
        if finding["type"] != "missing" or finding["loc"][:-1] not in misspelt:
            key = tuple(part for part in finding["loc"] if part not in ("[key]", "[one]", "[each]"))
            cause = causes.get(_key_in(data, key)) or _explain(finding, key, keys_below(kind, hidden))
            if formula := source.formulas.get((*at, *_key_in(data, key))):
                cause += f" It comes from {quoted(formula)}."
            lines.append(f"{source.place((*at, *key))}: {cause}")
    raise InputError("\n".join(lines[:_MOST_FINDINGS]))


def feature_options(feature: type[OptionsT], section: Options, source: Source, at: Key) -> OptionsT:
    """A feature's share of a merged section."""
    keys = section.model_dump(include=set(feature.model_fields), exclude_unset=True, exclude_none=True)
    return validated(feature, keys, source, at)


def _explain(finding: Any, key: Key, known: Iterable[KeyPath]) -> str:
    value, context = quoted(finding["input"]), finding.get("ctx", {})
    match finding["type"]:
        case "extra_forbidden":
            siblings = [path[-1] for path in known if matches(path[:-1], key[:-1])]
            return f"unknown key. {did_you_mean(str(key[-1]), siblings)}"
        case "missing":
            return f"this key is required. Add it{' as format: 1' if key == ('format',) else ''}."
        case "value_error":
            return str(context["error"])
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"{value} is not a choice here. {did_you_mean(str(finding['input']), choices)}"
        case "greater_than":
            return f"{value} is too small. Give more than {context['gt']}."
        case "greater_than_equal":
            return f"{value} is too small. Give at least {context['ge']}."
        case "less_than_equal":
            return f"{value} is past the limit. Give at most {context['le']}."
        case "too_long":
            count = context["actual_length"] or len(finding["input"])  # pydantic may stop counting at the limit
            return f"there are {count} entries. Give {'at most ' * (context['max_length'] > 2)}{context['max_length']}."
        case "too_short":
            return f"there are {context['actual_length']} entries. Give {context['min_length']}."
        case "model_type" | "dict_type":
            return f"{value} stands where keys are expected. Write them as {{key: value}}, or indented below."
        case "string_type" if isinstance(finding["input"], int | float):
            return f"{value} stands where a name or a text is expected. Put it in quotes."
        case "list_type":
            return f"{value} stands where a list is expected. Start each entry with '- '."
    return f"{value} does not fit. {finding['msg']}."

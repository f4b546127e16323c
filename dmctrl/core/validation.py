"""Plain data to typed options, with pydantic's findings put in a user's words."""

from collections.abc import Collection, Iterable
from typing import Any

from pydantic import ValidationError

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.options import KeyPath, Options, OptionsT, keys_below, matches
from dmctrl.core.source import Key, Source

_MOST_FINDINGS = 5


def validated(kind: type[OptionsT], data: Any, source: Source, at: Key = (), hidden: Collection[str] = ()) -> OptionsT:
    """`data` stands at that key of the `source`. The `hidden` keys are never suggested."""
    try:
        return kind.model_validate(data, context=source.path and source.path.parent)
    except ValidationError as error:
        findings = error.errors()
    # A misspelt key also shows up as a missing one.
    misspelt = {finding["loc"][:-1] for finding in findings if finding["type"] == "extra_forbidden"}
    lines = []
    for finding in findings:
        if finding["type"] != "missing" or finding["loc"][:-1] not in misspelt:
            key = tuple(part for part in finding["loc"] if part not in ("[key]", "[one]", "[each]"))
            lines.append(f"{source.place((*at, *key))}: {_explain(finding, key, keys_below(kind, hidden))}")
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
        case "list_type":
            return f"{value} stands where a list is expected. Start each entry with '- '."
    return f"{value} does not fit. {finding['msg']}."

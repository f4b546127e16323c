"""Plain data to the typed schema, with pydantic's findings put in a user's words."""

from typing import Any

from pydantic import ValidationError

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.source import Source
from dmctrl.models.field.options import FieldFile
from dmctrl.models.multibody.options import LinkageFile
from dmctrl.rigfile.keys import keys_of, matches
from dmctrl.rigfile.schema import FORMAT, RigFile
from dmctrl.rigfile.yaml_source import Key

_MOST_FINDINGS = 5


def kind_of(data: dict[str, Any]) -> type[FieldFile | LinkageFile]:
    model = data.get("model")
    if isinstance(model, dict) and (str(model.get("type")).strip().lower() == "multibody" or "bodies" in model):
        return LinkageFile
    return FieldFile


def validate(data: dict[str, Any], source: Source) -> FieldFile | LinkageFile:
    version = str(data.get("format"))
    if version.isdecimal() and float(version) > FORMAT:
        raise source.error(("format",), f"this dmctrl reads rig files up to format {FORMAT}. Upgrade dmctrl.")
    root = kind_of(data)
    try:
        return root.model_validate(data, context=source.path and source.path.parent)
    except ValidationError as error:
        findings = error.errors()
    # A misspelt key also shows up as a missing one.
    misspelt = {each["loc"][:-1] for each in findings if each["type"] == "extra_forbidden"}
    findings = [each for each in findings if not (each["type"] == "missing" and each["loc"][:-1] in misspelt)]
    lines = []
    for finding in findings[:_MOST_FINDINGS]:
        key = tuple(part for part in finding["loc"] if part not in ("[key]", "[one]", "[each]"))
        lines.append(f"{source.place(key)}: {_explain(finding, key, root)}")
    raise InputError("\n".join(lines))


def _explain(finding: Any, key: Key, root: type[RigFile]) -> str:
    given, context = quoted(finding["input"]), finding.get("ctx", {})
    match finding["type"]:
        case "extra_forbidden":
            return f"unknown key. {did_you_mean(str(key[-1]), _keys_under(root, key[:-1]))}"
        case "missing":
            return f"this key is required. Add it{f' as format: {FORMAT}' if key == ('format',) else ''}."
        case "value_error":
            return str(context["error"])
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
            return f"{given} is not a choice here. {did_you_mean(str(finding['input']), choices)}"
        case "greater_than":
            return f"{given} is too small. Give more than {context['gt']}."
        case "greater_than_equal":
            return f"{given} is too small. Give at least {context['ge']}."
        case "less_than_equal":
            return f"{given} is past the limit. Give at most {context['le']}."
        case "too_long":
            count = context["actual_length"] or len(finding["input"])  # pydantic may stop counting at the limit
            return f"there are {count} entries. Give {'at most ' * (context['max_length'] > 2)}{context['max_length']}."
        case "too_short":
            return f"there are {context['actual_length']} entries. Give {context['min_length']}."
        case "model_type" | "dict_type":
            return f"{given} stands where keys are expected. Write them as {{key: value}}, or indented below."
        case "list_type":
            return f"{given} stands where a list is expected. Start each entry with '- '."
    return f"{given} does not fit. {finding['msg']}."


def _keys_under(root: type[RigFile], key: Key) -> list[str]:
    return [path[-1] for path in keys_of(root) if matches(path[:-1], key)]

"""Write the files that are made from the code. Run it after changing a rig key or a public docstring."""

import inspect
import json
import re
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import models_json_schema

import dmctrl
from dmctrl.models.field.options import FieldFile
from dmctrl.models.multibody.options import LinkageFile
from dmctrl.rigfile.keys import ANY, KeyPath, keys_of

ROOT = Path(__file__).parents[1]
_KINDS = {"On a grid": FieldFile, "Of a linkage": LinkageFile}
_NOTE = "<!-- Written by docs/generate.py from {}. -->\n"
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "le": "maximum"}


def json_schema() -> str:
    _, whole = models_json_schema([(each, "validation") for each in _KINDS.values()])
    parts = _tidied(whole["$defs"])
    fields, linkage = (parts.pop(each.__name__) for each in _KINDS.values())
    fields["properties"]["model"] = {
        "description": "The structure or the mechanism.",
        "if": {"properties": {"type": {"const": "multibody"}}, "required": ["type"]},
        "then": linkage["properties"]["model"],
        "else": fields["properties"]["model"],
    }
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "dmctrl rig file"}
    return _a_line_a_key(head | fields | {"definitions": parts}).replace("#/$defs/", "#/definitions/") + "\n"


def _a_line_a_key(node: Any, depth: int = 1, holds_keys: bool = False) -> str:
    if not isinstance(node, dict):
        return json.dumps(node)
    texts = (
        json.dumps(each) if holds_keys else _a_line_a_key(each, depth + 1, name == "properties")
        for name, each in node.items()
    )
    return "{" + ",".join(f'\n{"  " * depth}"{name}": {text}' for name, text in zip(node, texts, strict=True)) + "}"


def _tidied(node: Any, holds_names: bool = True) -> Any:
    """Without titles and whole sections as defaults. Pydantic leaves a bound after a validator in its own words."""
    if isinstance(node, list):
        return [_tidied(each, False) for each in node]
    if not isinstance(node, dict):
        return node
    if holds_names:
        return {name: _tidied(each, False) for name, each in node.items()}
    return {
        {"oneOf": "anyOf", **_BOUNDS}.get(word, word): _tidied(each, word == "properties")
        for word, each in node.items()
        if word != "title" and not (word == "default" and (each is None or isinstance(each, dict | list)))
    }


def rig_reference() -> str:
    grid, linkage = (keys_of(each) for each in _KINDS.values())
    lines = [
        "# Rig keys\n",
        _NOTE.format("the schema"),
        "Every key of a [rig file](rig-file.md), in SI units. A channel's values are in the unit of its "
        "[kind](rig-file.md#kinds),\nwhich this page gives as N and m. `NAME` is a name of your own. A required key is "
        "so only where its section is given.\n",
        f"Every file has `format`. {grid['format',].description}",
    ]
    for title, keys in zip(_KINDS, (grid, linkage), strict=True):
        lines += _table(f"model, {title.lower()}", "model", keys, {})
    only = dict.fromkeys(grid.keys() - linkage.keys(), "On a grid only.")
    only |= dict.fromkeys(linkage.keys() - grid.keys(), "On a linkage only.")
    shared = {path: field for path, field in (grid | linkage).items() if not _repeats_a_section(path)}
    for section in dict.fromkeys(path[0] for path in shared if path[0] not in ("format", "model")):
        lines += _table(section, section, shared, only)
    return "\n".join(lines) + "\n"


def _repeats_a_section(path: KeyPath) -> bool:
    return len(path) > 2 and path[0] == "sim" and path[1] in ("initial", "actuators", "sensors")


def _table(title: str, section: str, keys: dict[KeyPath, FieldInfo], notes: dict[KeyPath, str]) -> list[str]:
    lines = [f"\n## {title}\n", f"{keys[section,].description}\n", "| Key | Default | Meaning |", "| --- | --- | --- |"]
    for path, field in keys.items():
        if path[0] == section and len(path) > 1:
            name = ".".join(path[1:]).replace(f"disturbances.{ANY}", "disturbances.0")
            meaning = " ".join(filter(None, [field.description, _choices(field), notes.get(path)]))
            lines.append(f"| `{name}` | {_default(field)} | {meaning} |")
    return lines


def _default(field: FieldInfo) -> str:
    match field.default:
        case bool() | str():
            return f"`{field.default}`".lower()
        case int() | float():
            return f"{field.default:.12g}"
    return "required" if field.is_required() else ""


def _choices(field: FieldInfo) -> str:
    form = TypeAdapter(field.rebuild_annotation()).json_schema()
    names = [f"`{name}`" for each in form.get("anyOf", [form]) for name in each.get("enum", [])]
    is_told = all(name in str(field.description) or name == _default(field) for name in names)
    return "" if is_told else f"One of {', '.join(names)}."


def api_reference() -> str:
    lines = [
        "# Python API\n",
        _NOTE.format("the docstrings"),
        inspect.getdoc(dmctrl),
    ]
    for title, names in dmctrl._API.items():
        lines.append(f"\n## {title}")
        for name in names:
            lines += _entry(name, getattr(dmctrl, name))
    return "\n".join(map(str, lines)) + "\n"


def _entry(name: str, thing: Any) -> list[str]:
    lines = [f"\n### {name}\n"]
    if inspect.isfunction(thing):
        lines.append(f"`{_call(name, thing)}`\n")
    lines.append(str(inspect.getdoc(thing)))
    if inspect.isclass(thing) and thing is not dmctrl.Rig:  # its docstring names the few members that are public
        lines += _members(thing)
    return lines


def _members(kind: type) -> list[str]:
    lines = []
    for name, member in vars(kind).items():
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)):
            shown = name if isinstance(member, property) else re.sub(r"self(, )?", "", _call(name, member))
            lines.append(f"- `{shown}`: {' '.join(str(inspect.getdoc(member)).split())}")
    return lines


def _call(name: str, function: Any) -> str:
    """Without its annotations."""
    plain = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    return re.sub(r"<function .*?>", "...", f"{name}{inspect.Signature(plain)}")


GENERATED = {"config/rig.schema.json": json_schema, "docs/rig-keys.md": rig_reference, "docs/python.md": api_reference}

if __name__ == "__main__":
    for path, make in GENERATED.items():
        (ROOT / path).write_text(make(), encoding="utf-8")

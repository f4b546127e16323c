"""Write the files that are made from the code. Run it after changing a rig key or a public docstring."""

import inspect
import json
import re
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import models_json_schema
from typing_extensions import is_typeddict

import dmctrl
from dmctrl.core.options import ANY, KeyPath
from dmctrl.models.registry import MODELS
from dmctrl.rigfile.schema import file_schema, keys_of

ROOT = Path(__file__).parents[1]
_TYPES = {kind: [name for name in MODELS if MODELS[name] is kind] for kind in MODELS.values()}
_GROUPS = {
    "Rigs": "load_rig Rig init_rig check",
    "Plants and controllers": "Plant LinearSystem Compensator Kalman Lqr Mpc Measurement",
    "Your own pieces": "register MatrixModel Transducer Observer ControlLaw Device",
    "Simulating and planning": "simulate Trajectory plan Plan load_plan sensitivity",
    "Robots": "Robot ik derive_kinematics",
    "Running": "run RunResult run_lockstep rerun serve sweep launch",
    "Logs and plots": "load_log Log recover_log plot",
    "Identifying and tuning": "identify_modes fit_rig tune",
    "Equations and matrices": "derive port_hamiltonian PortHamiltonian state_space",
    "Hardware": "list_ports build_firmware flash_firmware bench codegen",
    "Errors": "DmctrlError InputError NoSolutionError FaultError RunInterrupted",
}
# Their docstrings name the members that are public.
_DESCRIBED = dmctrl.Rig, dmctrl.Plant, dmctrl.Compensator, dmctrl.Kalman, dmctrl.Lqr, dmctrl.Mpc, dmctrl.ControlLaw
CONSTRUCTED = (
    dmctrl.Robot,
    dmctrl.LinearSystem,
    dmctrl.Compensator,
    dmctrl.Kalman,
    dmctrl.Lqr,
    dmctrl.Mpc,
    dmctrl.ControlLaw,
)
_NOTE = "<!-- Written by docs/generate.py from {}. -->\n"
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "le": "maximum"}


def json_schema() -> str:
    default, *others = _TYPES
    _, whole = models_json_schema(
        [(section, "validation") for section in (file_schema(default), *(kind.Options for kind in others))]
    )
    parts = _tidied(whole["$defs"])
    fields, model = parts.pop("RigFile"), {"$ref": f"#/$defs/{default.Options.__name__}"}
    for kind in others:
        condition = {"properties": {"type": {"enum": _TYPES[kind]}}, "required": ["type"]}
        model = {"if": condition, "then": {"$ref": f"#/$defs/{kind.Options.__name__}"}, "else": model}
    fields["properties"]["model"] = {"description": "The structure or the mechanism.", **model}
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "dmctrl rig file"}
    return _a_line_a_key(head | fields | {"definitions": parts}).replace("#/$defs/", "#/definitions/") + "\n"


def _a_line_a_key(node: Any, depth: int = 1, holds_keys: bool = False) -> str:
    if not isinstance(node, dict):
        return json.dumps(node)
    texts = (
        json.dumps(child) if holds_keys else _a_line_a_key(child, depth + 1, name == "properties")
        for name, child in node.items()
    )
    return "{" + ",".join(f'\n{"  " * depth}"{name}": {text}' for name, text in zip(node, texts, strict=True)) + "}"


def _tidied(node: Any, holds_names: bool = True) -> Any:
    """Without titles and whole sections as defaults. Pydantic leaves a bound after a validator in its own words."""
    if isinstance(node, list):
        return [_tidied(child, False) for child in node]
    if not isinstance(node, dict):
        return node
    if holds_names:
        return {name: _tidied(child, False) for name, child in node.items()}
    if node.get("type") in ("number", "integer"):  # or an expression in the parameters
        node = node | {"type": [node["type"], "string"]}
    return {
        {"oneOf": "anyOf", **_BOUNDS}.get(word, word): _tidied(child, word == "properties")
        for word, child in node.items()
        if word != "title" and not (word == "default" and (child is None or isinstance(child, dict | list)))
    }


def rig_reference() -> str:
    by_kind = {kind: keys_of(kind) for kind in _TYPES}
    every = {path: field for keys in by_kind.values() for path, field in keys.items()}
    lines = [
        "# Rig keys\n",
        _NOTE.format("the schema"),
        "Every key of a [rig file](rig-file.md), in SI units. A channel's values are in the unit of its "
        "[kind](rig-file.md#kinds),\nwhich this page gives as N and m. `NAME` is a name of your own. A required key is "
        "so only where its section is given.\n",
        f"Every file has `format`. {every['format',].description}",
    ]
    for kind, keys in by_kind.items():
        lines += _table(f"model: {kind.noun}", "model", keys, {})
    takers = {path: [kind.noun for kind, keys in by_kind.items() if path in keys] for path in every}
    only = {path: f"Only for {_either(nouns)}." for path, nouns in takers.items() if len(nouns) < len(by_kind)}
    shared = {path: field for path, field in every.items() if not _repeats_a_section(path)}
    for section in dict.fromkeys(path[0] for path in shared if path[0] not in ("format", "model")):
        lines += _table(section, section, shared, only)
    return "\n".join(lines) + "\n"


def _repeats_a_section(path: KeyPath) -> bool:
    return len(path) > 2 and path[0] == "sim" and path[1] in ("initial", "actuators", "sensors", "loads")


def _either(nouns: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(nouns[:-1]), nouns[-1]]))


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
    names = [f"`{name}`" for choice in form.get("anyOf", [form]) for name in choice.get("enum", [])]
    is_told = all(name in str(field.description) or name == _default(field) for name in names)
    return "" if is_told else f"One of {', '.join(names)}."


def api_reference() -> str:
    lines = [
        "# Python API\n",
        _NOTE.format("the docstrings"),
        inspect.getdoc(dmctrl),
    ]
    for title, names in _GROUPS.items():
        lines.append(f"\n## {title}")
        for name in names.split():
            lines += _entry(name, getattr(dmctrl, name))
    return "\n".join(map(str, lines)) + "\n"


def _entry(name: str, thing: Any) -> list[str]:
    lines = [f"\n### {name}\n"]
    if inspect.isfunction(thing) or thing in CONSTRUCTED:
        lines.append(f"`{_call(name, thing)}`\n")
    lines.append(str(inspect.getdoc(thing)))
    if inspect.isfunction(thing) and is_typeddict(result := inspect.signature(thing).return_annotation):
        lines.append(f"\nThe result's keys: {', '.join(f'`{key}`' for key in result.__annotations__)}.")
    if inspect.isclass(thing) and thing not in _DESCRIBED:
        lines += _members(thing)
    return lines


def _members(kind: type) -> list[str]:
    lines = []
    for name, member in vars(kind).items():
        if not name.startswith("_") and (inspect.isfunction(member) or isinstance(member, property)) and member.__doc__:
            shown = name if isinstance(member, property) else re.sub(r"self(, )?", "", _call(name, member))
            lines.append(f"- `{shown}`: {' '.join(str(inspect.getdoc(member)).split())}")
    return lines


def _call(name: str, function: Any) -> str:
    """Without its annotations."""
    parameters = inspect.signature(function).parameters.values()
    plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return re.sub(r"<function .*?>|<factory>", "...", f"{name}{inspect.Signature(plain)}")


GENERATED = {"config/rig.schema.json": json_schema, "docs/rig-keys.md": rig_reference, "docs/python.md": api_reference}

if __name__ == "__main__":
    for path, make in GENERATED.items():
        (ROOT / path).write_text(make(), encoding="utf-8")

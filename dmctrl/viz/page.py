"""A report as one HTML file that needs nothing else. Every value in it is escaped."""

import base64
from collections.abc import Mapping
from html import escape
from typing import Any, Literal

import numpy as np
import yaml

from dmctrl.core import audit
from dmctrl.log.reader import Log
from dmctrl.planning.trajectory import Plan, Trajectory

_HEAD = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { max-width: 1100px; margin: 0 auto; padding: 16px; font: 15px system-ui, sans-serif; color: #1c2128; }
img { display: block; max-width: 100%; margin: 16px 0; }
table { border-collapse: collapse; }
th, td { padding: 3px 24px 3px 0; border-bottom: 1px solid #e4e7eb; text-align: left; vertical-align: top; }
pre { padding: 12px; background: #f4f5f7; overflow-x: auto; }
</style>
"""
_RESULTS = "stop_reason", "fault", "disarm_confirmed", "ticks", "missed", "underruns", "late_commands", "failed_solves"
_AUDITED: dict[Literal["disturbances", "dissipated", "stored", "residual"], str] = {
    "disturbances": "energy from disturbances",
    "dissipated": "energy dissipated",
    "stored": "change in stored energy",
    "residual": "residual of the balance",
}


def _facts(source: Trajectory | Log) -> dict[str, Any]:
    meta = source.meta
    if isinstance(source, Log):
        facts = {key: meta[key] for key in ("controller", "port", "lockstep")} | {"duration (s)": source.t[-1]}
        facts |= {key: source.result.get(key) for key in _RESULTS}
        facts |= {f"compute, {key} (us)": value for key, value in source.result.get("compute_us", {}).items()}
        facts["log"] = None if source.complete else "cut short or damaged, and read up to that point"
    else:
        facts = {"steps": len(source.t), "duration (s)": source.t[-1]}
    if isinstance(source, Plan):
        facts |= {"cost": source.cost, "settled": source.settled}
        facts["warnings"] = " ".join(meta.get("warnings", ())) or None
    return facts | _energy_facts(source) | {"dmctrl": meta["version"]}


def _energy_facts(source: Trajectory | Log) -> dict[str, Any]:
    if source.energy is None or source.energy_flows is None:
        return {}
    if not len(known := np.flatnonzero(np.isfinite(source.energy + source.energy_flows[:, -1]))):
        return {}
    names, (first, last) = [actuator["name"] for actuator in source.meta["actuators"]], source.energy[known[[0, -1]]]
    totals = audit.totals(names, first, last, source.energy_flows[known[-1]] - source.energy_flows[known[0]])
    return {
        "final over initial energy": audit.ratio(first, last, source.meta["rest_energy"]),
        "initial energy (J)": totals["initial"],
        **{f"energy supplied by {name} (J)": work for name, work in totals["supplied"].items()},
        **{f"{label} (J)": totals[key] for key, label in _AUDITED.items()},
    }


def _cell(value: object) -> str:
    return "" if value is None else escape(f"{value:.6g}" if isinstance(value, float) else str(value))


def page(sources: Mapping[str, Trajectory | Log], charts: bytes, animation: bytes | None) -> bytes:
    """`sources` by label; `charts` is a PNG and `animation` a GIF."""
    title, facts = escape(", ".join(sources)), [_facts(source) for source in sources.values()]
    parts = [_HEAD, f"<title>{title}</title></head><body><h1>{title}</h1><table>"]
    if len(sources) > 1:
        parts.append(f"<tr><th></th>{''.join(f'<th>{escape(label)}</th>' for label in sources)}</tr>")
    for key in dict.fromkeys(key for column in facts for key, value in column.items() if value is not None):
        cells = "".join(f"<td>{_cell(column.get(key))}</td>" for column in facts)
        parts.append(f"<tr><th>{escape(key)}</th>{cells}</tr>")
    parts.append("</table>")
    for kind, data, text in (("png", charts, "Charts against time"), ("gif", animation, "The moving shape")):
        if data:
            parts.append(f'<img alt="{text}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">')
    for label, source in sources.items():
        rig = yaml.safe_dump(source.meta["rig"], sort_keys=False, allow_unicode=True, default_flow_style=None)
        parts.append(f"<details><summary>The rig of {escape(label)}</summary><pre>{escape(rig)}</pre></details>")
    return "\n".join([*parts, "</body></html>\n"]).encode(errors="backslashreplace")

"""Plans, simulations and logs as the plain values of a report."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import yaml

from dmctrl.core import audit
from dmctrl.core.types import Array
from dmctrl.log.reader import Log
from dmctrl.planning.trajectory import Plan, Trajectory
from dmctrl.viz import charts, streams
from dmctrl.viz.charts import Curve
from dmctrl.viz.frames import frames_of
from dmctrl.viz.series import Series, series_of
from dmctrl.viz.verdict import Verdict, sentence, verdict_of

MOST_RUNS = 10  # one for each colour
_MOST_VALUES, _FEWEST_BINS = 4_000_000, 3000  # of all the curves; and of one that is thinned
_MOST_FRAMES, _MOST_JOINTS = 900, 8
_COUNTS = {
    "ticks": "Ticks",
    "missed": "Ticks missed",
    "underruns": "Periods with no force",
    "late_commands": "Late commands",
    "failed_solves": "Failed solves",
}
_AUDITED: dict[Literal["initial", "disturbances", "dissipated", "stored", "residual"], str] = {
    "initial": "Energy at the start",
    "disturbances": "Energy from disturbances",
    "dissipated": "Energy dissipated",
    "stored": "Change in the stored energy",
    "residual": "Residual of that balance",
}


def report_of(sources: Mapping[str, Trajectory | Log]) -> dict[str, Any]:
    """`sources` are by label."""
    runs = [series_of(source, label) for label, source in sources.items()]
    tables, curves, described = {}, dict[str, list[Curve]](), []
    for number, (run, source) in enumerate(zip(runs, sources.values(), strict=True)):
        columns, curves[run.label] = dict(_tables(source, run)), []
        for curve in _curves(source, run):
            if curve.stream in columns:
                curves[run.label].append(curve._replace(stream=f"{number}.{curve.stream}"))
        width = sum(values.shape[1] for _, values in columns.values())
        bins = max(_MOST_VALUES // (2 * len(runs) * max(width, 1)), _FEWEST_BINS)
        for name, (t, values) in columns.items():
            if name == "spectra":
                tables[f"{number}.{name}"] = streams.spectra(
                    t[len(t) // 2 :], values[len(t) // 2 :], run.meta["period"]
                )
            else:
                tables[f"{number}.{name}"] = streams.packed(*streams.thinned(t, values, bins))
        described.append(_described(source, run))
    drawn = charts.overlaid(curves) if len(runs) > 1 else charts.charts_of(*curves.values())
    span = [min(run.held_from[0] for run in runs), max(run.t[-1] for run in runs)]
    return {"runs": described, "streams": tables, "charts": drawn, "span": span}


def _joints(run: Series) -> list[str]:
    return [] if len(run.x) or run.U is None else (run.meta.get("joints") or run.meta["coordinates"])[:_MOST_JOINTS]


def _tables(source: Trajectory | Log, run: Series) -> Iterator[tuple[str, tuple[Array, Array]]]:
    columns = {"sensors": run.sensors, "spectra": run.sensors, "forces": run.forces, "estimates": run.estimates}
    if run.energy is not None:
        columns["energy"] = {"": np.abs(run.energy)}
    if run.U is not None:
        columns["joints"] = {name: run.U[:, run.meta["coordinates"].index(name)] for name in _joints(run)}
    if isinstance(source, Log):
        columns["timing"] = {"compute": 1e3 * source.compute, "gap": 1e3 * np.diff(source.arrival, prepend=np.nan)}
    else:
        columns["outputs"] = source.outputs
    for name, by_name in columns.items():
        if by_name:
            yield name, (run.held_from if name == "forces" else run.t, np.column_stack(list(by_name.values())))


def _curves(source: Trajectory | Log, run: Series) -> Iterator[Curve]:
    yield from charts.sensor_curves(run.meta)
    yield from (curve for curve in charts.force_curves(run.meta) if curve.name in run.forces)
    yield Curve(charts.ENERGY, "energy", "J", "energy", 0)
    yield from (Curve("Coordinates", name, "m or rad", "joints", at, at) for at, name in enumerate(_joints(run)))
    if isinstance(source, Log):
        yield from charts.run_curves(run.meta)
    else:
        outputs = enumerate(run.meta.get("outputs", ()))
        yield from (Curve("Outputs", keys["name"], keys["unit"], "outputs", at, at) for at, keys in outputs)


def _described(source: Trajectory | Log, run: Series) -> dict[str, Any]:
    verdict, figures = _of_log(source) if isinstance(source, Log) else _of_motion(source)
    energy_lines, energy_figures = _of_energy(source)
    verdict["lines"] += energy_lines
    shift = float(run.t[0] - source.t[0])
    return {
        "label": run.label,
        "verdict": verdict,
        "figures": figures | energy_figures | {"Made by": f"dmctrl {source.meta['version']}"},
        "actions": [[t + shift, text] for t, text in source.actions] if isinstance(source, Log) else [],
        "rig": yaml.safe_dump(source.meta["rig"], sort_keys=False, allow_unicode=True, default_flow_style=None),
        "animation": _animation(run),
    }


def _of_log(log: Log) -> tuple[Verdict, dict[str, str]]:
    meta, result = log.meta, log.result
    verdict = verdict_of(result, float(log.t[-1]))
    if not log.complete and verdict["word"] != "cut short":
        verdict["lines"].append("The log is cut short or damaged, and was read up to that point.")
    pace = "in lockstep" if meta["lockstep"] else "in real time"
    figures = {"Controller": meta["controller"], "Port": f"{meta['port']}, {pace}"}
    shares = dict[str, float]()
    for kind, channels, values in (
        ("sensor", meta["sensors"], log.sensors),
        ("actuator", meta["actuators"], log.forces),
    ):
        for keys in channels:
            known = np.abs(values[keys["name"]][np.isfinite(values[keys["name"]])])
            if len(known):
                rms, unit = np.sqrt(np.mean(known[len(known) // 2 :] ** 2)), keys["unit"]
                figures[f"{sentence(kind)} {keys['name']}"] = (
                    f"peak {known.max():.3g} {unit}, rms of the last half {rms:.3g} {unit}"
                )
                shares |= {keys["name"]: known.max() / keys["limit"]} if keys.get("limit") else {}
    if any(shares.values()):
        name = max(shares, key=shares.__getitem__)
        verdict["lines"].append(f"The largest force was {100 * shares[name]:.0f} % of the limit, at '{name}'.")
    figures |= {f"Last estimate of {name}": f"{value:.5g}" for name, value in result.get("estimates", {}).items()}
    figures |= {label: str(result[key]) for key, label in _COUNTS.items() if key in result}
    if times := result.get("compute_us"):
        figures["Compute time"] = f"mean {times['mean']:.0f} us, longest {times['max']:.0f} us"
    return verdict, figures


def _of_motion(motion: Trajectory) -> tuple[Verdict, dict[str, str]]:
    span = f"{len(motion.t)} steps, to {motion.t[-1]:.4g} s"
    if not isinstance(motion, Plan):
        return Verdict(tone="plain", word="simulation", lines=[f"This is a simulation of {span}."]), {}
    lines = [
        f"This is a plan of {span}.",
        f"From the settle step on, its mean distance from the target is at most {motion.settled:.3g}.",
        *map(sentence, motion.meta.get("warnings", ())),
    ]
    return Verdict(tone="plain", word="plan", lines=lines), {"Cost": f"{motion.cost:.6g}"}


def _of_energy(source: Trajectory | Log) -> tuple[list[str], dict[str, str]]:
    if source.energy is None or source.energy_flows is None:
        return [], {}
    if not len(known := np.flatnonzero(np.isfinite(source.energy + source.energy_flows[:, -1]))):
        return [], {}
    names, (first, last) = [actuator["name"] for actuator in source.meta["actuators"]], source.energy[known[[0, -1]]]
    rest = source.meta["rest_energy"]
    flows = source.energy_flows[known[-1]] - source.energy_flows[known[0]]
    totals, ratio = audit.totals(names, first - rest, last - rest, flows), audit.ratio(first, last, rest)
    figures = {f"Work of {name}": f"{work:.4g} J" for name, work in totals["supplied"].items()}
    figures |= {label: f"{totals[key]:.4g} J" for key, label in _AUDITED.items()}
    if ratio is None:
        return [], figures
    left = f"{ratio:.3g} times" if ratio > 1 else f"{100 * ratio:.3g} % of"
    return [f"It ended with {left} its initial energy."], figures


def _animation(run: Series) -> dict[str, Any] | None:
    if (drawing := run.drawing()).layout is None or run.U is None or not np.isfinite(run.U).all():
        return None
    times, skips = frames_of(run, run.U, run.t[0], run.t[-1], _MOST_FRAMES)
    rows = np.unique(np.searchsorted(run.t, times - (run.t[1] - run.t[0]) / 2).clip(0, len(run.t) - 1))
    return {
        "layout": drawing.layout,
        "frames": streams.packed(run.t[rows], drawing.values(run.U[rows])),
        "skips": skips,
    }

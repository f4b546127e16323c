"""The charts of the console and of a report, as plain values for their script."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple


class Curve(NamedTuple):
    group: str  # curves of one group and unit share a chart
    name: str
    unit: str
    stream: str
    column: int
    colour: int = 0
    limit: float | None = None  # either way
    is_dashed: bool = False


SENSORS, FORCES, EXCITERS, ENERGY, TIMING = "Sensors", "Forces", "Driven loads", "Energy above rest", "Tick timing"
SPECTRA, ESTIMATES = "Spectra", "Estimate"
_LOGARITHMIC, _HELD = {ENERGY, TIMING, SPECTRA}, {FORCES, EXCITERS}
_ORDER = SENSORS, FORCES, SPECTRA, EXCITERS, ENERGY, ESTIMATES, TIMING


def sensor_curves(meta: Mapping[str, Any]) -> Iterator[Curve]:
    for column, sensor in enumerate(meta["sensors"]):
        keys = meta["rig"].get("sensors", {}).get(sensor["name"], {})
        yield Curve(
            SENSORS, sensor["name"], sensor["unit"], "sensors", column, column, keys.get("trip") or keys.get("range")
        )
        yield Curve(SPECTRA, sensor["name"], f"{sensor['unit']}/\N{SQUARE ROOT}Hz", "spectra", column, column)


def force_curves(meta: Mapping[str, Any]) -> Iterator[Curve]:
    outputs = [
        *((FORCES, keys) for keys in meta["actuators"]),
        *((EXCITERS, keys) for keys in meta.get("exciters", ())),
    ]
    for column, (group, keys) in enumerate(outputs):
        yield Curve(group, keys["name"], keys["unit"], "forces", column, column, keys.get("limit"))


def run_curves(meta: Mapping[str, Any]) -> Iterator[Curve]:
    """Of the loop itself."""
    for column, name in enumerate(meta.get("estimates", ())):
        yield Curve(ESTIMATES, name, f"of {name}", "estimates", column, column)
    yield Curve(TIMING, "compute", "ms", "timing", 0, 0)
    yield Curve(TIMING, "between ticks", "ms", "timing", 1, 1, 1e3 * meta["period"])


def _chart(title: str, curves: Sequence[Curve]) -> dict[str, Any]:
    group, unit = curves[0].group, curves[0].unit
    return {
        "title": title,
        "unit": unit,
        "isSpectrum": group == SPECTRA,
        "isLogarithmic": group in _LOGARITHMIC,
        "isHeld": group in _HELD,
        "curves": [curve._asdict() for curve in curves],
    }


def _rank(curve: Curve) -> int:
    return _ORDER.index(curve.group) if curve.group in _ORDER else -1


def charts_of(curves: Iterable[Curve]) -> list[dict[str, Any]]:
    by_chart: dict[tuple[str, str], list[Curve]] = {}
    for curve in sorted(curves, key=_rank):
        by_chart.setdefault((curve.group, curve.unit), []).append(curve)
    return [_chart(group, members) for (group, _), members in by_chart.items()]


def overlaid(runs: Mapping[str, Iterable[Curve]]) -> list[dict[str, Any]]:
    """A chart for each channel, and a colour for each run."""
    by_chart: dict[tuple[int, str, str], list[Curve]] = {}
    for colour, (label, curves) in enumerate(runs.items()):
        for curve in curves:
            title = curve.group if curve.group == ENERGY else f"{curve.group}: {curve.name}"
            by_chart.setdefault((_rank(curve), title, curve.unit), []).append(curve._replace(name=label, colour=colour))
    return [_chart(key[1], by_chart[key]) for key in sorted(by_chart, key=lambda key: key[0])]

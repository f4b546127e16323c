"""A modal rig from another tool's frequency responses or signals. What such a file cannot know is left blank."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.source import Key
from dmctrl.core.types import Array, Complex
from dmctrl.identify.analysis import Analysis
from dmctrl.identify.delays import best_delay, is_better
from dmctrl.identify.residues import Lines, ResidueFit, first_weights, lines_of_recording, lines_of_response
from dmctrl.identify.shapes import shapes_of
from dmctrl.jobs.modal_rigs.draft import (
    NO_MASSES,
    POOR_MISFIT,
    STEPS_A_CYCLE,
    Draft,
    driven_only,
    modes_keys,
    poles_of,
    residual_keys,
)
from dmctrl.rigfile.blanks import BLANK
from dmctrl.rigfile.writing import flow
from dmctrl.tables import units

_MOTIONS = {"m": "displacement", "m/s": "velocity", "m/s^2": "acceleration"}  # in the order of their derivatives
_PART = re.compile(r"(?i)\.re( \d+)?$|(?<![a-z])(re(al)?|mag(nitude)?|gain|amplitude)(?![a-z])")
_LONGEST_POINT = 50
_MOST_MASS_LINE = 0.05  # of the largest residue, which has the same unit
_LONGEST_DELAY = 10  # rad at the highest mode


class _Scale(NamedTuple):
    rates: int  # how often the displacement is differentiated
    size: float  # of the file's unit, in SI units


class _Measurement(NamedTuple):
    lines: Lines
    pairs: list[list[tuple[str, str]]]  # for each output and input, the point of the response and that of the force
    units: list[list[str]]  # likewise


def scale_of(unit: str) -> _Scale | None:
    """Of a response for a unit of force, such as g/N or (mm/s)/lbf."""
    motion, _, force = unit.rpartition("/")
    per = units.size(force, "N")
    sizes = (_Scale(rates, size / per) for rates, si in enumerate(_MOTIONS) if per and (size := units.size(motion, si)))
    return next(sizes, None)


def check_unit(unit: str) -> None:
    if not scale_of(unit):
        raise InputError(f"--unit {quoted(unit)} is no motion over a force. Write one such as m/N, mm/s/N or g/N.")


def draft_from_measurement(analysis: Analysis, unit: str | None, is_held: bool) -> Draft:
    poles = poles_of(analysis)
    lines, pairs, stated = _measurement(analysis, poles, is_held)
    lines = lines.thinned(poles, analysis.fit.spectra.frequency_hz[-1])
    known = [[scale for text in row if (scale := scale_of(unit or text))] for row in stated]
    if is_known := all(len(row) == len(pairs[0]) for row in known):
        fit = _fitted(lines, poles, [row[0].rates for row in known], has_residual=True)
        sizes = np.array([[scale.size for scale in row] for row in known])
        rates = [row[0].rates for row in known]
    else:
        fits = [_fitted(lines, poles, [rates] * len(pairs), has_residual=False) for rates in range(len(_MOTIONS))]
        rates = [int(np.argmin([fit.solution.cost for fit in fits]))] * len(pairs)
        fit, sizes = _fitted(lines, poles, rates, has_residual=True), np.ones((len(pairs), len(pairs[0])))
    fit, warnings = driven_only(fit)
    read_at, driven_at = (list(dict.fromkeys(pair[end] for row in pairs for pair in row)) for end in (0, 1))
    indices = np.array([[(read_at.index(one), driven_at.index(other)) for one, other in row] for row in pairs])
    places = indices[..., 0], indices[..., 1]

    def by_points(values: Array, unknown: float) -> Array:
        matrix = np.full((len(read_at), len(driven_at), *values.shape[2:]), unknown)
        matrix[places] = (values.T * sizes.T).T
        return matrix

    count, shared = len(fit.poles), [point for point in read_at if point in driven_at]
    residues = by_points(fit.solution.values[..., :count], 0.0)
    errors = by_points(fit.solution.errors[..., :count], np.inf)
    collocated = [(read_at.index(point), driven_at.index(point)) for point in shared]
    sign = -1 if sum(np.sign(residues[pair]).sum() for pair in collocated) < 0 else 1
    warnings += ["the driving point moves against its force, so the responses' signs were reversed."] * (sign < 0)
    read, driven = shapes_of(sign * residues, errors, collocated)
    shapes = dict(zip([*read_at, *driven_at], [*read, *driven], strict=True))
    products = (
        sign * np.array([[shapes[one] * shapes[other] for one, other in row] for row in pairs]) / sizes[..., None]
    )
    residual = sign * by_points(fit.residual_beside(products), 0.0)
    misfit = fit.misfit(np.einsum("loit,oit->lo", fit.columns[..., :count], products), fit.columns[..., [count]])
    mass_lines, doubts = np.abs(fit.solution.values[..., -1]), 3 * fit.solution.errors[..., -1]
    if (mass_lines > doubts + _MOST_MASS_LINE * np.abs(products).max(axis=2)).any():
        warnings.append(
            "the response has a mass line, from rigid motion or from modes under the band, and the rig lacks it. So it "
            "is wrong between its peaks: measure from below the lowest mode, that of any suspension included."
        )
    if misfit > POOR_MISFIT:
        warnings.append(f"real modes miss {misfit:.0%} of the response. Look at --plot before you close the loop.")
    modes = modes_keys(fit.poles, shapes)
    model = {"type": "modal", "step": _step_s(modes[-1]["frequency"]), "modes": modes}
    heading = [f"Replace each {BLANK} with your rig's own value. Until then every command refuses this file."]
    keys, comments = _blank_channels(driven_at[0], read_at[0], list(_MOTIONS)[rates[0]] if is_known else "")
    if is_known:
        model |= residual_keys(residual, read_at, driven_at)
        heading += [] if shared else [NO_MASSES]
    else:
        guess = f"{list(_MOTIONS)[rates[0]]}/N"
        heading.append(
            "The file does not give its unit as a motion over a force, so the shapes have no scale, and their values "
            f"where the force acts are blank. Those in the comments hold only if the unit is {guess}. To have them "
            "filled in, run the command again with the true unit, such as --unit g/N."
        )
        warnings.append("the file's unit is not known, so the shapes have no scale. Give it with --unit, such as g/N.")
        for place, mode in enumerate(modes):
            for point in driven_at:
                comments["model", "modes", place, "shape", point] = f"{mode['shape'][point]:g} if the unit is {guess}"
                mode["shape"][point] = BLANK
    heading += _how_to_shake(driven_at[0], modes[0]["frequency"])
    return Draft({"format": 1, "model": model, **keys}, heading, comments, misfit, warnings)


def _measurement(analysis: Analysis, poles: Complex, is_held: bool) -> _Measurement:
    if (recording := analysis.recording) is None:
        assert analysis.spectra is not None
        spectra = analysis.spectra
        ends = [_PART.sub("", name).partition("/") for name in spectra.names]
        read = [name for name, _, _ in ends]
        if not all(reference for _, _, reference in ends):
            read = _points(read, "point")
        pairs = [[(_point(one), _point(other) or "drive")] for one, (_, _, other) in zip(read, ends, strict=True)]
        return _Measurement(
            lines_of_response(spectra.frequency_hz, spectra.outputs), pairs, [[unit] for unit in analysis.units]
        )
    names = _points([*recording.outputs, *recording.inputs], "point")
    read, driven = names[: len(recording.outputs)], names[len(recording.outputs) :]
    motions = [
        next(filter(None, (units.name_and_unit(name, recording.output_units[name], si)[1] for si in _MOTIONS)), "")
        for name in recording.outputs
    ]
    forces = [units.name_and_unit(name, recording.input_units[name], "N")[1] for name in recording.inputs]
    return _Measurement(
        lines_of_recording(recording, poles, is_held),
        [[(one, other) for other in driven] for one in read],
        [[f"{motion}/{force}" for force in forces] for motion in motions],
    )


def _point(name: str) -> str:
    return " ".join(name.strip(" _.").split())[:_LONGEST_POINT]


def _points(names: list[str], prefix: str) -> list[str]:
    """Numbered, unless each has a word of its own."""
    points = list(map(_point, names))
    if len({*points, "drive"}) > len(points) and all(re.search(r"[^\W\d]", point) for point in points):
        return points
    return [f"{prefix}{number}" for number in range(1, len(names) + 1)]


def _fitted(lines: Lines, poles: Complex, rates: list[int], has_residual: bool) -> ResidueFit:
    """The instruments' own delay is fitted, and then left behind with them."""

    def drives(delay_s: float, s: Complex) -> Complex:
        lag = 1 / (1 + s * delay_s) if lines.hold_s else np.exp(-s * delay_s)
        return np.tile(lag[:, None], lines.inputs.shape[1])

    def reads(s: Complex) -> Complex:
        return s[:, None] ** np.array(rates)

    fit = ResidueFit(lines, poles, partial(drives, 0.0), reads, first_weights(lines), (0, -2) if has_residual else ())
    if not has_residual:
        return fit
    plain = fit = fit.reweighted()
    omega = np.abs(poles).max()

    def delayed(delay_s: float) -> ResidueFit:
        return replace(plain, drives=partial(drives, delay_s))

    # Past a quarter of a turn a delay may pass for a change of sign, so a longer one must earn its place.
    for turn, share in ((1.5, 0.9), (_LONGEST_DELAY, 0.5)):
        trial = delayed(best_delay(delayed, 0.0 if lines.hold_s else -turn / omega, turn / omega, omega))
        fit = trial if is_better(trial, fit, share) else fit
    return fit.reweighted()


def _step_s(highest_hz: float) -> float:
    """A round one, so that most periods are multiples of it."""
    longest_s = min(1 / (STEPS_A_CYCLE * highest_hz), 1e-3)
    exponent = math.floor(math.log10(longest_s) + 1e-9)
    return max(step for digit in (1, 2.5, 5) if (step := float(f"{digit}e{exponent}")) <= longest_s * (1 + 1e-9))


def _how_to_shake(point: str, hertz: float) -> list[str]:
    """As comments: the sizes must suit the sensor's range, which is still blank."""
    return [
        "The simulated rig starts at rest, so a run shows nothing until you pluck it (m) or load it (N). Add one of:",
        "initial: {displacement: {mode1: 1e-4}}",
        f"loads: {{shaker: {{point: {flow(point)}, tone: {hertz:.4g}, amplitude: 0.01}}}}",
    ]


def _blank_channels(driven_at: str, read_at: str, si: str) -> tuple[dict[str, Any], dict[Key, str]]:
    sensor = {"point": read_at, "kind": _MOTIONS.get(si, BLANK), "range": BLANK, "noise": BLANK}
    keys = {
        "actuators": {"actuator": {"point": driven_at, "full_scale": BLANK}},
        "sensors": {"sensor": sensor},
        "control": {"period": BLANK},
    }
    comments: dict[Key, str] = {
        ("actuators", "actuator", "point"): "or any other point of the shapes",
        ("actuators", "actuator", "full_scale"): "the force at the board's full output (N)",
        ("sensors", "sensor", "kind"): "what the rig's sensor reads: displacement, velocity or acceleration",
        ("sensors", "sensor", "range"): "its reading at the board's full input, in SI units",
        ("sensors", "sensor", "noise"): "its rms at rest, in the same unit",
        ("control", "period"): "the board's sample period (s), a whole multiple of model.step",
    }
    return keys, comments

"""The likely cause, once the on-off test has found that feedback does not damp the rig."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dmctrl.core.types import Array
from dmctrl.runtime.link import Fault
from dmctrl.runtime.monitor.modal_table import ModalTable
from dmctrl.runtime.monitor.on_off_test import Finding, Line, Verdict
from dmctrl.runtime.monitor.polarity import Reversal

_OFF_MODEL, _FAR_OFF = 0.02, 0.04  # a frequency's error. Past the second, the modes' shapes tell nothing
_SAME_SHAPE, _OTHER_SHAPE = 0.97, 0.9  # in the modal assurance criterion
_STEADY = 0.05  # a line with a larger residual is noise, or two lines
_BETTER, _PLAIN = 3.0, 4.0  # than the rig as wired; and that one's misfit, in errors

_SYMPTOMS = {
    Verdict.FEEDS: "feedback feeds the vibration at {:.4g} Hz",
    Verdict.SUSTAINS: "feedback keeps up a vibration at {:.4g} Hz, which stops when the force does",
    Verdict.OPPOSES: "part of the feedback works against the rest at {:.4g} Hz",
    Verdict.IDLES: "feedback pushes on the vibration at {:.4g} Hz, and does not damp it",
}


class Channels(NamedTuple):
    actuators: Sequence[str]
    sensors: Sequence[str]
    period_s: float


def _steady(finding: Finding) -> list[Line]:
    return sorted((line for line in finding.lines if line.residual < _STEADY), key=lambda line: line.turn)


def shows_a_reversal(finding: Finding, table: ModalTable) -> bool:
    """Feedback may damp on the whole, while one actuator works against the others."""
    lines = [line for line in _steady(finding) if line.slope < 0]
    if not lines or finding.lines[0].slope >= 0 or len(table.drives.T) < 2:
        return False
    ratio, modes = _frequency_ratio(np.array([line.turn for line in lines]), table)
    return abs(ratio - 1) < _FAR_OFF and _actuator_gains(lines, modes, table, _PLAIN).min() < 0


def diagnose(finding: Finding, table: ModalTable, channels: Channels) -> Fault:
    def hertz(turns: Sequence[float] | Array) -> str:
        return ", ".join(f"{turn / (2 * np.pi * channels.period_s):.4g}" for turn in turns)

    symptom = _SYMPTOMS[finding.verdict].format(finding.lines[0].turn / (2 * np.pi * channels.period_s))
    if finding.verdict is Verdict.SUSTAINS:
        nearest = table.turns[table.nearest(finding.lines[0].turn)]
        return Fault(
            "growth",
            f"{symptom}. The model's nearest mode is at {hertz([nearest])} Hz. "
            "Check the model with 'dmctrl identify', and each channel's sign, calibration and bandwidth.",
        )
    lines = _steady(finding) or finding.lines[:1]
    turns = np.array([line.turn for line in lines])
    ratio, modes = _frequency_ratio(turns, table)
    symptom += f". The rig rings at {hertz(turns)} Hz, where the model has {hertz(table.turns[modes])} Hz"
    error = abs(ratio - 1)
    if error < _FAR_OFF and (
        fault := _of_sensors(lines, modes, table, channels.sensors)
        or _of_actuators(lines, modes, table, channels.actuators)
    ):
        return Fault(fault.reason, f"{symptom}. {fault}")
    if error > _OFF_MODEL:
        # Only the fundamental tells which mode a line is.
        size = f"about {ratio**2:.2g} times" if modes[0] == 0 else "not"
        return Fault(
            "mismatch", f"{symptom}. So its stiffness is {size} the model's. Fit the model with 'dmctrl identify'."
        )
    fix = "Check the controller's sign, each channel's place and bandwidth, and the model's parameters."
    return Fault("growth", f"{symptom}. {fix}")


def reversal_fault(reversal: Reversal, channels: Channels) -> Fault:
    symptom = "the rig answers the force of feedback with the wrong sign"
    if reversal.sensors:
        return Fault("reversed", f"{symptom}. {_reversed_sensor(channels.sensors[reversal.sensors[0]])}")
    return Fault("reversed", f"{symptom}. {_reversed_actuators([channels.actuators[at] for at in reversal.actuators])}")


def _frequency_ratio(turns: Array, table: ModalTable) -> tuple[float, list[int]]:
    """The factor that takes the model's frequencies nearest to these, and the mode that each one then is."""
    ratios = (turns[:, None] / table.turns).ravel()
    misfits = np.abs(np.log(turns[:, None, None] / np.outer(ratios, table.turns))).min(axis=2).mean(axis=0)
    # A string's lines at twice the stiffness are every second one at half of it. The lower modes are the likelier.
    ratio = float(ratios[(misfits + 0.03 * np.abs(np.log(ratios)) - 0.005 * np.log(ratios)).argmin()])
    return ratio, [table.nearest(turn / ratio) for turn in turns]


def _rewirings(names: Sequence[str]) -> Iterator[tuple[Array, Fault]]:
    same = np.eye(len(names))
    for place, name in enumerate(names):
        yield same - 2 * np.diag(same[place]), Fault("reversed", _reversed_sensor(name))
    for one, other in combinations(range(len(names)), 2):
        swap = same.copy()
        swap[[one, other]] = same[[other, one]]
        cause = f"Sensors '{names[one]}' and '{names[other]}' seem swapped."
        yield swap, Fault("mismatch", f"{cause} Check their channels.")


def _of_sensors(lines: list[Line], modes: list[int], table: ModalTable, names: Sequence[str]) -> Fault | None:
    measured = np.array([line.shape / np.linalg.norm(line.shape) for line in lines])
    modelled = table.shapes[modes] / np.linalg.norm(table.shapes[modes], axis=1, keepdims=True)

    def assurance(wiring: Array) -> float:
        return float(np.mean(np.abs((measured.conj() * (modelled @ wiring)).sum(axis=1)) ** 2))

    best = max(_rewirings(names), key=lambda rewiring: assurance(rewiring[0]))
    return best[1] if assurance(np.eye(len(names))) < _OTHER_SHAPE and assurance(best[0]) > _SAME_SHAPE else None


def _actuator_gains(lines: list[Line], modes: list[int], table: ModalTable, least_misfit: float = 0.0) -> Array:
    """Each hypothesis is a gain for every actuator, and predicts each line's step. The default is all ones."""
    amplitudes = [
        np.linalg.lstsq(table.shapes[mode, :, None], line.shape)[0] for line, mode in zip(lines, modes, strict=True)
    ]
    shares = table.drives[modes] * np.array([line.pushes for line in lines]) / np.array(amplitudes)
    steps, errors = np.array([(line.step, line.error + 0.05 * line.reach) for line in lines]).T

    def misfit(gains: Array) -> float:
        return float(np.linalg.norm((np.log(np.abs(1 + shares @ gains)) - steps) / errors))

    as_wired, count = np.ones(len(shares.T)), len(shares.T)
    groups = [*np.eye(count, dtype=bool), np.ones(count, dtype=bool)]
    best = min((np.where(group, gain, 1.0) for gain in (-1.0, 0.0) for group in groups), key=misfit)
    return best if misfit(as_wired) > max(_BETTER * misfit(best), least_misfit) else as_wired


def _of_actuators(lines: list[Line], modes: list[int], table: ModalTable, names: Sequence[str]) -> Fault | None:
    gains = _actuator_gains(lines, modes, table)
    if (gain := gains.min()) == 1:
        return None
    named = [name for name, its_gain in zip(names, gains, strict=True) if its_gain < 1]
    if gain:
        return Fault("reversed", _reversed_actuators(named))
    return Fault(
        "mismatch", f"It does not answer actuator {_listed(named)}. Check the amplifier's power and the wires."
    )


def _listed(names: Sequence[str]) -> str:
    return " and ".join(f"'{name}'" for name in names)


def _reversed_sensor(name: str) -> str:
    return f"Sensor '{name}' moves against the others, so it or they are reversed. Give the wrong ones gain: -1."


def _reversed_actuators(names: Sequence[str]) -> str:
    return (
        f"It moves against the force of actuator {_listed(names)}: swap those wires, or give gain: -1. If every "
        "actuator is named, the sensors' sign may be wrong instead."
    )

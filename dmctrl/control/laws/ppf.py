"""Positive position feedback, with one second-order filter for each of the lowest modes.

    x(k) = p x(k - 1) + (1 - |p|) w . e(k),    f = planned force + sum over the filters of v Re(g x)

Here e is the readings less the expected ones, p is the filter's pole at its mode's frequency, and w and v are that
mode's shape at the sensors and at the actuators. With an imaginary gain g this is the classical low-pass filter from
position to force. The phase of g turns away from that to make up for the delay, the lags, the kind of sensor and the
other filters.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from typing_extensions import Self

from dmctrl.control.controller import Measurement
from dmctrl.control.laws.law import TAIL, LawFindings
from dmctrl.control.laws.output_feedback import OutputFeedback
from dmctrl.control.observers.observer import Observer
from dmctrl.control.options import RobustOptions, WithReference
from dmctrl.control.robust_performance import FAILED, RobustPerformance
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.options import key
from dmctrl.core.types import Array, Complex
from dmctrl.core.values import Number, Whole
from dmctrl.models.records import LOW_PARTICIPATION
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem

_COUNTS, _WIDTHS, _RATIOS = (1, 2, 3, 5, 8), (0.1, 0.2, 0.4), 0.16 / 2 ** np.arange(10)
_LARGEST_TURN = 2.0  # rad a period


class _Choice(NamedTuple):
    filters: int
    filter_damping: float
    added_damping: float


class _Modes(NamedTuple):
    """Feedback K moves the logarithm of a mode's pole z by driven . K(z) seen, to first order."""

    poles: Complex
    seen: Complex  # modes x sensors
    driven: Complex  # modes x actuators, through the delay


class _Filters(NamedTuple):
    poles: Complex
    inputs: Array  # filters x sensors
    outputs: Complex  # actuators x filters

    def linear(self) -> LinearSystem:
        """Its state is x(k - 1): the real parts, and then the imaginary ones."""
        real, imaginary = np.diag(self.poles.real), np.diag(self.poles.imag)
        A, B = np.block([[real, -imaginary], [imaginary, real]]), np.vstack([self.inputs, 0 * self.inputs])
        C = np.hstack([self.outputs.real, -self.outputs.imag])
        return LinearSystem(A, B, C @ A, C @ B)


class Ppf(OutputFeedback):
    follows_plan = True
    if_unstable = (
        "this PPF is unstable on the full model. Lower control.added_damping, or remove it, control.filters and "
        "control.filter_damping to have them chosen."
    )

    class Options(RobustOptions, WithReference):
        filters: Whole | None = key("How many of the lowest modes `ppf` damps. By default tuned.", ge=1, le=20)
        filter_damping: Number | None = key(
            "The damping ratio of its first filter. The others are as wide, in Hz. By default tuned.", gt=0, lt=1
        )
        added_damping: Number | None = key(
            "The damping ratio that it adds to the first mode, to first order. By default tuned.", gt=0, le=1
        )

    def __init__(self, plant: Plant, **keys: Any) -> None:
        super().__init__(plant, **keys)
        self._modes = self._lowest_modes()
        self._choice = self._chosen()
        self._filters = self._designed(self._choice)

    def _lowest_modes(self) -> _Modes:
        """Those that vibrate, well below the sample rate, and that a sensor and an actuator reach."""
        plant, model, turns = self.plant, self.models.nominal, self.models.omegas * self.plant.period
        reach = np.min([np.max(list(rows.values()), axis=0) for rows in plant.participation().values()], axis=0)
        is_usable = (turns > 0) & (turns < _LARGEST_TURN)
        is_usable[np.flatnonzero(reach[: len(turns)] < LOW_PARTICIPATION)] = False
        (poles, left, right), places = linalg.eig(model.A, left=True), list[int]()
        for mode in np.flatnonzero(is_usable):
            pair = np.linalg.eigvals(model.A[np.ix_(*[self.models.mode_of == mode] * 2)])
            if pair.imag.max() > 0:
                nearest = np.abs(poles - pair[pair.imag.argmax()]).argsort().tolist()
                places.append(next(place for place in nearest if place not in places))
        if not places:
            raise plant.source.error(
                "control.type",
                "'ppf' needs a mode that vibrates well below the sample rate, and that a sensor and an actuator "
                "reach. Move them, shorten control.period, or use 'mpc'.",
            )
        left, right, poles = left[:, places].conj(), right[:, places], poles[places]
        driven = left.T @ model.B / ((left * right).sum(axis=0) * poles ** (plant.delay + 1))[:, None]
        return _Modes(poles, (model.C @ right).T * plant.motion_sensors, driven)

    def _designed(self, choice: _Choice) -> _Filters:
        """To first order, each of its modes gains the same rate of decay, and keeps its frequency."""
        (modes, seen, driven), scale = (part[: choice.filters] for part in self._modes), self.plant.scale
        first = abs(np.log(modes[0]))
        poles = np.exp(-choice.filter_damping * first + 1j * np.angle(modes))
        inputs = _shapes(seen, np.where(self.plant.motion_sensors, scale.per_metre, 1.0)) * (1 - np.abs(poles[:, None]))
        outputs = _shapes(driven, scale.newtons)
        ahead, behind = (0.5 / (1 - np.outer(1 / modes, pole)) for pole in (poles, poles.conj()))
        coupling = (driven @ outputs.T) * (seen @ inputs.T)
        shifts = np.hstack([coupling * (ahead + behind), 1j * coupling * (ahead - behind)])  # by Re g, and by Im g
        wanted = np.repeat([-choice.added_damping * first, 0], len(modes))
        real, imaginary = np.split(np.linalg.lstsq(np.vstack([shifts.real, shifts.imag]), wanted)[0], 2)
        return _Filters(poles, inputs, outputs.T * (real + 1j * imaginary))

    def _chosen(self) -> _Choice:
        """What is not given is searched for, by the rules that MPC is tuned by."""
        stated = [getattr(self.options, name) for name in _Choice._fields]
        if None not in stated:
            return _Choice(*stated)
        usual = sorted({min(count, len(self._modes.poles)) for count in _COUNTS}), _WIDTHS, _RATIOS.tolist()
        counts, widths, ratios = ([value] if value else tried for value, tried in zip(stated, usual, strict=True))
        performance, best, score = RobustPerformance(self.plant, self.models, self.options.uncertainty), None, FAILED
        for ratio, count, width in product(ratios, counts, widths):
            if best and ratio < best.added_damping / 3:
                break
            choice = _Choice(int(count), width, ratio)
            if (trial := performance.score(self._designed(choice).linear(), 0.98 * score.penalised_s)) is not FAILED:
                best, score = choice, trial
        if best is None:
            raise NoSolutionError("no PPF filters were found that damp this rig with a margin. Use 'mpc' or 'lqg'.")
        self._warn_if_weak("PPF", score.decay_s, performance.free_decay_s)
        return best

    def linearize(self, observer: Observer | None) -> LinearSystem:
        return self._filters.linear()

    def step(self, state: tuple[Complex, int] | None, estimate: Array, measurement: Measurement) -> tuple[Any, Array]:
        (poles, inputs, outputs), index = self._filters, measurement.index
        x, last = state or (0 * poles, index - 1)
        kept = poles ** (index - last)  # this reading also stands for any that were missed
        x = kept * x + (1 - kept) / (1 - poles) * inputs.dot(np.asarray(measurement.sensors) - self.expected(index))
        forces = self.reference.planned(index + len(measurement.pending), TAIL)
        forces[0] += outputs.dot(x).real
        return (x, index), forces

    def adjustable(self) -> dict[str, float]:
        return {"added_damping": self._choice.added_damping}

    def adjusted(self, values: Mapping[str, float]) -> Self:
        choice = self._choice._replace(added_damping=values["added_damping"])
        return self.changed(_choice=choice, _filters=self._designed(choice))

    def exported(self) -> Any:
        return {"_filters": self._filters}

    def findings(self) -> LawFindings:
        keys = self._choice._replace(filters=len(self._filters.poles))._asdict()
        return {"gains": {name: dict.fromkeys(self.plant.actuators, value) for name, value in keys.items()}}


def _shapes(modes: Complex, units: Array) -> Array:
    """For each row, real weights on the channels that take one unit of it."""
    scaled = modes / units
    largest = np.take_along_axis(scaled, np.abs(scaled).argmax(axis=1)[:, None], axis=1)
    real = (scaled / largest).real
    return real / (np.abs(largest) * (real**2).sum(axis=1, keepdims=True) * units)

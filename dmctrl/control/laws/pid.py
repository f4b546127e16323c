"""PID, with one loop from a sensor to each actuator.

    f = planned force + kp e + integral + kd (e - e') / period,    integral' = integral + ki period e

Here e is the expected reading less the real one, and e' the last e. Against windup, the integral also follows what
the limits took off the last force. It holds while an operator has the feedback off, or it would come to cancel kp e.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from typing_extensions import Self

from dmctrl.channels.naming import by_actuator, named
from dmctrl.control.closed_loop import close, is_stable
from dmctrl.control.controller import Measurement
from dmctrl.control.laws.law import TAIL, LawFindings
from dmctrl.control.laws.output_feedback import OutputFeedback
from dmctrl.control.observers.observer import Observer
from dmctrl.control.options import RobustOptions, WithReference
from dmctrl.control.robust_performance import FAILED, RobustPerformance
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.options import key
from dmctrl.core.types import Array
from dmctrl.core.values import ByChannel, Number
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem

_SIZES = 2.0 ** -np.arange(-2, 12)  # of a gain that is tried, over that which equals the fundamental's stiffness
_PAIRED_MODES = 3
_INTEGRAL_MARGIN = 4.0
_UNDAMPED = 1e-4  # a damping ratio under that of any metal


class _State(NamedTuple):
    integral: Array
    error: Array
    force: Array
    sample: int


class Pid(OutputFeedback):
    follows_plan = True
    by_actuator = ("kp", "ki", "kd", "loops")
    if_unstable = (
        "this PID is unstable on the full model. Remove control.kp, ki and kd to have them chosen, pair other "
        "channels in control.loops, or use 'mpc'."
    )

    class Options(RobustOptions, WithReference):
        kp: ByChannel[Number] | None = key(
            "The proportional gain of `pid` and `fuzzy` (N/m): one number, or some by actuator. With no gain "
            "given, `kp` and `kd` are chosen, and with a `reference` also `ki`. Otherwise one that is left out is "
            "zero."
        )
        ki: ByChannel[Number] | None = key("Its integral gain (N/(m s)), likewise.")
        kd: ByChannel[Number] | None = key("Its derivative gain (N s/m), likewise.")
        loops: dict[str, str] | None = key(
            "The sensor of each of its actuators, by name. By default one at the same place, or else the one that sees "
            "the lowest modes most as that actuator drives them."
        )

    def __init__(self, plant: Plant, **keys: Any) -> None:
        super().__init__(plant, **keys)
        self._sensors, signs = self._pairs()
        options = {name: getattr(self.options, name) for name in ("kp", "ki", "kd")}
        stated = [by_actuator(gain, plant.actuators, plant.source, ("control", name)) for name, gain in options.items()]
        self.gains = self._chosen(signs) if np.isnan(stated).all() else np.nan_to_num(stated)
        self._tracking_rate = min(plant.scale.omega * plant.period, 1.0)

    def _pairs(self) -> tuple[list[int], Array]:
        """For each actuator its sensor's place, and the sign of the fundamental's share between the two."""
        plant, ports = self.plant, self.plant.structure.ports
        shapes = plant.model.modes.amplitudes.real[:, :_PAIRED_MODES]
        driven, seen = ports.actuators @ shapes, ports.positions @ shapes
        likeness = np.abs(driven @ seen.T / (np.linalg.norm(seen, axis=1) + 1e-300))
        # A sensor at the actuator's own place comes first. A few modes may not tell it from another joint's.
        pushes, reads = sparse.csr_array(ports.actuators), sparse.csr_array(ports.positions)
        along = (pushes @ reads.T).toarray()
        lengths = np.sqrt(np.outer((pushes**2).sum(axis=1), (reads**2).sum(axis=1)))
        is_collocated = np.abs(along) > (1 - 1e-9) * lengths
        likeness[is_collocated] = np.inf
        places = np.where(plant.motion_sensors, likeness, -1).argmax(axis=1).tolist()
        for actuator, sensor in (self.options.loops or {}).items():
            named(plant.actuators, actuator, plant.source, ("control", "loops", actuator))
            if not named(plant.sensors, sensor, plant.source, at := ("control", "loops", actuator)).reads_motion:
                raise plant.source.error(at, f"'{sensor}' reads a load or a force, and not the motion. Choose another.")
            places[list(plant.actuators).index(actuator)] = list(plant.sensors).index(sensor)
        shares = np.where(is_collocated, along, np.outer(driven[:, 0], seen[:, 0]))[np.arange(len(places)), places]
        return places, np.where(shares < 0, -1.0, 1.0)

    def _chosen(self, signs: Array) -> Array:
        """A search along kd and kp in turn, by the rules that MPC is tuned by."""
        plant, scale = self.plant, self.plant.scale
        unit = signs * scale.mass_kg * scale.omega**2 / (len(signs) * scale.newtons * scale.per_metre[self._sensors])

        def gains(sizes: tuple[float, float]) -> Array:
            return np.outer([sizes[0], 0, sizes[1] / scale.omega], unit)

        if not len(self.models.omegas):
            raise plant.source.error("control.kd", "gains are chosen only for a model with modes. Give them.")
        performance = RobustPerformance(plant, self.models, self.options.uncertainty)
        best, score, trials = (0.0, 0.0), FAILED, [*_SIZES, *-_SIZES, 0.0]
        for axis in (1, 0, 1):
            along = [(size, best[1]) if axis == 0 else (best[0], size) for size in trials]
            for sizes in along + [(size, size**0.5) for size in _SIZES] * (score is FAILED):
                if (trial := performance.score(self._linear(gains(sizes)), 0.98 * score.penalised_s)) is not FAILED:
                    best, score = sizes, trial
        if score is FAILED or not any(best):
            raise NoSolutionError(f"no PID gains were found that damp this rig with a margin. {self._remedy()}")
        self._warn_if_weak("PID", score.decay_s, performance.free_decay_s)
        if self.options.reference:  # the strongest integral action that keeps a margin
            plants = [self.models.matrices(1 + way * self.options.uncertainty) for way in (-1, 1)]
            for size in np.outer(_SIZES, [1, -1]).ravel():
                integral = np.outer([0, size * scale.omega, 0], unit)
                loops = (self._linear(gains(best) + factor * integral) for factor in (1, _INTEGRAL_MARGIN))
                if all(is_stable(close(model, loop, plant.delay)) for loop, model in product(loops, plants)):
                    return gains(best) + integral
            self._warnings.append("no integral gain keeps the margins, so expect a steady error. Try 'mpc' or 'lqg'.")
        return gains(best)

    def _remedy(self) -> str:
        if self.plant.growth or all(ratio is None or ratio > _UNDAMPED for ratio in self.plant.modes().damping_ratios):
            return "Give control.kp and kd yourself, or use 'mpc' or 'lqg'."
        key = "each flexible body its flexible.damping" if self.plant.model.has_large_motion else "model.damping"
        return (
            f"Some modes have no damping, and a delayed PID makes such a mode grow. Give {key}, or use 'mpc' or 'lqg'."
        )

    def _linear(self, gains: Array) -> LinearSystem:
        """Its states are the last errors, and the integrals of the loops that have one."""
        (kp, ki, kd), period = gains, self.plant.period
        errors, same, has_integral = -np.eye(len(self.plant.sensors))[self._sensors], np.eye(len(kp)), ki != 0
        A = linalg.block_diag(0 * same, np.eye(has_integral.sum()))
        B = np.vstack([errors, (period * ki[:, None] * errors)[has_integral]])
        C = np.hstack([np.diag(-kd / period), same[:, has_integral]])
        return LinearSystem(A, B, C, (kp + kd / period)[:, None] * errors)

    def linearize(self, observer: Observer | None) -> LinearSystem:
        return self._linear(self.gains)

    def feedback(self, error: Array, rate: Array) -> tuple[Array, Array]:
        """The force but for the integral, and what that integrates."""
        return self.gains[0] * error + self.gains[2] * rate, error

    def step(self, state: _State | None, estimate: Array, measurement: Measurement) -> tuple[_State, Array]:
        index = measurement.index
        error = (self.expected(index) - np.asarray(measurement.sensors))[self._sensors]
        integral, last_error, last_force, last = state or (0 * error, error, measurement.last_force, index - 1)
        elapsed_s, acts = (index - last) * self.plant.period, not measurement.is_overridden
        # Without ki, what an earlier gain left in the integral would stay on for good.
        shortfall = np.where(self.gains[1] != 0, acts * (measurement.last_force - last_force), -integral)
        integral = integral + self._tracking_rate * (index - last == 1) * shortfall
        forces = self.reference.planned(index + len(measurement.pending), TAIL) + integral
        force, integrand = self.feedback(error, (error - last_error) / elapsed_s)
        forces[0] += force
        # Past a limit, the integral has given up the excess. With no new sample it would then push the wrong way.
        forces[1:] -= integral * ((np.abs(forces[0]) > self.plant.limits.force) & (integral * forces[0] < 0))
        return _State(integral + acts * self.gains[1] * elapsed_s * integrand, error, forces[0].copy(), index), forces

    def adjustable(self) -> dict[str, float]:
        names = (f"{gain}.{actuator}" for gain in ("kp", "ki", "kd") for actuator in self.plant.actuators)
        return dict(zip(names, self.gains.ravel().tolist(), strict=True))

    def adjusted(self, values: Mapping[str, float]) -> Self:
        return self.changed(gains=np.reshape([*(self.adjustable() | dict(values)).values()], self.gains.shape))

    def exported(self) -> Any:
        return {"gains": self.gains}

    def findings(self) -> LawFindings:
        columns = {"sensor": [list(self.plant.sensors)[place] for place in self._sensors]}
        columns |= zip(("kp", "ki", "kd"), (self.gains + 0.0).tolist(), strict=True)
        return {"gains": {name: dict(zip(self.plant.actuators, row, strict=True)) for name, row in columns.items()}}

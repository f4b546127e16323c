"""The law `pulse`: its keys, the rigs that it serves, and the choice of the modes that it works on."""

import math
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dmctrl.control.controller import Measurement
from dmctrl.control.design_cache import cached
from dmctrl.control.laws.law import TAIL, ControlLaw, LawFindings
from dmctrl.control.laws.pulse.balance import PulseTable, Variant
from dmctrl.control.laws.pulse.observer import ImpactObserver
from dmctrl.control.laws.pulse.train import PulseTrain
from dmctrl.control.laws.pulse.trial import RIDGES, Choice, Trial
from dmctrl.control.options import RobustOptions
from dmctrl.control.tuned_options import PLANT_MODES
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.options import key
from dmctrl.core.types import Array
from dmctrl.core.values import Number, Whole
from dmctrl.models.model_set import MOST_MODES, ModelSet
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import predictor

_COUNTS = (1, 2, 4, 8)
_LARGEST_TURN = 1.0  # rad a period
_UNREACHED, _MAINLY = 1e-3, 0.5  # of a channel's best mode, at equal energies
_GAIN_ERROR = 1.5  # the actuators', over that in stiffness
_NO_FORCE = 1e-6  # of the limit
_TRIAL_CYCLES, _MOST_TICKS = (2, 10), 1200
_GENTLE = 1e-6  # the strike's speed, at unit modal mass (m/s kg^0.5)
_PHASES = 9  # further strikes, which are noticed at any phase of each mode
_LEAST_STRUCK = 0.1  # a mode is struck as hard as the actuators reach it, or so hard
_USELESS, _WEAK = 0.98, 0.9  # mean energies, over that with no control


class Pulse(ControlLaw):
    follows_plan, has_constraints = False, True  # the first pulse counts most, so the monitor must not start it gently

    class Options(RobustOptions):
        impact_threshold: Number = key(
            "For `pulse`, an impact is a reading that leaves its smooth course by this share of its sensor's range, "
            "and by six times its noise.",
            0.005,
            ge=0,
            lt=1,
        )
        pulse_modes: Whole | None = key("How many of the lowest modes `pulse` works on. By default tuned.", ge=1, le=20)

    def __init__(self, plant: Plant, **keys: Any) -> None:
        super().__init__(plant, **keys)
        self.models = _served_models(plant)
        self._usable = _usable_modes(plant, self.models)
        # A pulse is decided before it acts, so it must bear twice the error that continuous feedback is tuned for.
        error = min(2 * self.options.uncertainty, 0.5)
        self._stiffnesses = (1.0, 1 - error, 1 + error) if error else (1.0,)
        wanted = [self.options.pulse_modes] if self.options.pulse_modes else _COUNTS
        counts = sorted({min(count, len(self._usable)) for count in wanted})
        self._controllability = _controllability(self.models, self._usable)
        # A pulse that outlasts half a cycle of the mode that it mainly drives only holds that mode bent.
        controllability = self._controllability[: counts[-1]]
        cycles = 2 * math.pi / (self.models.omegas[self._usable] * plant.period)
        main = (controllability >= _MAINLY * controllability.max()).argmax()
        self._main_mode, self._cycle = int(self._usable[main]), float(cycles[main])
        self._observer = ImpactObserver(plant, self.models, self.options.impact_threshold, self._main_mode)
        variants = [_variant(self.models, stiffness) for stiffness in self._stiffnesses]
        self._table = PulseTable(variants, plant.limits, (cycles[counts[-1] - 1], self._cycle), RIDGES[0])
        meta = {name: value for name, value in plant.meta().items() if name != "rest_energy"}
        facts = [meta, self.options.model_dump(), plant.calibrated_sensors, plant.responses, plant.delay]
        facts += [plant.limits.change.tolist()]
        self._choice = Choice(*cached("pulse", facts, lambda: self._trial().best(counts)))
        self._check_choice(error)
        self._table = self._table.with_ridge(self._choice.ridge)

    def observer(self, plant: Plant, **keys: Any) -> ImpactObserver:
        observer = self._observer
        if plant is not self.plant:
            observer = ImpactObserver(plant, _served_models(plant), self.options.impact_threshold, self._main_mode)
        return observer.waiting(self._choice.wait)

    def _train(self, table: PulseTable, count: int) -> PulseTrain:
        is_kept = self.models.kept(self._usable[count - 1] + 1)
        return PulseTrain(table, is_kept[:, None] * predictor(self.model, self.plant.delay))

    def _trial(self) -> Trial:
        full, with_ridge = self.plant.model_set(PLANT_MODES), cache(self._table.with_ridge)
        places, rates = np.flatnonzero(full.mode_of >= 0).reshape(2, -1)[:, self._usable]
        speeds = _GENTLE * np.maximum(self._controllability, _LEAST_STRUCK) / np.sqrt(1 + self._usable)
        phases = np.pad(np.random.default_rng(0).uniform(0, 2 * np.pi, (_PHASES, len(speeds))), ((1, 0), (0, 0)))
        strikes = np.zeros((len(phases), len(full.mode_of)))
        strikes[:, places] = speeds * np.sin(phases) / full.omegas[self._usable]
        strikes[:, rates] = speeds * np.cos(phases)
        return Trial(
            [_variant(full, stiffness) for stiffness in self._stiffnesses],
            strikes,
            self._observer,
            lambda count, ridge: self._train(with_ridge(ridge), count),
            self.plant.delay,
            round(np.clip(_MOST_TICKS, _TRIAL_CYCLES[0] * self._cycle, _TRIAL_CYCLES[1] * self._cycle)),
            round(self._cycle),
        )

    def _check_choice(self, error: float) -> None:
        fix = "Put a sensor at each actuator, shorten control.period or control.delay, or use 'mpc'."
        fix = "Remove control.pulse_modes to have it chosen." if self.options.pulse_modes else fix
        if self._choice.adds_energy:
            raise NoSolutionError(
                f"on the model, with its stiffness up to {100 * error:g} % off, even the weakest pulses raise a "
                f"strike's energy to {self._choice.highest:.3g} times that with no control. {fix}"
            )
        if self._choice.worst_mean > _USELESS:
            raise self.plant.source.error(
                "control.type", f"on the model, pulses take next to no energy out of a strike. {fix}"
            )

    def init(self) -> PulseTrain:
        return self._train(self._table, self._choice.modes)

    def step(self, state: PulseTrain, estimate: Array, measurement: Measurement) -> tuple[PulseTrain, Array]:
        period = measurement.index + len(measurement.pending)
        return state, state.forces(period, estimate[: len(self.model.A)], measurement.pending)[:TAIL].copy()

    def opening(self) -> None:
        pass

    def expected(self, index: int) -> Array:
        return self.model.readings

    def feedforward(self, first: int, count: int) -> None:
        pass

    @property
    def warnings(self) -> list[str]:
        warnings = []
        if self._choice.worst_mean > _WEAK:
            warnings.append(
                f"pulses gain little: on the model they leave up to {self._choice.worst_mean:.0%} of a strike's mean "
                "energy. Move the actuators to where the lowest modes move, or try 'mpc'."
            )
        if self.plant.loads:
            warnings.append(
                "'pulse' takes a load that keeps shaking the rig for an impact, and only damps it. Try 'mpc' or 'lqg'."
            )
        return warnings

    def findings(self) -> LawFindings:
        plant, table, detection = self.plant, self._table, self._observer.detection
        impulses = np.max(table.highest * [shape.sum(axis=0) for shape in table.shapes], axis=0) * plant.period
        sensors = [name for name, reads_motion in zip(plant.sensors, plant.motion_sensors, strict=True) if reads_motion]
        return {
            "pulses": {
                "modes": (self._usable[: self._choice.modes] + 1).tolist(),
                "strength": 1 / (1 + self._choice.ridge),
                "wait": self._choice.wait * plant.period,
                "widths": [table.widths[0] * plant.period, table.widths[-1] * plant.period],
                "largest_impulses": {
                    name: impulse if impulse < math.inf else None
                    for name, impulse in zip(plant.actuators, impulses.tolist(), strict=True)
                },
                "thresholds": dict(zip(sensors, detection.struck().tolist(), strict=True)),
                "stiffness": [min(self._stiffnesses), max(self._stiffnesses)],
                "energy_ratio": self._choice.nominal_mean,
                "worst_energy_ratio": self._choice.worst_mean,
            }
        }


def _served_models(plant: Plant) -> ModelSet:
    def refusal(need: str) -> Exception:
        return plant.source.error("control.type", f"'pulse' {need}")

    if plant.growth:
        raise refusal("gives no force between impacts, so it cannot hold a rig that topples or buckles. Use 'mpc'.")
    if plant.structure.is_driven:
        raise refusal("would take a prescribed joint's motion for an impact. Remove the 'motion', or use 'mpc'.")
    models = plant.model_set(MOST_MODES)
    if (np.abs(models.nominal.rest_force) > _NO_FORCE * plant.limits.unit).any():
        raise refusal("ends at zero force, and this pose takes a steady one. Remove control.pose, or use 'mpc'.")
    if not len(models.omegas):
        raise refusal("needs real modes, which a density with u_tt or gyroscopic terms lacks. Use 'mpc'.")
    return models


def _usable_modes(plant: Plant, models: ModelSet) -> NDArray[np.intp]:
    """Those that vibrate, well below the sample rate, and that an actuator and a sensor reach."""
    modes = np.flatnonzero((models.omegas > 0) & (models.omegas * plant.period < _LARGEST_TURN))
    seen = _participation(models, models.structure.ports.positions[plant.motion_sensors], modes)
    is_usable = np.minimum(seen, _controllability(models, modes)) > _UNREACHED
    if not is_usable.any():
        raise plant.source.error(
            "control.type",
            "'pulse' needs a mode that vibrates with more than six samples a cycle, and that a sensor and an actuator "
            "reach. Move them, shorten control.period, or use 'mpc'.",
        )
    return modes[is_usable]


def _participation(models: ModelSet, ports: sparse.csr_array, modes: NDArray[np.intp]) -> Array:
    """For each mode, from 0 to 1: how far a port moves in it, over the most in any mode of the same energy."""
    travels = np.abs(ports.toarray()[:, : len(models.omegas)]) / np.where(models.omegas > 0, models.omegas, np.inf)
    return (travels / (travels.max(axis=1, keepdims=True) + 1e-300)).max(axis=0)[modes]


def _controllability(models: ModelSet, modes: NDArray[np.intp]) -> Array:
    """Of each mode. A shaker's port is a coordinate of its own, which shows nothing of the modes."""
    ports = models.structure.ports
    return np.ones(len(modes)) if ports.shakers.any() else _participation(models, ports.actuators, modes)


def _variant(models: ModelSet, stiffness: float) -> Variant:
    """The softer rig also has stronger actuators, since either makes a pulse overshoot."""
    energy, is_position = models.nominal.system.energy_hessian.toarray(), np.zeros(len(models.mode_of), bool)
    is_position[: models.structure.coordinate_count] = True
    scales = np.where(is_position, math.sqrt(stiffness), 1.0)
    model = models.matrices(stiffness)
    return Variant(replace(model, B=model.B / stiffness**_GAIN_ERROR), scales[:, None] * energy * scales)

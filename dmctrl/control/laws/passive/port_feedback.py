"""Feedback on a rig's collocated ports: what measures them, and the gains that the rig leaves out."""

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from dmctrl.channels import channels
from dmctrl.control import design
from dmctrl.control import tuning_cache as tuning
from dmctrl.control.closed_loop import Feedback
from dmctrl.control.laws.passive import port_law as passive
from dmctrl.control.laws.passive.port_law import Gains
from dmctrl.control.observers.kalman_filter import steady_gain
from dmctrl.control.robust_performance import FAILED, RobustPerformance
from dmctrl.control.stability import check_channels
from dmctrl.control.weights import Noise, with_biases
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.models.field.model import FieldRig
from dmctrl.models.model_set import ModelSet
from dmctrl.systems.sampled import Matrices

# What is tried for a key that the rig leaves out.
_MODES = (6, 15, 40)
_OBSERVER_RATES = (2.0, 0.5)  # over the fundamental's omega
_DECAY_RATES = 2.0 ** -np.arange(13)  # that damping gives a mode of average reach, likewise
_STIFFNESSES = (1.0, 0.25, 0.05, 0.01, 0.0)  # that the springs add to such a mode, over omega^2; the first that works
_GENTLE_RATE, _GENTLE_STIFFNESS = 1 / 16, 0.05  # where there is no search, or it finds nothing
_IN_LINE = 1 - 1e-9  # the cosine between two channels' weights


class Choice(NamedTuple):
    gains: Gains
    modes: int | None
    observer_rate: float


class PortFeedback:
    def __init__(self, rig: FieldRig, name: str, plant_modes: int) -> None:
        self._rig, self._control, self._shapes = rig, rig.file.control, name == "shaping"
        check_channels(rig, f"the controller '{name}'", self._control.observer == "kalman")
        if rig.structure.ports.shakers.any() or rig.structure.levels.reach > 1:
            raise rig.source.error(
                ("control", "type"), f"'{name}' takes forces and moments, on a density without u_tt. Use 'mpc'."
            )
        self._positions, self._velocities = (self._collocated(block) for block in range(2))
        self.is_measured = self._is_measured()
        self.plants = design.models(rig, max(plant_modes, self._control.modes or 0))
        self._scale, self._filter = rig.scale, cache(self._filtered)

    def _collocated(self, block: int) -> Array:
        """The readings to each port's displacement (block 0) or velocity. A row is zero if no sensor reads it."""
        ports, size = self._rig.structure.ports, self._rig.structure.coordinate_count
        read = ports.sensors[:, block * size : (block + 1) * size] * ~ports.accelerometers[:, None]
        overlaps, squares = (ports.actuators @ read.T).toarray(), (read * read).sum(axis=1)
        in_line = overlaps**2 > _IN_LINE * np.outer((ports.actuators * ports.actuators).sum(axis=1), squares)
        shares = in_line / np.maximum(in_line.sum(axis=1, keepdims=True), 1)
        return shares * overlaps / np.where(squares > 0, squares, 1)

    def _is_measured(self) -> bool:
        needs = {"velocity": self._velocities} | ({"displacement": self._positions} if self._shapes else {})
        lacking = [
            (name, kind)
            for kind, rows in needs.items()
            for name, row in zip(self._rig.actuators, rows, strict=True)
            if not row.any()
        ]
        if lacking and self._control.velocity == "measured":
            name, kind = lacking[0]
            raise self._rig.source.error(
                ("control", "velocity"),
                f"actuator '{name}' has no {kind} sensor of its own place and field. Add one, or write 'estimated'.",
            )
        return not lacking and self._control.velocity != "estimated"

    @cached_property
    def _noise(self) -> Noise:
        return design.noise(self._rig, self.plants)

    def _filtered(self, modes: int | None, rate: float) -> tuple[Matrices, Array]:
        model = with_biases(self.plants.matrices(1.0, modes), self._noise.biases)
        noise = self._noise.weights(rate, self._control.observer_tilt or 0.0, self.plants.kept(modes))
        return model, steady_gain(model, noise)[0]

    def estimated(self, choice: Choice, models: ModelSet, model: Matrices, correction: Array) -> Feedback:
        ports = models.structure.ports.actuators.toarray()
        rows = np.pad(ports, ((0, 0), (0, len(models.mode_of) - ports.shape[1])))[:, models.kept(choice.modes)]
        # A sensor's bias takes up the model's static error, so with it the estimate settles on the reading.
        rows = np.hstack([rows, self._positions[:, : len(model.A) - rows.shape[1]]])
        return passive.estimated(choice.gains, model, correction, rows, self._rig.period, self._control.delay)

    def trial(self, choice: Choice) -> Feedback:
        if self.is_measured:
            return passive.measured(choice.gains, self._velocities, self._positions, self._control.delay)
        return self.estimated(choice, self.plants, *self._filter(choice.modes, choice.observer_rate))

    def _given(self, key: str, otherwise: Array) -> Array:
        given = channels.by_actuator(
            getattr(self._control, key), self._rig.actuators, self._rig.source, ("control", key)
        )
        return np.where(np.isnan(given), otherwise, given)

    def _choice(self, rate: float, stiffness: float, modes: int | None, observer_rate: float) -> Choice:
        scale, control = self._scale, self._control
        masses = scale.mass_kg / (len(scale.newtons) * scale.newtons**2)  # each port's share
        springs = self._given("stiffness", stiffness * masses * scale.omega**2) * self._shapes
        gains = Gains(self._given("damping", 2 * rate * masses * scale.omega), springs)
        return Choice(gains, control.modes or modes, control.observer_rate or observer_rate * scale.omega)

    def weakened(self, choice: Choice, share: float) -> Choice:
        """In the gains that the rig leaves out."""
        damping, stiffness = (self._given(key, share * each) for key, each in choice.gains._asdict().items())
        return choice._replace(gains=Gains(damping, stiffness * self._shapes))

    def _choices(self, stiffness: float) -> Iterator[Choice]:
        observers = product(_MODES, _OBSERVER_RATES) if not self.is_measured else [(0, 0.0)]
        for (modes, observer_rate), rate in product(observers, _DECAY_RATES):
            yield self._choice(rate, stiffness, modes, observer_rate)

    def choose(self) -> tuple[Choice, list[str]]:
        """The quickest decay under the rules that MPC is tuned by, and warnings."""
        rig, control, has_modes = self._rig, self._control, bool(len(self.plants.omegas))
        gentle = self._choice(
            _GENTLE_RATE, _GENTLE_STIFFNESS, design.FULL_MODES if has_modes else None, _OBSERVER_RATES[-1]
        )
        if not has_modes or (control.observer == "exact" and not self.is_measured):
            return gentle, []
        cost = design.weights(rig, self.plants, None)
        judge = RobustPerformance(
            self.plants, cost, self._noise, rig.limits.force, control.uncertainty, self._scale.omega
        )
        best, best_score, tried = None, FAILED, set[tuple[object, ...]]()
        for stiffness in _STIFFNESSES:
            for choice in self._choices(stiffness):
                if (key := (np.array(choice.gains).tobytes(), *choice[1:])) not in tried:
                    tried.add(key)
                    try:
                        score = judge.score(self.trial(choice), best_score.penalised_s)
                    except (NoSolutionError, np.linalg.LinAlgError):
                        continue
                    best, best_score = (best, best_score) if score is FAILED else (choice, score)
            if best_score.decay_s < judge.free_decay_s:
                break
        return best or gentle, self._warnings(best is not None, best_score.decay_s, judge.free_decay_s)

    def _warnings(self, is_robust: bool, decay_s: float, free_decay_s: float) -> list[str]:
        error = f"{100 * self._control.uncertainty:g} % error in stiffness"
        mend = "Try control.velocity: estimated, or a shorter delay." if self.is_measured else "Try 'mpc'."
        if not is_robust:
            return [f"this feedback has no margin over a {error}, saturation or noise. See 'dmctrl check'."]
        if free_decay_s < tuning.WEAK * decay_s:
            return [
                f"this feedback gains little: over a {error}, a vibration's time constant is {decay_s:.3g} s, and "
                f"{free_decay_s:.3g} s with no control. {mend}"
            ]
        return []

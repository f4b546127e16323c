"""Choosing the reduced order, the weights and the observer's noise.

A pattern search, from a gentle design, finds those of the best robust performance.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dmctrl.control.closed_loop import close, is_stable, observer_feedback
from dmctrl.control.robust_performance import FAILED, RobustPerformance, Score
from dmctrl.control.weights import regulator_weights
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array, Progress
from dmctrl.models.model_set import MOST_MODES
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.riccati import Weights, solve_riccati

_ORDERS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 33, MOST_MODES)
_TONE_C = 1e-3  # few modes and a large c are for robustness, which one narrow band does not need
_WORTHWHILE, _WORTH_A_LEAP, _MOST_TRIALS = 0.98, 0.5, 160


class Tuning(NamedTuple):
    modes: int  # in the observer and the prediction
    cost_modes: int
    c: float  # the weight on the forces, in the energy cost
    observer_rate: float  # 1/s
    observer_tilt: float

    def as_keys(self) -> dict[str, Any]:
        """Of the `control` section."""
        cost = {"type": "energy", "c": self.c, "modes": self.cost_modes, "tone_c": _TONE_C}
        observer = {"observer_rate": self.observer_rate, "observer_tilt": self.observer_tilt}
        return {"modes": self.modes, "cost": cost, **observer}


class Choice(NamedTuple):
    tuning: Tuning | None  # None if no design is robust
    decay_s: float  # the time constant of a typical vibration's amplitude, in the worst case
    free_decay_s: float  # and with no control


class Tuner:
    def __init__(self, plant: Plant, modes: int, uncertainty: float) -> None:
        """Against the lowest so many modes."""
        models = self._models = plant.model_set(modes)
        self._delay, self._omega = plant.delay, plant.scale.omega
        self._performance = RobustPerformance(plant, models, uncertainty)
        self._regulator, self._filter = cache(self._regulate), cache(self._performance.steady_filter)
        self._plant = cache(models.matrices)
        self._weights = cache(lambda modes: regulator_weights(models, self._performance.cost, modes))

    def _regulate(self, cost_modes: int, c: float) -> Array:
        """The gain on the modes in the cost. Those of any other mode are zero."""
        kept, (Q, R) = self._models.kept(cost_modes), self._weights(cost_modes)
        model, gain = self._plant(1.0, cost_modes), np.zeros((len(R), len(kept)))
        gain[:, kept] = solve_riccati(model.A, model.B, Weights(Q[kept][:, kept], c * R)).gain
        return gain

    def _feedback(self, tuning: Tuning) -> LinearSystem:
        gain = self._regulator(tuning.cost_modes, tuning.c)[:, self._models.kept(tuning.modes)]
        model, correction = self._filter(tuning.modes, tuning.observer_rate, tuning.observer_tilt)
        return observer_feedback(model, correction, gain, self._delay)

    def is_stable(self, tuning: Tuning) -> bool:
        """With no error in the model."""
        return is_stable(close(self._plant(), self._feedback(tuning), self._delay))

    def _score(self, tuning: Tuning, to_beat: float) -> Score:
        try:
            return self._performance.score(self._feedback(tuning), to_beat)
        except NoSolutionError:
            return FAILED

    def _order(self, count: int, steps: int) -> int:
        most = min(len(self._models.omegas), MOST_MODES)
        ladder = sorted({min(order, most) for order in _ORDERS})
        return ladder[int(np.clip(np.searchsorted(ladder, count) + steps, 0, len(ladder) - 1))]

    def _starting_points(self) -> Iterator[Tuning]:
        """Ever gentler."""
        for (c, rate), cost_modes in product(((4, 1), (64, 0.5), (1e3, 0.25), (3e4, 0.25), (1e6, 0.1)), (8, 3, 1)):
            yield Tuning(self._order(cost_modes, 2), self._order(cost_modes, 0), c, rate * self._omega, 0.0)

    def _neighbours(self, at: Tuning, stride: float) -> Iterator[Tuning]:
        for way in (1, -1):
            more, factor = self._order(at.cost_modes, way), stride**way
            yield at._replace(c=at.c / factor**2)
            yield at._replace(cost_modes=more, modes=self._order(at.modes, way))
            yield at._replace(observer_rate=at.observer_rate * factor)
            yield at._replace(cost_modes=more)
            yield at._replace(modes=self._order(at.modes, way))
            yield at._replace(observer_tilt=at.observer_tilt + way * np.log2(stride) / 2)
            cost_modes, modes = self._order(at.cost_modes, 2 * way), self._order(at.modes, 2 * way)
            yield at._replace(c=at.c * factor**2, cost_modes=cost_modes, modes=modes)
            yield at._replace(c=at.c / factor**2, observer_rate=at.observer_rate / factor)

    def _leaps(self, at: Tuning) -> Iterator[Tuning]:
        """A strong gain behind an observer that is slow on the high modes. No small steps may lead there."""
        for more in (0, 1):
            cost_modes, modes = self._order(at.cost_modes, more), self._order(at.modes, more)
            yield Tuning(modes, cost_modes, 1.0, self._omega / 2, -1.0)

    def _allowed(self, tuning: Tuning, fixed: Mapping[str, Any]) -> Tuning:
        """Rounded, so that a rig file holds it exactly."""
        rate = min(tuning.observer_rate, 8 * self._omega)
        rounded = (
            float(f"{value:.3g}") for value in (max(tuning.c, 0.25), rate, np.clip(tuning.observer_tilt, -1, 1.5))
        )
        tuning = Tuning(max(tuning.modes, tuning.cost_modes), tuning.cost_modes, *rounded)._replace(**fixed)
        return tuning._replace(cost_modes=min(tuning.cost_modes, tuning.modes))

    def choose(self, fixed: Mapping[str, Any], progress: Progress) -> Choice:
        """`fixed` holds the fields of a Tuning that the user has given."""
        best, best_score, tried = None, FAILED, set[Tuning]()

        def improves(candidate: Tuning, share: float = _WORTHWHILE) -> bool:
            nonlocal best, best_score
            if (candidate := self._allowed(candidate, fixed)) in tried or len(tried) >= _MOST_TRIALS:
                return False
            tried.add(candidate)
            progress(len(tried) / _MOST_TRIALS)
            if (score := self._score(candidate, share * best_score.penalised_s)) is FAILED:
                return False
            best, best_score = candidate, score
            return True

        def descend() -> None:
            for stride in (2.0, 2.0**0.5):
                while best is not None and any(map(improves, self._neighbours(best, stride))):
                    pass

        with np.errstate(all="ignore"):
            for start in self._starting_points():
                improves(start)
            descend()
            if best is not None and any(improves(leap, _WORTH_A_LEAP) for leap in self._leaps(best)):
                descend()
        return Choice(best, best_score.decay_s, self._performance.free_decay_s)

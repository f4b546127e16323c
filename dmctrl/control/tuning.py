"""Choosing the reduced order, the weights and the observer's noise.

A pattern search, from a gentle design, finds those that the RobustPerformance scores best.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dmctrl.control.closed_loop import Feedback, close, is_stable
from dmctrl.control.observers.kalman_filter import steady_gain
from dmctrl.control.robust_performance import FAILED, RobustPerformance, Score
from dmctrl.control.weights import Noise, regulator_weights, with_biases
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array, Progress
from dmctrl.models.model_set import ModelSet
from dmctrl.systems.riccati import Weights, solve_riccati
from dmctrl.systems.sampled import Matrices

MOST_MODES = 40  # in the observer
_ORDERS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 33, MOST_MODES)
_WORTHWHILE, _MOST_TRIALS = 0.98, 160


class Tuning(NamedTuple):
    modes: int  # in the observer and the prediction
    cost_modes: int
    c: float  # the weight on the forces, in the energy cost
    observer_rate: float  # 1/s
    observer_tilt: float


class Choice(NamedTuple):
    tuning: Tuning | None  # None if no design is robust
    decay_s: float  # the time constant of a typical vibration's amplitude, in the worst case
    free_decay_s: float  # and with no control


class Tuner:
    def __init__(
        self, models: ModelSet, cost: Weights, noise: Noise, limits: Array, delay: int, uncertainty: float, omega: float
    ) -> None:
        """`cost` is the energy's with c = 1, and `omega` the fundamental's."""
        self._models, self._noise, self._delay, self._omega = models, noise, delay, omega
        self._judge = RobustPerformance(models, cost, noise, limits, uncertainty, omega)
        self._plant = cache(models.matrices)
        self._regulator = cache(self._regulate)
        self._observer = cache(self._observe)
        self._weights = cache(lambda modes: regulator_weights(models, cost, modes))

    def _regulate(self, cost_modes: int, c: float) -> Array:
        """The gain on the modes in the cost. Those of any other mode are zero."""
        kept, (Q, R) = self._models.kept(cost_modes), self._weights(cost_modes)
        A, B, _ = self._plant(1.0, cost_modes)
        gain = np.zeros((B.shape[1], len(kept)))
        gain[:, kept] = solve_riccati(A, B, Weights(Q[kept][:, kept], c * R)).gain
        return gain

    def _observe(self, modes: int, rate: float, tilt: float) -> tuple[Matrices, Array]:
        model = with_biases(self._plant(1.0, modes), self._noise.biases)
        return model, steady_gain(model, self._noise.weights(rate, tilt, self._models.kept(modes)))[0]

    def _feedback(self, tuning: Tuning) -> Feedback:
        gain = self._regulator(tuning.cost_modes, tuning.c)[:, self._models.kept(tuning.modes)]
        model, correction = self._observer(tuning.modes, tuning.observer_rate, tuning.observer_tilt)
        return Feedback(model, correction, np.pad(gain, ((0, 0), (0, self._noise.biases))), self._delay)

    def is_stable(self, tuning: Tuning) -> bool:
        """With no error in the model."""
        return is_stable(close(self._plant(), self._feedback(tuning)).A)

    def _score(self, tuning: Tuning, to_beat: float) -> Score:
        try:
            return self._judge.score(self._feedback(tuning), to_beat)
        except NoSolutionError:
            return FAILED

    def _order(self, count: int, steps: int) -> int:
        most = min(len(self._models.omegas), MOST_MODES)
        ladder = sorted({min(each, most) for each in _ORDERS})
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
            yield at._replace(
                c=at.c * factor**2, cost_modes=self._order(at.cost_modes, 2 * way), modes=self._order(at.modes, 2 * way)
            )
            yield at._replace(c=at.c / factor**2, observer_rate=at.observer_rate / factor)

    def _allowed(self, tuning: Tuning, fixed: Mapping[str, Any]) -> Tuning:
        """Rounded, so that a rig file holds it exactly."""
        rate = min(tuning.observer_rate, 8 * self._omega)
        rounded = (float(f"{each:.3g}") for each in (max(tuning.c, 0.25), rate, np.clip(tuning.observer_tilt, -1, 1.5)))
        tuning = Tuning(max(tuning.modes, tuning.cost_modes), tuning.cost_modes, *rounded)._replace(**fixed)
        return tuning._replace(cost_modes=min(tuning.cost_modes, tuning.modes))

    def choose(self, fixed: Mapping[str, Any], progress: Progress) -> Choice:
        """`fixed` holds the fields of a Tuning that the user has given."""
        best, best_score, tried = None, FAILED, set[Tuning]()

        def improves(candidate: Tuning) -> bool:
            nonlocal best, best_score
            if (candidate := self._allowed(candidate, fixed)) in tried or len(tried) >= _MOST_TRIALS:
                return False
            tried.add(candidate)
            progress(len(tried) / _MOST_TRIALS)
            if (score := self._score(candidate, _WORTHWHILE * best_score.penalised_s)) is FAILED:
                return False
            best, best_score = candidate, score
            return True

        with np.errstate(all="ignore"):
            for start in self._starting_points():
                improves(start)
            for stride in (2.0, 2.0**0.5):
                while best is not None and any(map(improves, self._neighbours(best, stride))):
                    pass
        return Choice(best, best_score.decay_s, self._judge.free_decay_s)

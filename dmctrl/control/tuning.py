"""Choosing the reduced order, the weights and the observer's noise.

The choice is the quickest decay of a typical vibration, in the worst case over an error in stiffness. In every such
case the loop must stay stable with a margin, also while saturation lowers its gain, and sensor noise must leave the
actuators most of their range. A pattern search finds it, starting from a gentle design.
"""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from dmctrl.control.closed_loop import Feedback, close, radius
from dmctrl.control.models import Models
from dmctrl.control.observer import steady_gain
from dmctrl.control.riccati import Weights, solve_riccati
from dmctrl.control.sampled import Matrices
from dmctrl.control.weights import Noise, regulator_weights, with_biases
from dmctrl.errors import NoSolutionError
from dmctrl.planning.problem import Cost
from dmctrl.types import Array, Progress

MOST_MODES = 40  # in the observer
_ORDERS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 33, MOST_MODES)
_MARGIN = 0.5  # no motion may decay more slowly than this fraction of the slowest free one
_GAIN_ERROR, _SATURATED_GAIN = 1.25, 0.2
_NOISE_SHARE = 0.1  # of an actuator's limit, as an rms
_LONGEST_PERIODS = 2000  # of the fundamental: how long a decay is followed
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


class _Case(NamedTuple):
    stiffness: float
    gain: float = 1.0  # the plant's
    throttle: float = 1.0  # the controller's


class Tuner:
    def __init__(
        self, models: Models, cost: Cost, noise: Noise, limits: Array, delay: int, uncertainty: float, omega: float
    ) -> None:
        """`cost` is the energy's with c = 1, and `omega` the fundamental's."""
        self._models, self._cost, self._noise, self._limits, self._delay = models, cost, noise, limits, delay
        self._omega, self._period_s = omega, models.nominal.period_s
        self._plant, self._regulator, self._observer = (
            cache(models.matrices),
            cache(self._regulate),
            cache(self._observe),
        )
        self._weights = cache(lambda modes: regulator_weights(models, cost, modes))
        ends = 1 - uncertainty, 1 + uncertainty
        self._scored = [_Case(each) for each in dict.fromkeys(ends)]
        self._checked = [_Case(each) for each in dict.fromkeys(np.linspace(*ends, 9)[1:-1].tolist())]
        self._checked += [_Case(each, gain=_GAIN_ERROR) for each in ends]
        self._checked += [_Case(each, throttle=_SATURATED_GAIN) for each in (*ends, 1.0)]

        # A typical vibration: each mode on its own, with energy falling as 1 / frequency^2, as a pluck's does.
        self._energy = self._weights(None).Q
        count = len(models.omegas)
        shares = omega / np.maximum(models.omegas, omega)
        self._starts = np.eye(len(self._energy))[:, count + (models.structure.coordinate_count - count) :][:, :count]
        self._starts = (
            self._starts
            * shares
            / np.sqrt((self._starts * (self._energy @ self._starts)).sum(axis=0) * (shares @ shares))
        )
        self._doublings = int(np.log2(_LONGEST_PERIODS * 2 * np.pi / omega / self._period_s)) + 1
        self._free_rate = max(-np.log(radius(self._plant().A)), 0.0)  # a period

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

    def _decay(self, matrix: Array) -> tuple[float, float]:
        """The integral of a typical vibration's amplitude (s), and the slowest decay rate a period.

        Both come from the matrix's powers of two, which cost far less than its eigenvalues.
        """
        size = len(self._energy)
        amplitudes, power, log_scale, log_norm, rate = [1.0], matrix, 0.0, 0.0, 0.0
        for doubling in range(self._doublings + 4):
            norm = np.linalg.norm(power)
            if not 0 < norm < np.inf:
                break
            power = np.where(np.abs(power) > 1e-100 * norm, power / norm, 0.0)  # denormal numbers are slow
            log_scale += np.log(norm)
            rate, log_norm = (log_norm - log_scale) / 2.0 ** (doubling - 1), log_scale
            if doubling < self._doublings:
                moved = power[:size, :size] @ self._starts
                amplitudes.append(np.exp(min(log_scale, 50.0)) * np.sqrt(abs((moved * (self._energy @ moved)).sum())))
            if abs(log_scale) > 60:
                break
            power, log_scale = power @ power, 2 * log_scale
        times = np.append(0.0, 2.0 ** np.arange(len(amplitudes) - 1)) * self._period_s
        # Between two instants the amplitude is taken to fall exponentially.
        logs = np.log(np.maximum(amplitudes, 1e-300))
        falls = np.where(np.abs(np.diff(logs)) > 1e-9, np.diff(logs), 1e-9)
        return float((np.diff(times) * np.exp(logs[:-1]) * np.expm1(falls) / falls).sum()), rate

    def _in_case(self, feedback: Feedback, case: _Case) -> float:
        """Infinite if it lacks the margin."""
        throttled = feedback._replace(gain=case.throttle * feedback.gain)
        decay_s, rate = self._decay(close(self._plant(case.stiffness), throttled, case.gain).A)
        slowest_seen = 2.0**-self._doublings / 16
        if self._models.omegas[0] > 0:
            least = max(_MARGIN * min(self._free_rate, 0.01 * self._omega * self._period_s), slowest_seen)
        else:  # a rigid body may stay where it stops, and a mode that buckles may need the whole gain
            least = -np.inf if case.throttle < 1 else -slowest_seen
        return decay_s if rate >= least else np.inf

    def _is_quiet(self, feedback: Feedback) -> bool:
        loop = close(self._plant(), feedback._replace(delay=max(self._delay, 1)))
        spread = loop.by_noise * np.sqrt(self._noise.variances)
        covariance, power = spread @ spread.T, loop.A
        for _ in range(min(self._doublings, 12)):
            covariance, power = covariance + power @ covariance @ power.T, power @ power
            power[np.abs(power) < 1e-100] = 0
        return bool(
            (((loop.forces @ covariance) * loop.forces).sum(axis=1) <= (_NOISE_SHARE * self._limits) ** 2).all()
        )

    def _score(self, tuning: Tuning, to_beat: float) -> float:
        """The decay time, or infinity if it breaks a rule or is no better than `to_beat`."""
        try:
            feedback, worst = self._feedback(tuning), 0.0
        except NoSolutionError:
            return np.inf
        for cases in (self._scored, self._checked):
            for place, case in enumerate(cases):
                decay_s = self._in_case(feedback, case)
                worst = max(worst, decay_s) if cases is self._scored or decay_s == np.inf else worst
                if worst >= to_beat:
                    cases.insert(0, cases.pop(place))  # the next design is likely to fail there too
                    return np.inf
        return worst if self._is_quiet(feedback) else np.inf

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
        free_s = self._decay(self._plant().A)[0]
        best, best_s, tried = None, np.inf, set[Tuning]()

        def improves(candidate: Tuning) -> bool:
            nonlocal best, best_s
            if (candidate := self._allowed(candidate, fixed)) in tried or len(tried) >= _MOST_TRIALS:
                return False
            tried.add(candidate)
            progress(len(tried) / _MOST_TRIALS)
            if (decay_s := self._score(candidate, _WORTHWHILE * best_s)) == np.inf:
                return False
            best, best_s = candidate, decay_s
            return True

        with np.errstate(all="ignore"):
            for start in self._starting_points():
                improves(start)
            for stride in (2.0, 2.0**0.5):
                while best is not None and any(map(improves, self._neighbours(best, stride))):
                    pass
        return Choice(best, best_s, free_s)

"""How quickly feedback damps a typical vibration, in the worst case over an error in stiffness.

In every such case the loop must stay stable with a margin, also while saturation lowers its gain, and sensor noise must
leave the actuators most of their range.
"""

from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from dmctrl.control.closed_loop import close, radius
from dmctrl.control.observers.kalman_filter import steady_gain
from dmctrl.control.weights import Noise, regulator_weights, state_weights, with_biases
from dmctrl.core.types import Array
from dmctrl.models.model_set import Deviation, ModelSet
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem

_MARGIN = 0.5  # no motion may decay more slowly than this fraction of the slowest free one
_GAIN_ERROR, _SATURATED_GAIN = 1.25, 0.2
# Of an actuator's limit, as an rms: the most that sensor noise may draw, and what counts as a quarter more time.
_MOST_NOISE, _NOTABLE_NOISE = 0.1, 0.02
_LONGEST_PERIODS = 2000  # of the fundamental: how long a decay is followed


class Score(NamedTuple):
    penalised_s: float  # `decay_s`, lengthened for the force that noise draws
    decay_s: float  # the time constant of the amplitude


FAILED = Score(np.inf, np.inf)


class _Case(NamedTuple):
    deviation: Deviation
    gain: float = 1.0  # the plant's
    throttle: float = 1.0  # the controller's


class RobustPerformance:
    def __init__(self, plant: Plant, models: ModelSet, uncertainty: float) -> None:
        self.models, self.cost, omega = models, state_weights(plant, models, None), plant.scale.omega
        self._limits, self._delay, self._plant = plant.limits.force, plant.delay, cache(models.deviating)
        self.noise, self._omega, self._period_s = Noise(plant, models), omega, plant.period
        softest, *between, stiffest = map(Deviation, np.linspace(1 - uncertainty, 1 + uncertainty, 9).tolist())
        ends, self._nominal = (softest, stiffest), models.matrices()
        self._scored = [_Case(deviation) for deviation in dict.fromkeys(ends)]
        self._checked = [_Case(deviation) for deviation in dict.fromkeys([*between, *models.deviations(uncertainty)])]
        self._checked += [_Case(deviation, gain=_GAIN_ERROR) for deviation in ends]
        self._checked += [_Case(deviation, throttle=_SATURATED_GAIN) for deviation in (*ends, Deviation())]

        # A typical vibration: each mode on its own, with energy falling as 1 / frequency^2, as a pluck's does.
        self._energy = regulator_weights(models, self.cost, None).Q
        count = len(models.omegas)
        shares = omega / np.maximum(models.omegas, omega)
        starts = np.eye(len(self._energy))[:, models.structure.coordinate_count :][:, :count]
        self._starts = starts * shares / np.sqrt((starts * (self._energy @ starts)).sum(axis=0) * (shares @ shares))
        self._doublings = int(np.log2(_LONGEST_PERIODS * 2 * np.pi / omega / self._period_s)) + 1
        self._free_rate = max(-np.log(radius(self._nominal.A)), 0.0)  # a period

    @cached_property
    def free_decay_s(self) -> float:
        return self._decay(self._nominal.A)[0]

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

    def _in_case(self, feedback: LinearSystem, case: _Case) -> float:
        """Infinite if it lacks the margin."""
        throttled = replace(feedback, C=case.throttle * feedback.C, D=case.throttle * feedback.D)
        decay_s, rate = self._decay(close(self._plant(case.deviation), throttled, self._delay, case.gain).A)
        slowest_seen = 2.0**-self._doublings / 16
        if self.models.omegas[0] > 0:
            least = max(_MARGIN * min(self._free_rate, 0.01 * self._omega * self._period_s), slowest_seen)
        else:  # a rigid body may stay where it stops, and a mode that buckles may need the whole gain
            least = -np.inf if case.throttle < 1 else -slowest_seen
        return decay_s if rate >= least else np.inf

    def _noise_share(self, feedback: LinearSystem) -> float:
        loop, deviations = close(self._nominal, feedback, self._delay), np.sqrt(self.noise.variances)
        spread, direct = (matrix[:, : len(deviations)] * deviations for matrix in (loop.B, loop.D))
        covariance, power = spread @ spread.T, loop.A
        for _ in range(min(self._doublings, 12)):
            covariance, power = covariance + power @ covariance @ power.T, power @ power
            power[np.abs(power) < 1e-100] = 0
        variances = ((loop.C @ covariance) * loop.C).sum(axis=1) + (direct**2).sum(axis=1)
        return float((np.sqrt(variances) / self._limits).max())

    @np.errstate(all="ignore")
    def score(self, feedback: LinearSystem, to_beat: float) -> Score:
        """Infinite if it breaks a rule, or if its `penalised_s` is no better than `to_beat`."""
        share, worst = self._noise_share(feedback), 0.0
        if not share <= _MOST_NOISE:
            return FAILED
        penalty = (1 + 1.44 * (share / _NOTABLE_NOISE) ** 4) ** 0.25
        for cases in (self._scored, self._checked):
            for place, case in enumerate(cases):
                decay_s = self._in_case(feedback, case)
                worst = max(worst, decay_s) if cases is self._scored or decay_s == np.inf else worst
                if penalty * worst >= to_beat:
                    cases.insert(0, cases.pop(place))  # the next design is likely to fail there too
                    return FAILED
        return Score(penalty * worst, worst)

    def steady_filter(self, modes: int | None, rate: float, tilt: float) -> tuple[LinearSystem, Array]:
        """A Kalman filter's model of the lowest so many modes, and its gain."""
        model = with_biases(self.models.matrices(1.0, modes), self.noise.biases)
        return model, steady_gain(model, self.noise.weights(rate, tilt, self.models.kept(modes)))[0]

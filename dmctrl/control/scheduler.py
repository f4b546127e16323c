"""The designs of `lqg` and `mpc`: what each does about loads and offsets, and one for each stiffness."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from dmctrl.control.adaptation.estimator import Bank
from dmctrl.control.adaptation.variation import Adapt, Variation
from dmctrl.control.closed_loop import close, is_stable
from dmctrl.control.design_cache import cached
from dmctrl.control.observers.disturbances import channel_offsets, random_loads
from dmctrl.control.observers.kalman_filter import SteadyKalmanFilter
from dmctrl.control.rejection.offsets import offsets
from dmctrl.control.rejection.tone_response import ToneResponse, stated_lines
from dmctrl.control.robust_performance import FAILED, RobustPerformance
from dmctrl.control.schedule import Adaptation, Design, Schedule
from dmctrl.control.tuned_options import PLANT_MODES
from dmctrl.control.weights import state_weights
from dmctrl.core.errors import NoSolutionError
from dmctrl.models.model_set import ModelSet
from dmctrl.systems.linear import LinearSystem

if TYPE_CHECKING:
    from dmctrl.control.laws.lqr import Lqr

_GRID = 0.025  # between two models of the estimator, in the factor's logarithm
_FINE_UNCERTAINTY = 0.04  # a design that bears less is made for each of those, and otherwise for every second
_SERVED = 0.8  # of the way to the next design: how far each must be stable
_EFFORTS = (1.0, 4.0, 16.0, 64.0)  # factors on the weight c
_LOAD_SHARES = (0.0, 1.0, 0.1, 0.01, 1e-3)  # of a random load's power, that the observer may be told of
_TONE_RATES = (0.04, 0.015, 0.005)  # over the fundamental's omega


class Scheduler:
    """It keeps what new weights do not change."""

    def __init__(self, law: "Lqr") -> None:
        self._plant, self._models, self._uncertainty = law.plant, law.loaded_models, law.options.uncertainty
        self._variation, self._width = _variation(law), len(law.plant.actuators)
        self._stride = 1 if self._uncertainty < _FINE_UNCERTAINTY else 2
        self._against_loads: dict[bytes, tuple[float, float]] = {}  # by the observer's gain
        self._at = cache(lambda point: self._varied(self._models, point))

    def _varied(self, models: ModelSet, point: float) -> LinearSystem:
        """At that point of the estimator's grid."""
        return self._variation.matrices(models, math.exp(_GRID * point)) if self._variation else models.nominal

    @cached_property
    def _points(self) -> range:
        assert self._variation is not None
        low, high = (math.log(1 + way * self._variation.range) / _GRID for way in (-1, 1))
        return range(math.floor(low) - 1, math.ceil(high) + 2)

    @cached_property
    def _bank(self) -> Bank:
        return Bank(self._plant, np.exp(_GRID * np.array(self._points)), [self._at(point) for point in self._points])

    @cached_property
    def _full(self) -> ModelSet:
        return self._plant.model_set(PLANT_MODES)

    def schedule(self, law: "Lqr", observer: SteadyKalmanFilter) -> Schedule:
        """The model of the loads and the tones' rate stay those of the first law, since a run cannot change them."""
        plant, observer = self._plant, self._with_offsets(observer)
        facts = [plant.meta(), law.options.model_dump(), [signal.spectrum for signal in plant.signals.values()]]
        facts += [plant.delay, self._at(0).B.tolist(), law.gain.tolist(), (gain := observer.linearize()[1]).tolist()]
        if (key := gain.tobytes()) not in self._against_loads:
            is_random, rate = len(random_loads(plant, 1.0).A), _TONE_RATES[0] * plant.scale.omega * plant.period
            share = cached("loads", facts, lambda: self._load_share(law, observer)) if is_random else 0.0
            if stated_lines(plant):
                rate = cached(
                    "tones", facts, lambda: self._tone_rate(self._design(law, self._with_loads(observer, share), 0))
                )
            self._against_loads[key] = share, rate
        share, rate = self._against_loads[key]
        nominal = self._design(law, observer := self._with_loads(observer, share), 0)
        facts += [share, rate]
        if self._variation is None or not self._bank.windows:
            return Schedule({0: nominal}, None, rate)

        @cache
        def design(place: int, effort: float) -> Design:
            weights = law.weights._replace(R=effort * law.weights.R)
            return self._design(
                law.changed(weights=weights, tone_weights=law.tone_weights), observer, place * self._stride
            )

        covered = cached(
            "adaptation",
            facts,
            lambda: [*self._stable(design, rate, -1), *self._stable(design, rate, 1)],
        )
        designs = {0: nominal} | {place: design(place, effort) for place, effort in covered}
        return Schedule(
            designs, Adaptation(self._variation, self._bank, self._stride * _GRID) if covered else None, rate
        )

    def _with_offsets(self, observer: SteadyKalmanFilter) -> SteadyKalmanFilter:
        """A structure that a force deflects has a bias on each sensor already, and any offset shows as that."""
        if len(observer.design.disturbances.A):
            return observer
        offsets = channel_offsets(self._plant, *observer.linearize(), observer.innovation_covariance)
        return observer.on(observer.design._replace(disturbances=offsets))

    def _with_loads(self, observer: SteadyKalmanFilter, share: float) -> SteadyKalmanFilter:
        if not share:
            return observer
        disturbances = observer.design.disturbances.joined(random_loads(self._plant, share))
        return observer.on(observer.design._replace(disturbances=disturbances, loads=self._at(0).B[:, self._width :]))

    def _design(self, law: "Lqr", observer: SteadyKalmanFilter, point: int) -> Design:
        plant, matrices = self._plant, self._at(point)
        loads = matrices.B[:, self._width :]
        if point:
            model = replace(law.model, A=matrices.A, B=matrices.B[:, : self._width], C=matrices.C)
            observer = observer.on(observer.design._replace(model=model, loads=loads))
            law = law.changed(model=model, reference=law.reference.on(plant, model))
        held = (
            law.follower.sensors
            if law.follower
            else np.flatnonzero(plant.motion_sensors & law.reference.has_set_point).tolist()
        )
        steady = offsets(plant, observer.design, law.weights, law.gain, [] if plant.model.has_large_motion else held)
        count, size = len(law.models.omegas), law.models.structure.coordinate_count
        anywhere = np.eye(len(law.model.A))[:, size : size + count] if count else law.model.B
        beyond = law.models.omegas[(law.tuned.options.cost_modes or PLANT_MODES) - 1 :][:2] if count else ()
        highest = float(np.mean(beyond)) * math.exp(_GRID * point / 2) * plant.period if len(beyond) > 1 else math.pi
        tones = ToneResponse(*observer.linearize(), loads, anywhere, law.tone_weights, highest)
        return Design(observer, law, law.generator(), steady if steady.gain.any() else None, tones)

    def _is_stable(self, design: Design, rate: float, plants: Iterable[LinearSystem]) -> bool:
        feedback = design.linearize(rate)
        assert feedback is not None
        return all(is_stable(close(plant, feedback, self._plant.delay)) for plant in plants)

    def _stable(self, design: Callable[[int, float], Design], rate: float, way: int) -> Iterator[tuple[int, float]]:
        """Going that way from the nominal design: each place, with the least factor on R that makes it stable."""
        assert self._variation is not None
        furthest = abs(math.log(1 + way * self._variation.range)) / (self._stride * _GRID)
        for place in range(way, way * math.ceil(furthest + 0.5), way):
            plants = [self._varied(self._full, (place + side) * self._stride) for side in (-_SERVED, _SERVED)]
            try:
                yield place, next(effort for effort in _EFFORTS if self._is_stable(design(place, effort), rate, plants))
            except (StopIteration, NoSolutionError):
                return

    def _tone_rate(self, design: Design) -> float:
        """The quickest that keeps the loop stable wherever it is so without the tones, or else none."""
        errors = (1 - self._uncertainty, 1.0, 1 + self._uncertainty) if len(self._full.omegas) else (1.0,)
        plants = [plant for plant in map(self._full.matrices, errors) if self._is_stable(design, 0.0, [plant])]
        rates = (rate * self._plant.scale.omega * self._plant.period for rate in _TONE_RATES)
        return next((rate for rate in rates if self._is_stable(design, rate, plants)), 0.0)

    def _load_share(self, law: "Lqr", observer: SteadyKalmanFilter) -> float:
        """That which leaves the least mean cost, of those that keep the margins."""
        plant, width = self._plant, self._width
        full, loads = plant.model_set(PLANT_MODES, with_loads=True), random_loads(plant, 1.0)
        bare = LinearSystem(full.nominal.A, full.nominal.B[:, :width], full.nominal.C)
        shaken, size = loads.added_to(bare, full.nominal.B[:, width:]), len(bare.A)
        cost = state_weights(plant, self._full, law.tuned.options.cost).Q
        performance = RobustPerformance(plant, self._full, self._uncertainty) if plant.model.has_modal_form else None
        plain = self._design(law, observer, 0).linearize(0.0)
        has_margins = performance and plain and performance.score(plain, math.inf) is not FAILED
        errors = (1 - self._uncertainty, 1 + self._uncertainty) if len(self._full.omegas) else (1.0,)

        def mean_cost(share: float) -> float:
            design = self._design(law, self._with_loads(observer, share), 0)
            feedback = design.linearize(0.0)
            assert feedback is not None
            if share and not self._is_stable(design, 0.0, map(self._full.matrices, errors)):
                return math.inf
            if share and has_margins and performance and performance.score(feedback, math.inf) is FAILED:
                return math.inf
            power = close(shaken, feedback, plant.delay).A
            covariance = linalg.block_diag(0 * cost, loads.Q, np.zeros((len(power) - len(shaken.A),) * 2))
            with np.errstate(all="ignore"):
                for _ in range(16):
                    covariance, power = covariance + power @ covariance @ power.T, power @ power
                    power[np.abs(power) < 1e-100] = 0
                return float(np.nan_to_num((cost * covariance[:size, :size]).sum(), nan=math.inf))

        return min(_LOAD_SHARES, key=mean_cost)


def _variation(law: "Lqr") -> Variation | None:
    plant, options = law.plant, law.options.adapt
    if options is False:
        return None
    is_linear = not (law.is_nonlinear or plant.model.has_large_motion)
    if is_linear and plant.stands_for_a_real_rig and plant.model.has_modal_form and plant.model.omega:
        return Variation(plant, options if isinstance(options, Adapt) else Adapt())
    if options:
        raise plant.source.error(
            "control.adapt",
            "it is for linear feedback on a structure with damping and modes, and not for a linkage. Remove it.",
        )
    return None

"""The linear-quadratic regulator."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from dmctrl.control.adaptation.variation import AdaptKey
from dmctrl.control.laws.affine import AffineLaw
from dmctrl.control.laws.law import TAIL, ControlLaw
from dmctrl.control.observers.kalman_filter import SteadyKalmanFilter
from dmctrl.control.observers.observer import Observer
from dmctrl.control.options import ControlCost
from dmctrl.control.schedule import Schedule
from dmctrl.control.scheduler import Scheduler
from dmctrl.control.weights import decomposed, regulator_weights, state_weights
from dmctrl.core.errors import InputError
from dmctrl.core.options import key
from dmctrl.core.types import Array
from dmctrl.models.model_set import ModelSet
from dmctrl.planning import costs
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import dense
from dmctrl.systems.riccati import Weights, solve_riccati


class Lqr(ControlLaw):
    """The `ControlLaw` that minimises the sum of x' Q x + f' R f, with tuned defaults.

    `Q` is on the states of `Kalman(plant).model`, or with `modes=n` on those of `plant.linearize(modes=n)`. `R` is on
    the forces. Any other keyword is a key of the rig's `control` section, such as `modes`, `cost` or `uncertainty`;
    the rig file's own values of those are not read. States count from rest, which for a linkage is its held pose.
    """

    class Options(ControlLaw.Options):
        adapt: AdaptKey | None = key(
            "What `mpc` and `lqg` estimate while they run, and follow; or `false`. By default a damped structure's "
            "stiffness, within 30 %."
        )

    def __init__(self, plant: Plant, *, Q: ArrayLike | None = None, R: ArrayLike | None = None, **keys: Any) -> None:
        super().__init__(plant, **keys)
        self._Q, self._R = Q, R

    @property
    def if_unstable(self) -> str:  # type: ignore[override]
        fix = "Remove control.cost and control.modes to have them tuned, or raise the weight c and the number of modes."
        if self._Q is not None or self._R is not None:
            fix = "Raise R, or keep Q off the higher modes."
        return f"this feedback is unstable on the full model, even with no error in it. {fix}"

    def _cost(self, modes: int | None) -> Weights:
        """On the lowest so many modes."""
        plant, lift = self.plant, self.model.lift
        Q, R = state_weights(plant, self.models, self.tuned.options.cost)
        if self.options.reference and plant.target is None:
            Q = Q + lift.T @ (costs.with_position(plant, 0 * plant.system.energy_hessian) @ lift)
        Q, R = regulator_weights(self.models, Weights(Q, R), modes)
        return Weights(_checked(self._Q, Q, "Q", "state of the law's model"), _checked(self._R, R, "R", "actuator"))

    @cached_property
    def weights(self) -> Weights:
        return self._cost(self.tuned.options.cost_modes)

    @cached_property
    def tone_weights(self) -> Weights:
        cost = self.tuned.options.cost
        if cost is None or cost.tone_c is None or self._R is not None:
            return self.weights
        return Weights(self._cost(None).Q, self.weights.R * cost.tone_c / cost.c)

    @cached_property
    def loaded_models(self) -> ModelSet:
        return self._model_set(self.plant, with_loads=True) if self.plant.loads else self.models

    @cached_property
    def gain(self) -> Array:  # type: ignore[override]
        return solve_riccati(self.model.A, self.model.B, self.weights).gain

    def changed(self, **attributes: Any) -> Self:
        other = super().changed(**attributes)
        stale = set[str]()
        if "model" in attributes:
            stale = {"gain", "_predictor"}
        elif "tuned" in attributes:
            stale = {"gain", "weights", "tone_weights"}
        for name in stale - attributes.keys():
            vars(other).pop(name, None)
        return other

    @cached_property
    def _scheduler(self) -> Scheduler:
        return Scheduler(self)

    @property
    def _is_built_in(self) -> bool:
        """A subclass's own gain or step may rest on the nominal model, or change as it runs."""
        return type(self).__module__.startswith("dmctrl.")

    def affine(self) -> AffineLaw | None:
        if not self._is_built_in:
            return None
        by_state = np.pad(-self.gain, ((0, (TAIL - 1) * len(self.gain)), (0, 0)))
        return AffineLaw.holding(self.reference, self.model.rest_force, by_state, by_state @ self._predictor)

    def schedule(self, observer: Observer | None) -> Schedule:
        if self._is_built_in and isinstance(observer, SteadyKalmanFilter):
            return self._scheduler.schedule(self, observer)
        if self.options.adapt:
            raise self.plant.source.error("control.adapt", "it needs the built-in law and Kalman filter. Remove it.")
        return super().schedule(observer)

    @property
    def cost(self) -> ControlCost:
        return self.tuned.options.cost or ControlCost(type="energy")

    def adjustable(self) -> dict[str, float]:
        return self.cost.model_dump(include={"a", "c"}) if self._is_built_in else {}

    def adjusted(self, values: Mapping[str, float]) -> Self:
        for name, value in values.items():
            if not 1e-30 <= value <= 1e30:
                raise InputError(f"the weight {name} is {value}. Give from 1e-30 to 1e30.")
        options = self.tuned.options.model_copy(update={"cost": self.cost.model_copy(update=values)})
        return self.changed(tuned=self.tuned._replace(options=options))

    def exported(self) -> Any:
        return {"gain": self.gain}

    def init(self) -> Any:
        _ = self.gain, self._predictor, self.reference  # now, rather than in the first tick


def _checked(weight: ArrayLike | None, default: Array, name: str, row: str) -> Array:
    if weight is None:
        return default
    try:
        matrix = dense(weight)
    except (TypeError, ValueError):
        raise InputError(f"{name} is no matrix of numbers. Give a {default.shape}: a row for each {row}.") from None
    if matrix.shape != default.shape or not np.isfinite(matrix).all():
        raise InputError(f"{name} has the shape {matrix.shape}. Give a finite {default.shape}: a row for each {row}.")
    least = decomposed(matrix := (matrix + matrix.T) / 2)[0].min()
    if least < (1e-12 if name == "R" else -1e-9):
        raise InputError(f"{name} is not positive {'' if name == 'R' else 'semi'}definite. Correct it.")
    return matrix

"""A structure that is known by its measured modes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from dmctrl.channels.options import Place
from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.options import Options, key
from dmctrl.core.source import Key
from dmctrl.core.types import Array
from dmctrl.core.values import ChannelName, Expression, Number
from dmctrl.mechanics.matrices import BASE_AXIS, MatrixDescription
from dmctrl.mechanics.structure import NamedPort
from dmctrl.models import parameters as parameter_use
from dmctrl.models.matrix_model import DampedOptions, MatrixModel
from dmctrl.models.model_set import FULL_MODES
from dmctrl.symbolic import expression


class Mode(Options):
    frequency: Expression = key("Its natural frequency (Hz).", ...)
    damping: Expression | None = key("Its damping ratio, such as 0.005 for 0.5 %. By default `model.damping` gives it.")
    shape: dict[ChannelName, Number] = key(
        "Its mass-normalised value at each named point (1/sqrt(kg)). Every mode names the same points.", ...
    )
    participation: Number | None = key(
        "For a base load, the integral of its mass-normalised shape over the mass (sqrt(kg)). Every mode needs one."
    )


class ModalOptions(DampedOptions):
    modes: list[Mode] = key("A list of its modes.", ..., min_length=1, max_length=FULL_MODES)
    residual: dict[ChannelName, dict[ChannelName, Number]] = key(
        "The static flexibility (m/N) of the modes that are left out, from point to point. It holds both ways.", {}
    )


class _Residual(dict[tuple[str, str], float]):
    """By each pair of points."""

    def __call__(self, sensor: NamedPort, port: NamedPort) -> float:
        return self.get((sensor.place, port.place), 0.0)


class ModalModel(MatrixModel):
    """The coordinate of a mode is its displacement (m) at the point where it is largest."""

    Options, noun = ModalOptions, "a modal model"
    _base_fix = "Give every mode its 'participation'."
    options: ModalOptions

    @classmethod
    def implied_parameters(cls, options: ModalOptions) -> tuple[()]:
        return ()

    @property
    def coordinate_prefix(self) -> str:
        return "mode"

    @cached_property
    def _residual(self) -> _Residual:
        pairs, points = _Residual(), self.options.modes[0].shape
        for one, others in self.options.residual.items():
            for other, value in others.items():
                at = ("model", "residual", one, other)
                for name in {one, other} - points.keys():
                    raise self.source.error(at, f"the modes have no point {quoted(name)}. {did_you_mean(name, points)}")
                if pairs.setdefault((one, other), value) != value:
                    raise self.source.error(at, "it differs from the value the other way round. Give only one of them.")
                pairs[other, one] = value
        return pairs

    def _with_values(self, values: Mapping[str, float], key: Key) -> MatrixDescription:
        description = super()._with_values(values, key)
        if not self._residual:
            return description
        facts = {"residual": [[*pair, value] for pair, value in sorted(self._residual.items())]}
        return replace(description, residual=self._residual, facts=facts)

    def _damping_matrix(self, mass: Array, stiffness: Array, values: Mapping[str, float]) -> Array:
        """For the modes that have no damping of their own."""
        lacking = [mode.damping is None for mode in self.options.modes]
        if self._damping.changed_keys() and not any(lacking):
            raise self.source.error("model.damping", "every mode has its own damping. Remove those, or remove this.")
        if any(lacking) and not self._damping.changed_keys():
            at = ("model", "modes", lacking.index(True), "damping")
            raise self.source.error(at, "this key is required. Add it, or give model.damping.ratios.")
        return np.diag(super()._damping_matrix(mass, stiffness, values).diagonal() * lacking)

    @cached_property
    def _shapes(self) -> Array:
        """Points x modes."""
        modes = self.options.modes
        names = dict.fromkeys(name for mode in modes for name in mode.shape)
        for place, mode in enumerate(modes):
            at = ("model", "modes", place, "shape")
            for name in names.keys() - mode.shape.keys():
                raise self.source.error(
                    at, f"it lacks the point '{name}'. Add it, with 0 if the mode has a node there."
                )
            if not any(mode.shape.values()):
                raise self.source.error(at, "it moves no point. Give its values, or remove the mode.")
        return np.array([[mode.shape[name] for mode in modes] for name in names])

    def points(self) -> dict[str, Array]:
        return dict(zip(self.options.modes[0].shape, self._shapes / np.abs(self._shapes).max(axis=0), strict=True))

    def influence(self) -> Array | None:
        factors = [mode.participation for mode in self.options.modes]
        return None if None in factors else np.array(factors) * np.abs(self._shapes).max(axis=0)

    def _carried(self, place: Place, weights: Mapping[str, float]) -> dict[str, float]:
        """The modes that are left out follow the base, so every point has all of its motion."""
        return {BASE_AXIS: 1.0} if (place.point or place.coordinate) in self.description.points else {}

    def matrices(self, parameters: Mapping[str, float]) -> tuple[Array, Array, Array]:
        used = parameter_use.names_used({("model", "modes"): self.options.modes}, self.context)
        parameter_use.check_used(parameters, used, (), self.source)
        omegas = 2 * np.pi * self._values("frequency", parameters, math.inf, "Give 0 Hz or more.")
        ratios = self._values("damping", parameters, 1.0, "Give a ratio from 0 to under 1, and not a percentage.")
        masses = np.abs(self._shapes).max(axis=0) ** -2
        return np.diag(masses), np.diag(2 * ratios * omegas * masses), np.diag(omegas**2 * masses)

    def _values(self, name: str, parameters: Mapping[str, float], ceiling: float, fix: str) -> Array:
        values = []
        for place, mode in enumerate(self.options.modes):
            with self.source.blaming("model", "modes", place, name):
                values.append(expression.constant(getattr(mode, name) or "0", parameters))
                if not 0 <= values[-1] < ceiling:
                    raise InputError(f"it is {values[-1]:g}. {fix}")
        return np.array(values)

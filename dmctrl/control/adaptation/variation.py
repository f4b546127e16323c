"""The parameters that a controller adapts to, and its model at other values of them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import Discriminator, Tag

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.core.options import Options, key
from dmctrl.core.types import Array
from dmctrl.core.values import Flag, Number
from dmctrl.models.model_set import ModelSet
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem

_NUDGE = 1.01
_STIFFNESS = "stiffness"  # the estimate's name, where no one parameter is in proportion to that


class Adapt(Options):
    parameters: list[str] | None = key(
        "The names of those that may be off, all by one factor. By default the whole stiffness.", min_length=1
    )
    range: Number = key("How far that factor may be from 1, either way.", 0.3, gt=0, le=0.6)


_ON_OR_KEYS = Discriminator(lambda value: "[each]" if isinstance(value, dict | Adapt) else "[one]")
AdaptKey: TypeAlias = Annotated[Annotated[Flag, Tag("[one]")] | Annotated[Adapt, Tag("[each]")], _ON_OR_KEYS]


class Variation:
    def __init__(self, plant: Plant, options: Adapt) -> None:
        self._model, self.range, values = plant.model, options.range, plant.model.description.parameters
        names = list(dict.fromkeys(options.parameters or ()))
        for name in names:
            if not values.get(name):
                cause = "is zero, which no factor changes" if name in values else "is none of model.parameters"
                raise plant.source.error(
                    "control.adapt.parameters", f"{quoted(name)} {cause}. {did_you_mean(name, values)}"
                )
        names = names or list(islice((name for name in values if self._is_stiffness([name])), 1))
        self.nominal = {name: float(values[name]) for name in names} or {_STIFFNESS: 1.0}
        self._logarithms: Array | None = None
        if options.parameters and not self._is_stiffness(names):
            self._logarithms = self._fitted(names, plant)

    def _built(self, names: Sequence[str], factor: float) -> Any:
        model = self._model
        values = {f"model.parameters.{name}": factor * model.description.parameters[name] for name in names}
        return model.built(model.with_values(values), ("control", "adapt"))

    def _is_stiffness(self, names: Sequence[str]) -> bool:
        before, after = self._model.structure.coefficients[0], None
        with suppress(InputError):  # a parameter may be at the end of its range
            after = self._built(names, _NUDGE).coefficients[0]
        return after is not None and abs(after - _NUDGE * before).max() <= 1e-9 * abs(before).max()

    def _fitted(self, names: Sequence[str], plant: Plant) -> Array:
        """Parabolas in log(factor), of the logarithms of the lowest modes' stiffness and mass."""
        nominal, ends, rows = self._model.modes, (1 - self.range, 1.0, 1 + self.range), []
        for modes in (self._model.modes_of(self._built(names, factor)) for factor in ends):
            masses = (np.linalg.norm(nominal.amplitudes, axis=0) / np.linalg.norm(modes.amplitudes, axis=0)) ** 2
            ratios = (modes.frequencies_hz + 1e-300) / (nominal.frequencies_hz + 1e-300)
            rows.append(np.log(np.concatenate([masses * ratios**2, masses])))
        if np.abs(np.subtract(*np.split(rows[0], 2))).max() < 1e-4:
            raise plant.source.error(
                "control.adapt.parameters",
                "they move no frequency, so no motion shows them. Name a stiffness or a mass.",
            )
        return np.polyfit(np.log(ends), np.array(rows), 2)

    def matrices(self, models: ModelSet, factor: float) -> LinearSystem:
        if factor == 1:
            return models.nominal
        if self._logarithms is None:
            return models.matrices(factor)
        return models.with_modes(*np.split(np.exp(np.log(factor) ** np.arange(3)[::-1] @ self._logarithms), 2))

    def values(self, factor: float) -> dict[str, float]:
        return {name: factor * value for name, value in self.nominal.items()}

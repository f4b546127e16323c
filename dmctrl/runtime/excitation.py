"""The samples of the driven loads. No controller has a say in them, and the link sends them with every command."""

import numpy as np

from dmctrl.core.types import Array
from dmctrl.plant.plant import Plant

_BLOCK, _MOST_CHECKED = 512, 2**21  # periods
_CREST_FACTOR = 3  # Gaussian noise passes this many times its rms in 0.3 % of its samples
_ROUND_OFF = 1 + 1e-9


class Excitation:
    def __init__(self, plant: Plant, end: int | None) -> None:
        """From period `end` on they are zero. Raises InputError if a signal is too short, or needs too much."""
        self._plant, self._end = plant, np.inf if end is None else end
        self._signals = [plant.signals[name] for name in plant.exciters]
        plant.check_loads(self._end * plant.period, plant.exciters)
        self._check_limits(self._wanted(0, int(min(self._end, _MOST_CHECKED))))
        self._rows, self._oldest = np.zeros((1, len(self._signals))), -1  # and the period of its first row

    def _wanted(self, first: int, count: int) -> Array:
        periods = np.arange(first, first + count)
        t = self._plant.start_time + self._plant.period * (periods + 0.5)
        values = np.column_stack([signal(t) for signal in self._signals])
        return np.where(np.isfinite(values) & (periods < self._end)[:, None], values, 0.0)

    def _check_limits(self, values: Array) -> None:
        """The limits clip the rare peaks of noise. Any other signal must fit."""
        plant, limits = self._plant, self._plant.exciter_limits
        for place, ((name, load), signal) in enumerate(zip(plant.exciters.items(), self._signals, strict=True)):
            column, changes = values[:, place], np.diff(values[:, place])
            peak, step = np.abs(column).max(), np.abs(changes).max(initial=0)
            if signal.is_random:
                peak, step = (
                    _CREST_FACTOR * signal.spectrum.rms,
                    min(step, _CREST_FACTOR * np.std([0, *changes[:4096]])),
                )
            for key, unit, needed, limit in (
                ("limit", "", peak, limits.force[place]),
                ("slew", "/s", step / plant.period, limits.change[place] / plant.period),
                ("rms_limit", " rms", plant.running_rms(column).max(), load.rms_limit or np.inf),
            ):
                if needed > limit * _ROUND_OFF:
                    raise plant.source.error(
                        ("loads", name, key),
                        f"its signal needs {needed:.4g} {load.unit}{unit}, and the exciter may give {limit:.4g}. Make "
                        "the signal smaller, or raise this.",
                    )

    def __call__(self, first: int, count: int) -> Array:
        """Periods x exciters, within their limits. `first` never falls."""
        while first + count > (known := self._oldest + len(self._rows)):
            more = self._plant.exciter_limits.enforce(self._wanted(known, _BLOCK), self._rows[-1])
            kept = self._rows[first - self._oldest :]
            self._rows, self._oldest = np.vstack([kept, more]), known - len(kept)
        return self._rows[first - self._oldest :][:count]

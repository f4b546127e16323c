"""A signal that is an expression in the time."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from dmctrl.channels.signal import Periodogram, Signal, SignalContext, Spectrum, check_nyquist
from dmctrl.core.errors import InputError, quoted
from dmctrl.core.options import Options, key
from dmctrl.core.types import Array
from dmctrl.core.values import Expression
from dmctrl.symbolic import expression

_PERIODS, _OVERSAMPLING = 2**14, 8.37  # of the stretch whose spectrum stands for it; no round tone aliases to zero
_IN_BAND = 0.9  # of the power. A step or a pulse has the rest
_MOST_PERIODS, _LARGEST = 2**21, 1e30


class FormulaOptions(Options):
    expression: Expression = key("Its value (N) as an expression in `t` and the model's parameters.", ...)


class Formula(Signal):
    Options = FormulaOptions

    def __init__(self, options: FormulaOptions, context: SignalContext) -> None:
        self._text, self._parameters, self._period_s = options.expression, dict(context.parameters), context.period_s
        rate_hz = _OVERSAMPLING / context.period_s
        values = self(np.arange(round(_PERIODS * _OVERSAMPLING)) / rate_hz)
        # It need be finite only for as long as a run lasts.
        values = values[: np.argmin(np.append(np.abs(values) <= _LARGEST, False))]
        self._periodogram = Periodogram(values if len(values) > 1 else np.zeros(2), rate_hz)
        check_nyquist(self._periodogram.below(_IN_BAND), context.period_s, "much of it is at {:.4g} Hz or more, which")

    @cached_property
    def _function(self) -> Callable[[Array], Array]:
        return expression.of_time(expression.parse(self._text, ["t", *self._parameters]), self._parameters)

    def __getstate__(self) -> dict[str, Any]:
        """Another process compiles its own function."""
        return {name: value for name, value in vars(self).items() if name != "_function"}

    def __call__(self, t: Array) -> Array:
        return self._function(t)

    @property
    def spectrum(self) -> Spectrum:
        return self._periodogram.spectrum()

    def check_span(self, seconds: float) -> None:
        periods = math.ceil(min(seconds / self._period_s, _MOST_PERIODS))
        t = np.linspace(0, seconds if seconds < math.inf else periods * self._period_s, periods + 1)
        if not (is_finite := np.abs(self(t)) <= _LARGEST).all():
            raise InputError(f"{quoted(self._text)} is not finite at t = {t[is_finite.argmin()]:.6g} s. Correct it.")

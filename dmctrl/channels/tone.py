"""A load that is a steady tone, or a sum of several."""

from typing import Annotated, TypeAlias

import numpy as np
from pydantic import Field

from dmctrl.channels.options import one_or_several
from dmctrl.channels.signal import Signal, SignalContext, Spectrum, check_nyquist
from dmctrl.core.errors import InputError
from dmctrl.core.options import Options, key
from dmctrl.core.types import Array
from dmctrl.core.values import Positive

_Several: TypeAlias = Annotated[list[Positive], Field(min_length=1, max_length=16), one_or_several(float)]


class ToneOptions(Options):
    tone: _Several = key("The frequency of a sine (Hz), or a list of them. Each starts from zero at t = 0.", ...)
    amplitude: _Several = key("Its peak (N): one for all its tones, or a list with one for each.", ...)


class Tone(Signal):
    Options = ToneOptions

    def __init__(self, options: ToneOptions, context: SignalContext) -> None:
        count, amplitudes = len(options.tone), options.amplitude
        if len(amplitudes) not in (1, count):
            raise InputError(f"there are {len(amplitudes)} amplitudes for {count}. Give one, or one for each tone.")
        check_nyquist(max(options.tone), context.period_s)
        self._hertz, self._amplitudes = options.tone, amplitudes * (count // len(amplitudes))

    def __call__(self, t: Array) -> Array:
        return np.sin(2 * np.pi * np.multiply.outer(t, self._hertz)) @ self._amplitudes

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum(self._hertz, self._amplitudes)

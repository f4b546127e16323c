"""Gaussian noise with the same power at every frequency of a band, and none outside it."""

import zlib
from functools import cached_property

import numpy as np

from dmctrl.channels.signal import Signal, SignalContext, Spectrum, check_nyquist
from dmctrl.core.errors import InputError
from dmctrl.core.options import Options, key
from dmctrl.core.types import Array
from dmctrl.core.values import NotNegative, Positive

_SAMPLES, _OVERSAMPLING = 2**20, 16  # so it repeats after 65,536 cycles of the band's top
_FEWEST_LINES = 8


class BandNoiseOptions(Options):
    noise: list[NotNegative] = key("The band of a random signal, as [low, high] (Hz).", ..., min_length=2, max_length=2)
    rms: Positive = key("Its size (N rms).", ...)


class BandNoise(Signal):
    Options, is_random = BandNoiseOptions, True

    def __init__(self, options: BandNoiseOptions, context: SignalContext) -> None:
        (self._low, self._high), self._rms = options.noise, options.rms
        self._seed, self._rate_hz = (context.seed, zlib.crc32(context.name.encode())), _OVERSAMPLING * self._high
        if self._high - self._low <= _FEWEST_LINES * self._rate_hz / _SAMPLES:
            raise InputError(f"{self._low:g} to {self._high:g} Hz is no band. Give the lower end first, or use a tone.")
        check_nyquist(self._high, context.period_s)

    @cached_property
    def _samples(self) -> Array:
        hertz = np.fft.rfftfreq(_SAMPLES, 1 / self._rate_hz)
        lines = np.flatnonzero((hertz > self._low) & (hertz <= self._high))
        phasors = np.zeros(len(hertz), complex)
        phasors[lines] = np.random.default_rng(self._seed).standard_normal((len(lines), 2)) @ [1, 1j]
        phasors *= self._rms * _SAMPLES / np.sqrt(2) / np.linalg.norm(phasors)
        # Linear interpolation takes off what this puts on.
        return np.fft.irfft(phasors / np.sinc(hertz / self._rate_hz) ** 2)

    def __call__(self, t: Array) -> Array:
        whole, share = np.divmod(t * self._rate_hz, 1.0)
        before, after = (self._samples[(whole.astype(int) + ahead) % _SAMPLES] for ahead in (0, 1))
        return before + share * (after - before)

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum(band_hz=(self._low, self._high), rms=self._rms)

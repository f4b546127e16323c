"""What a load or a reference does in time. A load names its signal by giving the key of that name."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.options import Options, feature_options
from dmctrl.core.registry import Registry
from dmctrl.core.source import Key, Source
from dmctrl.core.types import Array

_TAILS = 0.05  # of the power, that a band leaves out on either side
_LINE_BINS = 4


class SignalContext(NamedTuple):
    name: str  # of its load, or its sensor
    unit: str
    parameters: Mapping[str, float]  # the model's
    period_s: float  # the control period
    seed: int = 0


class Spectrum(NamedTuple):
    """All that a controller may know of a load: steady tones, or else noise in a band."""

    tones_hz: Sequence[float] = ()
    amplitudes: Sequence[float] = ()
    band_hz: tuple[float, float] | None = None
    rms: float = 0.0  # of the noise


class Signal(ABC):
    """It goes to the simulator's process, so it keeps only plain values."""

    Options: ClassVar[type[Options]]
    is_random: ClassVar[bool] = False  # so that nobody can know its samples ahead
    duration_s = math.inf

    @abstractmethod
    def __init__(self, options: Any, context: SignalContext) -> None:
        """Raises InputError."""

    @abstractmethod
    def __call__(self, t: Array) -> Array:
        """Its value at each of those times (s)."""

    @property
    @abstractmethod
    def spectrum(self) -> Spectrum: ...

    def check_span(self, seconds: float) -> None:  # noqa: B027
        """Raises InputError unless it has finite values for so long. A run with no end passes infinity."""


SIGNALS = Registry[type[Signal]](
    tone="dmctrl.channels.tone:Tone",
    noise="dmctrl.channels.band_noise:BandNoise",
    expression="dmctrl.channels.formula:Formula",
    file="dmctrl.channels.recorded:Recorded",
)


def signal_of(load: Options, context: SignalContext, source: Source, key: Key) -> Signal:
    stated = load.changed_keys()
    if len(names := [name for name in stated if name in SIGNALS]) != 1:
        raise source.error(key, f"give it one signal. Choose from: {', '.join(SIGNALS)}.")
    kind = SIGNALS[names[0]]
    for other_name, other in SIGNALS.items():
        for name in (other.Options.model_fields.keys() - kind.Options.model_fields.keys()).intersection(stated):
            raise source.error((*key, name), f"it goes with '{other_name}', and not with '{names[0]}'. Remove it.")
    with source.blaming(*key, names[0]):
        return kind(feature_options(kind.Options, load, source, key), context)


def check_nyquist(hertz: float, period_s: float, what: str = "{:g} Hz") -> None:
    if hertz >= 0.5 / period_s:
        raise InputError(
            f"{what.format(hertz)} is not below half the sample rate, {0.5 / period_s:g} Hz. Lower it, or shorten "
            "model.step and control.period."
        )


class Periodogram:
    """Of even samples, less their mean."""

    def __init__(self, values: Array, rate_hz: float) -> None:
        swing = values - values.mean()
        self._rms = float(swing.std()) * (np.ptp(values) > 1e-12 * np.abs(values).max())
        self._hertz = np.fft.rfftfreq(len(values), 1 / rate_hz)
        self._power = np.abs(np.fft.rfft(swing * np.hanning(len(values) + 2)[1:-1])) ** 2

    def below(self, share: float) -> float:
        """The frequency (Hz) under which it has that share of its power."""
        total = np.cumsum(self._power)
        return float(self._hertz[np.searchsorted(total, share * total[-1])]) if self._rms else 0.0

    def spectrum(self) -> Spectrum:
        if not self._rms:
            return Spectrum()
        low, high, spacing = self.below(_TAILS), self.below(1 - _TAILS), float(self._hertz[1])
        if high - low > _LINE_BINS * spacing or low <= _LINE_BINS * spacing:
            return Spectrum(band_hz=(max(low, spacing), max(high, 2 * spacing)), rms=self._rms)
        near = np.abs(self._hertz - (low + high) / 2) <= _LINE_BINS * spacing
        return Spectrum([float(np.average(self._hertz[near], weights=self._power[near]))], [math.sqrt(2) * self._rms])


class Constant(Signal):
    def __init__(self, value: float) -> None:
        self._value = value

    def __call__(self, t: Array) -> Array:
        return np.full(np.shape(t), self._value)

    @property
    def spectrum(self) -> Spectrum:
        return Spectrum()

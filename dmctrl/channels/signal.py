"""What a load does in time. A load names its signal by giving the key of that name."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from dmctrl.core.errors import InputError
from dmctrl.core.options import Options, feature_options
from dmctrl.core.registry import Registry
from dmctrl.core.source import Key, Source


class Signal(ABC):
    """It goes to the simulator's process, so it keeps only plain values."""

    Options: ClassVar[type[Options]]
    highest_hz: float

    @abstractmethod
    def __init__(self, options: Any) -> None:
        """Raises InputError."""

    @abstractmethod
    def __call__(self, t: float) -> float:
        """The load at that time (s), in its unit."""


SIGNALS = Registry[type[Signal]](
    tone="dmctrl.channels.tone:Tone",
)


def signal_of(load: Options, source: Source, key: Key, step_s: float) -> Signal:
    """It will be sampled every `step_s`."""
    names = [name for name in load.changed_keys() if name in SIGNALS]
    if len(names) != 1:
        raise source.error(key, f"give it one signal. Choose from: {', '.join(SIGNALS)}.")
    with source.blaming(*key, names[0]):
        signal = SIGNALS[names[0]](feature_options(SIGNALS[names[0]].Options, load, source, key))
        if signal.highest_hz >= 0.5 / step_s:
            raise InputError(
                f"{signal.highest_hz:g} Hz is not below half the sample rate, {0.5 / step_s:g} Hz. Lower it, or "
                "shorten model.step and control.period."
            )
    return signal

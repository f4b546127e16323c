"""The force window of impact testing.

Between blows a hammer touches nothing, so what its channel shows then is its own ringing. Taken for a force, that
ringing has a notch in its spectrum, which the structure seems to fill with a mode.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import binary_dilation, label

from dmctrl.core.types import Array
from dmctrl.identify.recording import LEAST_SAMPLES, Recording

_BLOW = 0.1  # of the largest value
_MOST_SHARE = 0.02  # of the record, that blows fill
_LEAST_ENERGY = 0.7  # of the channel's, that blows hold
_MARGIN_SAMPLES = 3
_PEAK = 5  # times the spectrum around it
_AROUND = 0.25  # of a peak's frequency, on either side


def windowed(recording: Recording) -> Recording:
    """With each hammer's channel at zero between its blows. Any other excitation stays as it is."""
    inputs = dict(recording.inputs)
    for name, force in recording.inputs.items():
        if (window := _window(force, recording)) is not None:
            inputs[name] = (force - np.median(force)) * window
    return replace(recording, inputs=inputs)


def first_blow(recording: Recording) -> int | None:
    """The sample at which it begins, if every input is a hammer."""
    windows = [window for force in recording.inputs.values() if (window := _window(force, recording)) is not None]
    return int(np.any(windows, axis=0).argmax()) if len(windows) == len(recording.inputs) > 0 else None


def after_single_blow(recording: Recording) -> Recording | None:
    """The ring-down, if the only input is one blow. A fit could not tell that from the record's own transient."""
    windows = [_window(force, recording) for force in recording.inputs.values()]
    if len(windows) != 1 or (window := windows[0]) is None or label(window)[1] > 1:
        return None
    if len(recording) - (start := int(np.flatnonzero(window)[-1])) < 2 * LEAST_SAMPLES:
        return None
    outputs = {name: values[start:] for name, values in recording.outputs.items()}
    return replace(recording, inputs={}, outputs=outputs, start_s=recording.start_s + start / recording.rate_hz)


def _window(force: Array, recording: Recording) -> np.ndarray | None:
    swing = force - np.median(force)
    swing = swing / swing[np.abs(swing).argmax()]
    if swing.min() < -0.5:  # a burst swings both ways
        return None
    window = _around_blows(swing > max(_BLOW, -1.3 * swing.min()))  # ringing rises about as far as it falls
    if window is None or _rings_alone(swing * ~window, recording):
        return window
    return _around_blows(swing > _BLOW) if np.sum(swing[window] ** 2) >= _LEAST_ENERGY * np.sum(swing**2) else None


def _around_blows(is_blow: np.ndarray) -> np.ndarray | None:
    if is_blow.mean() > _MOST_SHARE:
        return None
    return binary_dilation(is_blow, iterations=_MARGIN_SAMPLES + int(is_blow.sum() / label(is_blow)[1]))


def _rings_alone(rest: Array, recording: Recording) -> bool:
    """Whether it has a tall peak that no response has. A true force at that frequency would show in them."""
    hammer, *responses = (np.abs(np.fft.rfft(values))[1:] for values in (rest, *recording.outputs.values()))
    line = int(hammer.argmax())
    around = slice(int((1 - _AROUND) * line), int((1 + _AROUND) * line) + 2)
    return bool(
        hammer[line] > _PEAK * np.median(hammer[around])
        and all(response[line] < _PEAK / 2 * np.median(response[around]) for response in responses)
    )

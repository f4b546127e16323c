"""The force that feedback may use, so that it cannot add much to the energy that the rig got from elsewhere."""

from collections import deque

import numpy as np

from dmctrl.core.types import Array
from dmctrl.runtime.monitor.energy_meter import CYCLES, EnergyMeter
from dmctrl.runtime.monitor.history import History

BLOCKS = 4  # the meter is read this often in a cycle of the fundamental
_WINDOW = CYCLES * BLOCKS
_CEILING, _TEST_CEILING = 1.2, 1.4  # over the baseline
_TEST_HEADROOM = 0.03, 0.3  # the least and the most, over the present energy
_EVENT = 0.15  # a share of the energy that no force explains: something else has struck the rig
_GLITCH, _ROOMY = 0.7, 0.2  # of the baseline
_QUIET_START = 0.02  # the variance in a window's first quarter, over that in the whole
_ROOM = 2.0  # the forces that a load needs use up some of the headroom themselves
_HORIZON = 3  # blocks for which a cap must be safe


class Governor:
    """The baseline is the most energy that the rig has had from outside: its first pluck, a later one, or a load."""

    def __init__(self, meter: EnergyMeter, history: History, delay: int, load_forces: Array) -> None:
        """Near rest the cap is at least `load_forces`."""
        self._meter, self._history, self._horizon = meter, history, _HORIZON * meter.length / _WINDOW + delay
        self._spectra: deque[Array] = deque(maxlen=_WINDOW + 1)
        self.energies = deque([0.0], BLOCKS)
        at_rest = meter.safe_force(np.zeros(meter.length // 2 + 1), meter.rest_energy, self._horizon)
        self.least_baseline = meter.rest_energy * max(float((_ROOM * load_forces / at_rest).max()) ** 2, 1.0)
        self._baseline, self._has_heard = self.least_baseline, False
        self._blocks, self._event_ends = 0, 0

    def measure(self) -> None:
        """Once a block, from the first full window on.

        A jump in a reading looks like far more energy than it is, so an event counts once it has left the window.
        """
        meter, spectra = self._meter, self._spectra
        spectra.append(meter.spectrum(self._history.last(meter.length)))
        self.energies.append(energy := float(spectra[-1].sum()))
        self._has_heard = self._has_heard or meter.is_above_noise(spectra[-1])
        if self._blocks == self._event_ends and self._is_still_rising():
            self._event_ends += _WINDOW
        elif self._blocks == self._event_ends:
            self._baseline = max(self._baseline, energy)
        elif self._blocks == _WINDOW:  # what was taken for a glitch may have been a beat
            self._baseline = max(self._baseline, min(energy, float(spectra[0].sum())))
        elif self._blocks < _WINDOW and energy < _GLITCH * self._baseline:
            self._baseline = max(self.least_baseline, energy)
        elif self._blocks > self._event_ends and energy > min(1.05 * self._baseline, 2 * spectra[0].sum()):
            forces = self._history.last(2 * meter.length).forces
            if meter.unexplained(spectra[0], spectra[-1], forces) > _EVENT * energy:
                self._event_ends = self._blocks + _WINDOW
        self._blocks += 1

    def _is_still_rising(self) -> bool:
        """So that a jump may be within the window."""
        errors = self._history.last(self._meter.length).errors
        return bool((errors[: len(errors) // 4].var(axis=0) < _QUIET_START * errors.var(axis=0)).all())

    @property
    def is_disturbed(self) -> bool:
        """An event is passing through the meter."""
        return self._event_ends > 0 and self._blocks <= self._event_ends + BLOCKS

    @property
    def has_room(self) -> bool:
        return self.mean_energy() < _ROOMY * self._baseline

    def mean_energy(self) -> float:
        """Over the last cycle."""
        return sum(self.energies) / min(self._blocks, BLOCKS)

    def raise_baseline(self, energy: float) -> None:
        self._baseline = max(self._baseline, energy)

    def cap(self) -> Array:
        """It is zero until the sensors have shown more than noise, which is all that a dead one shows."""
        meter, spectrum = self._meter, self._spectra[-1]
        energy = max(self.energies[-1], self.energies[-2])
        energy += meter.unseen(spectrum, self._history.last(meter.length).forces)
        return meter.safe_force(spectrum, (_CEILING * self._baseline - energy) * self._has_heard, self._horizon)

    def test_cap(self, periods: int) -> Array:
        """For so many periods of feedback between two pauses."""
        energy = self.mean_energy()
        least, most = (share * energy for share in _TEST_HEADROOM)
        headroom = np.clip((_TEST_CEILING * self._baseline - energy) * 0.6, least, most)
        return self._meter.safe_force(self._spectra[-1], max(headroom, self._meter.rest_energy), periods)

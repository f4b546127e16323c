"""The force that feedback may use, so that it cannot add much to the energy that the rig got from elsewhere."""

from collections import deque

import numpy as np

from dmctrl.runtime.monitor.energy_meter import CYCLES, EnergyMeter
from dmctrl.runtime.monitor.history import History
from dmctrl.types import Array

BLOCKS = 4  # the meter is read this often in a cycle of the fundamental
_CEILING, _TEST_CEILING = 1.15, 1.4  # over the baseline
_TEST_HEADROOM = 0.03, 0.3  # the least and the most, over the present energy
_EVENT = 0.15  # a share of the energy that no force explains: something else has struck the rig
_LATENCY = 0.6  # windows, until the meter shows what a force has done


class Governor:
    """The baseline is the most energy that the rig has had from outside: its first pluck, a later one, or a load."""

    def __init__(self, meter: EnergyMeter, history: History, delay: int) -> None:
        self._meter, self._history, self._latency = meter, history, _LATENCY * meter.length + delay
        self._spectra = deque([np.zeros(meter.length // 2 + 1)] * (CYCLES * BLOCKS + 1), CYCLES * BLOCKS + 1)
        self.energies = deque([0.0] * 8 * BLOCKS, 8 * BLOCKS)
        self._baseline = meter.rest_energy

    def measure(self) -> None:
        """Once a block, from the first full window on."""
        meter, spectra = self._meter, self._spectra
        spectra.append(meter.spectrum(self._history.last(meter.length)))
        self.energies.append(energy := float(spectra[-1].sum()))
        if energy > self._baseline:
            forces = self._history.last(2 * meter.length).forces
            if meter.unexplained(spectra[0], spectra[-1], forces) > _EVENT * energy:
                self._baseline = energy

    def mean_energy(self, cycles_ago: int = 0) -> float:
        """Over one cycle."""
        return sum(self.energies[-1 - BLOCKS * cycles_ago - block] for block in range(BLOCKS)) / BLOCKS

    def raise_baseline(self, factor: float) -> None:
        """To this multiple of the present energy."""
        self._baseline = max(self._baseline, factor * self.mean_energy())

    def cap(self) -> Array:
        energy = max(self.energies[-1], self.energies[-2])
        return self._meter.safe_force(self._spectra[-1], _CEILING * self._baseline - energy, self._latency)

    def test_cap(self, periods: int) -> Array:
        """For so many periods of feedback between two pauses."""
        energy = self.mean_energy()
        least, most = (share * energy for share in _TEST_HEADROOM)
        headroom = np.clip((_TEST_CEILING * self._baseline - energy) * 0.6, least, most)
        return self._meter.safe_force(self._spectra[-1], max(headroom, self._meter.rest_energy), periods)

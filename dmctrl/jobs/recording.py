"""A run's samples, kept in memory for a job that judges the run."""

from array import array
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.types import Array
from dmctrl.jobs.wiring import Run


class Samples(NamedTuple):
    """A row for each sample that arrived."""

    t: Array
    readings: Array
    forces: Array  # as the device applied them in the period that the sample ended
    energy: Array  # the simulated plant's, above rest (J); NaN where it is not known


def recorded(run: Run) -> Callable[[], Samples]:
    """Call this before the run, and what it returns afterwards."""
    plant, rows, energies = run.session.job.plant, array("d"), dict[int, float]()
    sensors, width = len(plant.sensors), len(plant.actuators)

    def listen(events: list[Any]) -> None:
        for kind, *values in events:
            if kind == "sample":
                rows.extend((values[0], *values[1], *values[2]))
            elif kind == "truth":
                energies[values[0]] = values[1]

    def samples() -> Samples:
        table = np.reshape(rows, (-1, 1 + sensors + width))
        energy = np.array([energies.get(int(index), np.nan) for index in table[:, 0]])
        t, rest = np.round(table[:, 0] * plant.period, 12), run.session.recorder.meta["rest_energy"]
        return Samples(t, table[:, 1 : 1 + sensors], table[:, 1 + sensors :], energy - rest)

    run.session.subscribe(listen)
    return samples

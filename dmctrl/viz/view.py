"""A run as it stands, digested from its events for whoever watches it."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from dmctrl.core.types import Array

_BIN_S, _BINS = 0.02, 750  # of the history
_FADE_S = 0.3  # the time constant of the shape's envelope


class Estimator(NamedTuple):
    """What a controller's estimate x means."""

    shape: Array  # the displacement at every node is shape x + operating_point
    operating_point: Array
    energy: Array | None  # and the energy is x' energy x / 2, if it is quadratic


class View:
    """Each method named after an event takes that event's arguments, as the log's writer does."""

    def __init__(self, meta: dict[str, Any], estimator: Estimator | None) -> None:
        self.meta, self._estimator = meta, estimator
        self.lifecycle, self.summary, self.warnings = "unconfigured", dict[str, Any](), list[str]()
        self.index, self.ticks, self.underruns, self.was_active = -1, 0, 0, False
        self.sensors, self.forces = [0.0] * len(meta["sensors"]), [0.0] * len(meta["actuators"])
        self.shapes: dict[str, Array] = {}  # "estimate" and "truth", once known
        self.parameters: dict[str, float] = {}  # the estimates of those that the controller adapts to
        self.energies: dict[str, float] = {}
        self.envelope = np.zeros(math.prod(len(meta[key]) for key in ("x", "y", "coordinates") if key in meta))
        self.history: deque[dict[str, Any]] = deque(maxlen=_BINS)  # the last is still filling
        self._arrival_s: float | None = None
        self._faded_at = 0
        self.longer_delay: int | None = None  # if the link needs one

    def take(self, events: list[tuple[Any, ...]]) -> None:
        for name, *arguments in events:
            getattr(self, name)(*arguments)

    @property
    def missed(self) -> int:
        return int(self.summary.get("missed", max(self.index - self.ticks, 0)))

    def state(self, wall_ns: int, name: str) -> None:
        self.lifecycle, self.was_active = name, self.was_active or name == "active"

    def redesigned(self, delay: int | None, estimator: Estimator | None) -> None:
        self.longer_delay, self._estimator = delay, estimator

    def start(self, wall_ns: int, opening: Array) -> None:
        pass

    def sample(self, index: int, sensors: list[float], applied: list[float], underruns: int) -> None:
        self.index, self.sensors, self.forces, self.underruns = max(index, self.index), sensors, applied, underruns
        t = self.index * self.meta["period"]
        if not self.history or t >= self.history[-1]["t"] + _BIN_S * (1 - 1e-9):
            self.history.append({"t": t, "low": applied, "high": applied, "compute": 0.0, "gap": 0.0})
        last = self.history[-1]
        last["low"], last["high"] = list(map(min, last["low"], applied)), list(map(max, last["high"], applied))
        last["energy"] = dict(self.energies)

    def tick(self, index: int, timing: list[float], first: int, forces: list[list[float]]) -> None:
        arrival_s, compute_s, _ = timing
        if self.history:
            last = self.history[-1]
            last["compute"] = max(last["compute"], compute_s)
            last["gap"] = max(last["gap"], arrival_s - (self._arrival_s or arrival_s))
        self.ticks, self._arrival_s = self.ticks + 1, arrival_s

    def truth(self, index: int, energy: float, displacement: bytes, flows: list[float]) -> None:
        self._show("truth", np.frombuffer(displacement, "<f4").astype(float), abs(energy - self.meta["rest_energy"]))

    def estimate(self, state: bytes) -> None:
        if self._estimator is not None:
            (shape, operating_point, energy), x = self._estimator, np.frombuffer(state)
            with np.errstate(all="ignore"):
                joules = 0.0 if energy is None else float(x @ energy @ x) / 2
                self._show("estimate", shape @ x + operating_point, joules)

    def estimates(self, index: int, values: dict[str, float]) -> None:
        self.parameters = values

    def _show(self, source: str, shape: Array, energy: float) -> None:
        if math.isfinite(energy) and np.isfinite(shape).all():
            self.shapes[source], self.energies[source] = shape, energy
            faded = math.exp((self._faded_at - self.index) * self.meta["period"] / _FADE_S)
            self.envelope, self._faded_at = np.maximum(faded * self.envelope, np.abs(shape)), self.index

    def warning(self, text: str) -> None:
        self.warnings.append(text)

    def result(self, summary: dict[str, Any]) -> None:
        self.summary = summary

"""How fast MPC runs on this computer: the real loop, closed on the controller's own model, with no link."""

import gc
from collections import deque
from contextlib import suppress
from time import perf_counter
from typing import Any, get_args

import numpy as np

from dmctrl.control import design
from dmctrl.control.laws.mpc.law import MpcDesign
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.qp.problem import SolverName
from dmctrl.runtime.link import Command, Fault, Sample
from dmctrl.runtime.loop import Loop, LoopSettings
from dmctrl.runtime.recorder import Recorder

_TICKS, _FEWEST_TICKS, _MOST_SECONDS = 300, 10, 0.15
_OTHER_WORK_US = 400  # the link's, the guards' and the log's in a tick; see docs/performance.md
_BETTER = 1.2  # a smaller gain in rate is within the noise of so short a test
_OVERLOAD = 5.0  # a rig with no `initial` starts where the free optimum is this many times the limit
_CATCHABLE = 0.3


class _ModelRig:
    """As much of a device as the loop reads and writes."""

    window = moves_per_command = 16

    def __init__(self, made: MpcDesign, start: Array) -> None:
        self._model, self._state, self._index = made.model, start, -1
        self._start_s, self._deadline = made.rig.start.t, perf_counter() + _MOST_SECONDS
        self._forces = deque(np.zeros((made.rig.file.control.delay + 1, len(made.rig.actuators))))
        self.window += len(self._forces)

    def read(self) -> list[Sample]:
        model, applied = self._model, self._forces.popleft()
        if self._index >= _FEWEST_TICKS and perf_counter() > self._deadline:
            raise Fault("timed", "enough ticks are timed")
        if self._index >= 0:
            self._state = model.advance(self._state, applied, self._start_s + self._index * model.period_s)
        self._index += 1
        whole = model.lifted(self._state - model.rest)
        readings = model.readings + model.sensors @ (self._state - model.rest)
        return [Sample(self._index, readings, (), applied, 0, 0, False, None, whole)]

    def write(self, command: Command) -> Command:
        self._forces.append(command.forces[0])
        return command


def timing(made: MpcDesign) -> dict[str, Any]:
    """For `check`. A rate holds if the mean tick fits its period, and the 99th percentile fits the delay."""
    chosen, start = made.rig.file.control.solver, _start(made)
    solvers = {name: _timed(made, name, start) for name in get_args(SolverName)}
    rates = {name: each["rate_hz"] for name, each in solvers.items()}
    quickest = max(rates, key=rates.__getitem__)
    return {
        "solver": chosen,
        **solvers[chosen],
        "holds": rates[chosen] >= 1 / made.rig.period,
        "better_solver": quickest if rates[quickest] > _BETTER * rates[chosen] else None,
        "solvers": solvers,
    }


def _start(made: MpcDesign) -> Array:
    rig, model = made.rig, made.model
    state = model.rest + model.projected(rig.system.settled(rig.start.motion))
    if not (rig.modes.growth or np.allclose(state, model.rest, atol=0)):
        return state
    motion = model.projection @ design.doubt(rig).sum(axis=1)
    load = np.abs(made.controller.gain @ motion / rig.limits.force).max()
    # What topples must start where it can be caught.
    return model.rest + ((_CATCHABLE if rig.modes.growth else _OVERLOAD) / load if load > 0 else 0) * motion


def _timed(made: MpcDesign, solver: SolverName, start: Array) -> dict[str, Any]:
    rig, controller = made.rig, made.with_keys(solver=solver).controller
    settings = LoopSettings(rig.limits, rig.file.control.delay, _TICKS, _TICKS)
    loop = Loop(_ModelRig(made, start), controller, settings, [], Recorder())
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        with suppress(Fault, NoSolutionError), np.errstate(all="ignore"):
            loop.spin(lambda _: None)
    finally:
        if was_collecting:
            gc.enable()
    compute_us = loop.times.summary_us()
    mean_us, p99_us = (compute_us[each] + _OTHER_WORK_US for each in ("mean", "p99"))
    period_us = max(mean_us, p99_us / max(settings.delay, 1))
    return {"compute_us": compute_us, "rate_hz": float(f"{1e6 / period_us:.2g}")}

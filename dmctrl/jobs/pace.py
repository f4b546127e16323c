"""How fast MPC runs on this computer, closed on the controller's own model."""

from contextlib import suppress
from itertools import islice
from time import perf_counter
from typing import Any, get_args

import numpy as np

from dmctrl.control.compensator import Compensator
from dmctrl.control.laws.mpc.law import Mpc
from dmctrl.control.observers.design import unknown_start
from dmctrl.control.simulation import simulate_loop
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.types import Array
from dmctrl.qp.problem import SolverName
from dmctrl.runtime.timing import ComputeTimes, without_garbage_collection

_TICKS, _FEWEST_TICKS, _MOST_SECONDS = 300, 10, 0.15
_OTHER_WORK_US = 400  # the link's, the guards' and the log's in a tick; see docs/performance.md
_BETTER = 1.2  # a smaller gain in rate is within the noise of so short a test
_OVERLOAD = 5.0  # a rig with no `initial` starts where the free optimum is this many times the limit
_CATCHABLE = 0.3


def timing(compensator: Compensator, law: Mpc) -> dict[str, Any]:
    """For `check`. A rate holds if the mean tick fits its period, and the 99th percentile fits the delay."""
    chosen, start, solvers = law.options.solver, _start(law), {}
    for name in get_args(SolverName):
        other = law.changed(options=law.options.model_copy(update={"solver": name}))
        solvers[name] = _timed(compensator.with_law(other), start)
    rates = {name: timed["rate_hz"] for name, timed in solvers.items()}
    quickest = max(rates, key=rates.__getitem__)
    return {
        "solver": chosen,
        **solvers[chosen],
        "holds": rates[chosen] >= 1 / law.plant.period,
        "better_solver": quickest if rates[quickest] > _BETTER * rates[chosen] else None,
        "solvers": solvers,
    }


def _start(law: Mpc) -> Array:
    plant, model = law.plant, law.model
    state = model.projected(plant.initial_state)
    if not (plant.growth or np.allclose(model.rest + state, model.rest, atol=0)):
        return state
    motion = model.projection @ unknown_start(plant).sum(axis=1)
    load = np.abs(law.gain @ motion / plant.limits.force).max()
    # What topples must start where it can be caught.
    return ((_CATCHABLE if plant.growth else _OVERLOAD) / load if load > 0 else 0) * motion


def _timed(compensator: Compensator, start: Array) -> dict[str, Any]:
    plant, times, deadline = compensator.law.plant, ComputeTimes(), perf_counter() + _MOST_SECONDS
    with without_garbage_collection(), suppress(NoSolutionError), np.errstate(all="ignore"):
        for tick in islice(simulate_loop(plant, compensator.law.model, compensator, start), _TICKS):
            times.add(tick.compute_ns)
            if tick.measurement.index >= _FEWEST_TICKS and perf_counter() > deadline:
                break
    compute_us = times.summary_us()
    period_us = max(compute_us["mean"] + _OTHER_WORK_US, (compute_us["p99"] + _OTHER_WORK_US) / max(plant.delay, 1))
    return {"compute_us": compute_us, "rate_hz": float(f"{1e6 / period_us:.2g}")}

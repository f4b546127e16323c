"""A design as the numbers that the C core works from. Each field is that of the same name in dm_control.h."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from dmctrl.control.laws.affine import AffineLaw
from dmctrl.control.observers.kalman_filter import SteadyKalmanFilter
from dmctrl.control.observers.observer import Observer
from dmctrl.control.rejection.offsets import Offsets
from dmctrl.control.schedule import Design
from dmctrl.core.types import Array


class ObserverTables(NamedTuple):
    states: int
    actuators: int
    sensors: int
    counts: NDArray[np.uint16]
    columns: NDArray[np.uint16]
    transition: Array
    output: Array
    correction: Array


class LawTables(NamedTuple):
    states: int
    actuators: int
    delay: int
    periods: int
    by_present: Array
    feedforward: Array | None
    unit: Array
    limit: Array | None
    change: Array | None
    hessian: Array | None  # this and the next are its QP's
    inverse: Array | None


class Tables(NamedTuple):
    """A part is None if only Python can run it."""

    observer: ObserverTables | None
    law: LawTables | None


def tables(design: Design) -> Tables:
    """The law's are those after any plan has ended, and with no tone to work against."""
    observer, affine = _observer_tables(design.observer), None if design.generator else design.law.affine()
    if affine is None:
        return Tables(observer, None)
    size = len(design.law.model.A)
    states = observer.states if observer else size + (design.offsets.state.shape[1] if design.offsets else 0)
    return Tables(observer, _law_tables(affine, design.offsets, size, states))


def _observer_tables(observer: Observer | None) -> ObserverTables | None:
    if type(observer) is not SteadyKalmanFilter:
        return None
    (model, correction), rest = observer.linearize(), observer.design.model
    transition = np.column_stack([model.A, model.B, -model.B @ rest.rest_force])
    rows, columns = transition.nonzero()
    return ObserverTables(
        states=len(model.A),
        actuators=model.B.shape[1],
        sensors=len(model.C),
        counts=np.bincount(rows, minlength=len(model.A)).astype(np.uint16),
        columns=columns.astype(np.uint16),
        transition=transition[rows, columns],
        output=np.ascontiguousarray(np.column_stack([model.C, rest.readings])),
        correction=np.ascontiguousarray(correction.T),
    )


def _law_tables(law: AffineLaw, offsets: Offsets | None, size: int, states: int) -> LawTables:
    """The estimate has `size` states of the law's model, and then disturbances, which move the law's target."""
    (by_state, by_pending), width = np.hsplit(law.by_present, [size]), law.width
    periods, delay = len(by_state) // width, by_pending.shape[1] // width
    by_disturbances, feedforward = np.zeros((len(by_state), states - size)), None
    if offsets:
        shift = np.vstack([offsets.state, np.tile(offsets.force, (delay, 1))])
        by_disturbances = np.tile(offsets.force, (periods, 1)) - law.by_present @ shift
        feedforward = (
            np.hstack([np.zeros((width, size)), offsets.feedforward]).copy() if offsets.feedforward.any() else None
        )
    unit: Array = np.ones(width)
    limit = change = hessian = inverse = None
    if law.limits:
        unit = law.limits.unit
        limit, change = law.limits.force / unit, law.limits.change / unit
    units = np.tile(unit, periods)
    if law.hessian is not None:
        hessian = law.hessian * units * units[:, None]
        hessian = hessian / hessian.diagonal().mean()
        inverse = linalg.cho_solve(linalg.cho_factor(hessian), np.eye(len(hessian)))
        inverse = (inverse + inverse.T) / 2
    by_present = np.ascontiguousarray(np.column_stack([by_state, by_disturbances, by_pending, law.constant]).T / units)
    return LawTables(states, width, delay, periods, by_present, feedforward, unit, limit, change, hessian, inverse)

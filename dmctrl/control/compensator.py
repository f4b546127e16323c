"""An observer and a control law as one controller."""

from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.control.controller import Controller, Measurement
from dmctrl.control.observers.observer import Observer
from dmctrl.control.registry import ControllerKind
from dmctrl.control.stability import FullLoop
from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.planning.course import Course
from dmctrl.systems.linear import LinearSystem

if TYPE_CHECKING:
    from dmctrl.control.laws.law import ControlLaw

_NO_ESTIMATE = np.zeros(0)


class Compensator(Controller):
    """A controller made of an `Observer` and a `ControlLaw`, such as `Compensator(Kalman(plant), Lqr(plant))`.

    As `controller=`, it gets all that built-in feedback gets: the stability check, the gentle start, and a fresh state
    for each run. `observer` may be None for a law that needs only the readings. For a loop of your own,
    `update(measurement)` returns the coming forces, and `linearize()` the `LinearSystem` from the readings to them.
    """

    def __init__(self, observer: Observer | None, law: "ControlLaw") -> None:
        if not (isinstance(observer, Observer | None) and isinstance(law, ControllerKind)):
            raise InputError("Compensator takes an observer and then a law, such as (Kalman(plant), Lqr(plant)).")
        self._template, self.law = observer, law
        with threadpool_limits(1):  # so that the design is the same on any number of cores
            self.observer = observer and observer.for_law(law)
            self._observer_state, self._law_state = self.observer and self.observer.init(), law.init()
            law.check(observer)

    def fresh(self) -> Self:
        """One that has seen no sample."""
        other = copy(self)
        other._observer_state, other._law_state = self.observer and self.observer.init(), self.law.init()
        other.estimate = None
        return other

    def following(self, course: Course) -> "Compensator":
        return Compensator(self._template, self.law.following(course))

    def with_law(self, law: "ControlLaw") -> "Compensator":
        """Another on the same model, so that the observer stays."""
        return Compensator(self.observer, law)

    def observe(self, measurement: Measurement) -> None:
        if self.observer is not None:
            self._observer_state, self.estimate = self.observer.step(self._observer_state, measurement)

    def update(self, measurement: Measurement) -> Array | None:
        self.observe(measurement)
        estimate = _NO_ESTIMATE if self.estimate is None else self.estimate
        self._law_state, forces = self.law.step(self._law_state, estimate, measurement)
        return forces

    def opening(self) -> Array | None:
        return self.law.opening()

    def expected(self, index: int) -> Array:
        return self.law.expected(index)

    def feedforward(self, first: int, count: int) -> Array | None:
        return self.law.feedforward(first, count)

    def exported(self) -> Any:
        """Its law, as plain values for `adopt` in another process."""
        return self.law.exported(), self._law_state

    def adopt(self, law: Any) -> None:
        """The observer runs on."""
        self.law, self._law_state = self.law.adopting(law[0]), law[1]

    @property
    def reads_true_state(self) -> bool:
        return self.observer is not None and self.observer.reads_true_state

    @cached_property
    def loop(self) -> FullLoop | None:
        """Around the law's own plant. None unless both parts have a linearisation."""
        linear = self.law.linearize(self.observer)
        return FullLoop(self.law.plant, linear, self.law.model if self.reads_true_state else None) if linear else None

    def linearize(self) -> LinearSystem | None:
        if (linear := self.law.linearize(self.observer)) is None:
            return None
        # A controller that knows the forces under way remembers its own answers.
        width, delay = len(linear.C), self.law.plant.delay
        readings = len(self.law.model.A) if self.reads_true_state else len(self.law.plant.sensors)
        cuts = len(linear.A) + width * np.arange(delay + 1)
        state, *queue, inputs = np.vsplit(np.eye(len(linear.A) + delay * width + readings), cuts)
        known = np.vstack([inputs, *queue])[: linear.B.shape[1]]
        answer = linear.C @ state + linear.D[:, : len(known)] @ known
        state_after = linear.A @ state + linear.B @ np.vstack([known, answer])[: linear.B.shape[1]]
        after = np.vstack([state_after, *[*queue, answer][1:]])
        (A, B), (C, D) = (np.hsplit(rows, [len(after)]) for rows in (after, answer))
        read = self.law.model.states if self.reads_true_state else self.law.model.outputs
        return LinearSystem(A, B, C, D, self.law.plant.period, (), read, self.law.model.inputs)

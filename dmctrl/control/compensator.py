"""An observer and a control law as one controller."""

from collections.abc import Mapping
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from typing_extensions import Self

from dmctrl.channels.signal import Signal
from dmctrl.control.compensator_run import CompensatorRun, surplus_on_plan
from dmctrl.control.controller import Controller, Measurement
from dmctrl.control.core.core import Core
from dmctrl.control.observers.observer import Observer
from dmctrl.control.registry import ControllerKind
from dmctrl.control.stability import FullLoop
from dmctrl.core.errors import InputError
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Array
from dmctrl.planning.course import Course
from dmctrl.systems.linear import LinearSystem

if TYPE_CHECKING:
    from dmctrl.control.laws.law import ControlLaw, LawFindings


class Redirection(NamedTuple):
    """New values for `control.reference`, and the periods that the way there takes."""

    signals: Mapping[str, Signal]
    periods: int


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
        with one_thread():  # so that the design is the same on any number of cores
            for_law = observer and observer.for_law(law)
            law.init()
            law.check(observer)
            self.schedule = law.schedule(for_law)
            self._surplus = surplus_on_plan(self.schedule) if law.has_plan else None
        self._for_law, self.observer = for_law, self.schedule.designs[0].observer

    @cached_property
    def _run(self) -> CompensatorRun:
        with one_thread():
            return CompensatorRun(self.schedule, self._surplus)

    def fresh(self) -> Self:
        """One that has seen no sample."""
        other = copy(self)
        other._run, other.estimate = CompensatorRun(self.schedule, self._surplus), None
        return other

    def following(self, course: Course) -> "Compensator":
        return Compensator(self._template, self.law.following(course))

    def with_law(self, law: "ControlLaw") -> "Compensator":
        """Another on the same model, so that the observer stays."""
        return Compensator(self._for_law, law)

    def observe(self, measurement: Measurement) -> None:
        self._run.observe(measurement)
        self._run.after_command(measurement)
        self.estimate = self._run.estimate

    def update(self, measurement: Measurement) -> Array | None:
        forces, self.estimate = self._run.update(measurement), self._run.estimate
        return forces

    def after_command(self, measurement: Measurement) -> None:
        self._run.after_command(measurement)
        self.estimate = self._run.estimate

    def compiled_core(self) -> Core | None:
        """A subclass must see every sample."""
        core = self._run.core
        return core if core and core.answers and type(self) is Compensator else None

    def opening(self) -> Array | None:
        return self._run.law.opening()

    def expected(self, index: int) -> Array:
        return self._run.law.expected(index)

    def feedforward(self, first: int, count: int) -> Array | None:
        return self._run.law.feedforward(first, count)

    @property
    def estimates(self) -> Mapping[str, float]:
        return self._run.estimates

    @property
    def references(self) -> Mapping[str, Signal]:
        return self._run.track.goal.signals if self._run.track else {}

    @property
    def warnings(self) -> list[str]:
        return self.law.warnings + self.schedule.warnings

    def findings(self) -> "LawFindings":
        return self.law.findings() | {"adaptation": self.schedule.covered()}

    def exported(self) -> Any:
        """Its laws, as plain values for `adopt` in another process."""
        return self._run.exported()

    def adopt(self, law: Any) -> None:
        """Or a Redirection."""
        if isinstance(law, Redirection):
            self._run.redirect(*law)
        else:
            self._run.adopt(law)

    @property
    def reads_true_state(self) -> bool:
        return self.observer is not None and self.observer.reads_true_state

    @cached_property
    def loop(self) -> FullLoop | None:
        """Around the law's own plant. None unless both parts have a linearisation."""
        linear = self.schedule.designs[0].linearize(self.schedule.tone_rate)
        return FullLoop(self.law.plant, linear, self.law.model if self.reads_true_state else None) if linear else None

    def linearize(self) -> LinearSystem | None:
        if (linear := self.schedule.designs[0].linearize(self.schedule.tone_rate)) is None:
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

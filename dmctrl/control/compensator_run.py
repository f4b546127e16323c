"""A Compensator's state during one run."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dmctrl.channels.signal import Signal
from dmctrl.control.adaptation.estimator import Estimator
from dmctrl.control.controller import NO_ESTIMATES, Measurement
from dmctrl.control.core.core import Core
from dmctrl.control.core.estimator import CoreEstimator
from dmctrl.control.core.tables import tables
from dmctrl.control.following.track import Track
from dmctrl.control.rejection.tone_response import stated_lines
from dmctrl.control.rejection.tone_tracker import ROWS, ToneTracker
from dmctrl.control.schedule import Schedule
from dmctrl.core import c_core
from dmctrl.core.types import Array

_NO_ESTIMATE = np.zeros(0)
_HYSTERESIS = 0.65  # of the spacing of the designs
_BLEND_CYCLES = 1 / 8  # of the fundamental, over which one design's force passes into the next one's


class CompensatorRun:
    """The C core does all that it can of the work. Plans, tones and what its QP leaves unsolved are for the law."""

    def __init__(self, schedule: Schedule, surplus: Array | None = None) -> None:
        """`surplus` is taken off the first force of the answer to each sample."""
        self._first_designs, self._surplus = schedule.designs, surplus
        self._designs, self._adaptation, self._place = dict(schedule.designs), schedule.adaptation, 0
        observer, law, generator, _, tones = self._design = self._designs[0]
        plant, follower = law.plant, law.follower if generator else None
        self._observer_state: Any = observer.init() if observer else None
        self._delay = plant.delay
        self.estimate: Array | None = None
        self.track, self._index = None, 0
        if generator and follower:
            self.track = Track(law.model, generator, follower.goal, follower.start, plant.start_time)
        bank, library = self._adaptation and self._adaptation.bank, c_core.library()
        self._tables = {place: tables(design) for place, design in self._designs.items()} if library else {}
        self.core = None
        if library and any(first := self._tables[0]):
            self.core = Core(library, first, self._observer_state if first.observer else None, bank)
        self._bind({place: design.law.init() for place, design in self._designs.items()})
        seeks = not (plant.growth or plant.model.has_large_motion)
        self._tones = None
        if tones and schedule.tone_rate and (seeks or stated_lines(plant)):
            self._tones = ToneTracker(plant, tones, schedule.tone_rate, seeks)
        self._estimator: Estimator | CoreEstimator | None = None
        if bank:
            self._estimator = (self.core and self.core.estimator) or Estimator(bank)
            self._estimator.know_tones(self._tones.turns() if self._tones else [])
        self._has_work = False  # of the search for tones
        self._logarithm, self._blend_periods = 0.0, max(round(_BLEND_CYCLES * plant.cycle), 2)
        self.estimates = self._adaptation.variation.values(1.0) if self._adaptation else NO_ESTIMATES
        self._jump, self._blend_ends = np.zeros(len(plant.actuators)), 0

    def _bind(self, states: dict[int, Any]) -> None:
        laws, self._law_states = {place: design.law for place, design in self._designs.items()}, states
        self._laws = {place: law.tracking(self.track) for place, law in laws.items()} if self.track else laws
        if self.core:
            self.core.load(self._tables)
            self.core.is_ready = False
        self._switch(min(laws, key=lambda place: abs(place - self._place)))

    def _switch(self, place: int) -> None:
        self._place, self._design, self.law = place, self._designs[place], self._laws[place]
        if self.track and self._design.generator:
            self.track.model, self.track.generator = self.law.model, self._design.generator
        if self.core:
            self.core.select(place, self.law.reference.held_force if self.core.answers else 0)
            self._plan_ends = len(self.law.reference.forces) - self._delay if self.core.answers else math.inf

    def observe(self, measurement: Measurement) -> None:
        self._catch_up()
        observer, self._index, response = self._design.observer, measurement.index, self._design.tones
        readings, core = measurement.sensors, self.core
        if core:
            core.is_ready = False
        if core and core.observes:
            core.observe(measurement)
            self.estimate, fitted = core.estimate.copy(), core.fitted
        elif observer:
            self._observer_state, self.estimate = observer.step(self._observer_state, measurement)
            if response is None or not (self._tones or self._estimator):
                return
            fitted = self.law.model.readings + response.model.C.dot(self.estimate)
        if self._tones and response:
            self._tones.response, self._has_work = response, True
            self._tones.add(None if readings is None else readings - fitted)
        if isinstance(self._estimator, Estimator):
            self._estimator.add(fitted if readings is None else readings, measurement.applied)

    def after_command(self, measurement: Measurement) -> None:
        core, index = self.core, measurement.index + 1
        if core and core.has_ticked:
            self.observe(measurement)
        self._catch_up()
        if core and core.observes:
            is_adapted = not self._estimator or self._estimator.logarithm == self._logarithm
            has_tones = self._tones and self._tones.lines
            core.is_ready = is_adapted and not has_tones and index >= self._plan_ends and index >= self._blend_ends

    def _catch_up(self) -> None:
        if self._has_work and self._tones:
            had_tones, self._has_work = bool(self._tones.lines), False
            self._tones.work()
            if self._estimator and (had_tones or self._tones.lines):
                self._estimator.know_tones(self._tones.turns())

    def update(self, measurement: Measurement) -> Array | None:
        self.observe(measurement)
        forces = self._answer(measurement)
        if forces is not None and measurement.index < self._blend_ends:
            shares = (self._blend_ends - measurement.index - np.arange(len(forces))) / self._blend_periods
            forces = forces + np.outer(np.maximum(shares, 0), self._jump)
        if self._estimator and self._estimator.logarithm != self._logarithm:
            self._adapt(self._estimator.logarithm, measurement, forces)
        if forces is not None and self._surplus is not None and measurement.index < len(self._surplus):
            forces = np.vstack([forces[0] - self._surplus[measurement.index], forces[1:]])
        return forces

    def _adapt(self, logarithm: float, measurement: Measurement, forces: Array | None) -> None:
        """The next design's forces start from the present one's."""
        assert self._adaptation is not None
        self._logarithm, self.estimates = logarithm, self._adaptation.variation.values(math.exp(logarithm))
        wanted = min(max(logarithm / self._adaptation.spacing, min(self._designs)), max(self._designs))
        if abs(wanted - self._place) > _HYSTERESIS:
            self._switch(round(wanted))
            if forces is not None and (other := self._answer(measurement)) is not None:
                self._jump, self._blend_ends = forces[0] - other[0], measurement.index + self._blend_periods

    def _answer(self, measurement: Measurement) -> Array | None:
        """The law's, about the target that the tones and the offsets give."""
        estimate = _NO_ESTIMATE if self.estimate is None else self.estimate
        place, steady = self._place, self._design.offsets
        tones = self._tones and self._tones.target(with_unstated=not measurement.is_probed)
        is_plain = self.core and not tones and measurement.index >= self._plan_ends
        if is_plain and self.core and (forces := self.core.answer(estimate, measurement)) is not None:
            return forces
        if not (tones or steady):
            self._law_states[place], forces = self.law.step(self._law_states[place], estimate, measurement)
            return forces
        size, first = len(self.law.model.A), 1 + len(measurement.pending)
        estimate, rows = (estimate - tones[0], tones[1]) if tones else (estimate, None)
        held = None
        if steady:
            state, disturbances = estimate[:size], estimate[size:]
            estimate, held = state - steady.state @ disturbances, steady.force @ disturbances
            rows = np.tile(held, (first + ROWS, 1)) if rows is None else rows + held
        assert rows is not None
        applied, pending = measurement.applied - rows[0], measurement.pending - rows[1:first]
        about = replace(measurement, applied=applied, pending=pending, held=held)
        self._law_states[place], forces = self.law.step(self._law_states[place], estimate, about)
        if forces is None:
            return None
        forces = forces[:ROWS] + rows[first:][: len(forces)]
        if steady:
            forces[0] += steady.feedforward @ disturbances
        return forces

    def exported(self) -> dict[int, Any]:
        """All that the weights and the reference decide, by design."""
        return {
            place: (
                design.law.exported(),
                self._law_states[place],
                design.offsets,
                design.tones,
                self._tables.get(place),
            )
            for place, design in self._designs.items()
        }

    def adopt(self, exported: dict[int, Any]) -> None:
        """The observers run on, and so does a law whose design brings no state of its own."""
        designs = self._first_designs
        states = {
            place: self._law_states.get(place) if parts[1] is None else parts[1] for place, parts in exported.items()
        }
        self._designs = {
            place: designs[place]._replace(law=designs[place].law.adopting(law), offsets=steady, tones=tones)
            for place, (law, _, steady, tones, _) in exported.items()
            if place in designs
        }
        if self.core:
            self._tables = {place: exported[place][4] or tables(design) for place, design in self._designs.items()}
        self._bind(states)

    def redirect(self, signals: Mapping[str, Signal], periods: int) -> None:
        assert self.track is not None
        self.track.redirect(signals, self._index + self._delay + 1, periods)


def surplus_on_plan(schedule: Schedule) -> Array | None:
    """What feedback would add to a plan's forces at each sample, if all went to plan.

    A plan already works against the loads that it knows. The observer knows none of their samples, so it would take
    them for disturbances and work against them again.
    """
    observer, law, *_ = schedule.designs[0]
    if observer is None or observer.reads_true_state or all(signal.is_random for signal in law.plant.signals.values()):
        return None
    reference, delay = law.reference, law.plant.delay
    twin = CompensatorRun(Schedule({0: schedule.designs[0]}, None, schedule.tone_rate))
    forces = np.pad(reference.forces, ((1, 0), (0, 0)))
    surplus = np.zeros((max(len(reference.forces) - delay, 0), forces.shape[1]))
    for index, row in enumerate(surplus):
        applied, *pending, planned = forces[index : index + delay + 2]
        answer = twin.update(
            Measurement(index, reference.reading(index), applied, np.reshape(pending, (delay, len(row))))
        )
        row[:] = 0 if answer is None else answer[0] - planned
    return surplus

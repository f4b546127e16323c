"""One run's observer, estimator and law in the C core."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dmctrl.control.adaptation.estimator import Bank
from dmctrl.control.cap import Cap
from dmctrl.control.controller import Measurement
from dmctrl.control.core.estimator import CoreEstimator
from dmctrl.control.core.tables import LawTables, Tables
from dmctrl.core.c_core import Memory, qp_state
from dmctrl.core.native import Library
from dmctrl.core.types import Array
from dmctrl.qp.pivoting import MOST_PASSES
from dmctrl.systems.limits import ForceLimits


class Core:
    """Its owner calls `observe` and then `answer`. While `is_ready`, a link may run `dm_tick` on `loop` first."""

    def __init__(self, library: Library, first: Tables, start: Array | None, bank: Bank | None) -> None:
        """Every design has the shapes of the `first`, which has an observer, a law or both."""
        self.library, self._c, self._memory = library, library.c, Memory(library)
        (observer, law), self._sizes = first, _sizes(first)
        part = observer or law
        assert part is not None
        states, width, sensors = part.states, part.actuators, observer.sensors if observer else 0
        periods = law.periods if law else 0
        self.observes, self.answers = observer is not None, law is not None
        self.estimate, self.fitted = np.zeros(states), np.zeros(sensors)
        if start is not None:
            self.estimate[:] = start
        self.readings, self.applied, self._steady = np.zeros(sensors), np.zeros(width), np.zeros(width)
        self._forces, self.capped = np.zeros((2, periods, width))
        sent = np.zeros((1 + (law.delay if law else 0), width))
        self._sent, self._applied_row, self._pending_rows = self._memory.pointer(sent), sent[0], sent[1:]
        self.estimator = CoreEstimator(library, bank) if bank and observer else None
        control = {
            "estimate": self.estimate,
            "fitted": self.fitted,
            "forces": self._forces,
            "work": np.zeros(2 * states + width + 1 + 3 * periods * width),
            "qp": qp_state(periods * width, has_inverse=True),
        }
        self.loop = self._memory.new(
            "dm_loop",
            control=control,
            estimator=self.estimator and self.estimator.state,
            readings=self.readings,
            applied=self.applied,
            steady=self._steady,
            answer=self.capped,
        )
        self._control = library.ffi.addressof(self.loop, "control")
        self._from_buffer, self._doubles = library.ffi.from_buffer, library.ffi.typeof("double[]")
        self.cap_by(Cap(width))
        self.is_ready = self._is_unsolved = False

    def load(self, designs: Mapping[int, Tables]) -> None:
        """Then `select` one."""
        if any(_sizes(design) != self._sizes for design in designs.values()):
            raise ValueError("a design has other sizes than the core's memory")
        self._tables = memory = Memory(self.library)
        self._designs = {
            place: (
                memory.new("dm_observer", **observer._asdict()) if observer else memory.pointer(None),
                memory.new("dm_law", **_law_fields(law)) if law else memory.pointer(None),
            )
            for place, (observer, law) in designs.items()
        }

    def select(self, place: int, steady: Array | float) -> None:
        """`steady` is the force that is no feedback."""
        (self.loop.observer, self.loop.law), self._steady[:] = self._designs[place], steady

    def cap_by(self, cap: Cap) -> None:
        self.loop.centre, self.loop.bound, self.loop.asked = self._memory.pointer([cap.centre, cap.bound, cap.asked])

    def send_to(self, forces: Array, limits: ForceLimits, moves: int) -> None:
        """`dm_tick` writes each command, of so many `moves`, into those rows."""
        arrays = [forces, np.array(limits.force, float), np.array(limits.change, float)]
        (self.loop.sent, self.loop.limit, self.loop.change), self.loop.moves = self._memory.pointer(arrays), moves

    def command(self, row: int, answer: Array) -> bool:
        """As `dm_tick` ends, with those forces."""
        forces = self._from_buffer(self._doubles, np.ascontiguousarray(answer, float))
        return self._c.dm_command(self.loop, row, forces, len(answer))

    @property
    def has_ticked(self) -> bool:
        return bool(self.loop.progress)

    def observe(self, measurement: Measurement) -> None:
        progress, self.loop.progress = self.loop.progress, self._c.DM_WAITING
        self._is_unsolved = progress == self._c.DM_UNSOLVED
        if progress:
            return
        self.applied[...] = measurement.applied
        if measurement.sensors is not None:
            self.readings[...] = measurement.sensors
        self._c.dm_loop_observe(self.loop, bool(measurement.index == 0), measurement.sensors is None)

    def answer(self, estimate: Array, measurement: Measurement) -> Array | None:
        """None unless it is optimal."""
        if self._is_unsolved or len(measurement.pending) != len(self._pending_rows):
            return None
        if not self.observes:
            self.estimate[...] = estimate[: len(self.estimate)]
        self._applied_row[...], self._pending_rows[...] = measurement.applied, measurement.pending
        outcome = self._c.dm_answer(self.loop.law, self._control, self._sent)
        return self._forces.copy() if outcome == self._c.DM_OPTIMAL else None


def _sizes(design: Tables) -> list[list[int]]:
    return [[field for field in part or () if isinstance(field, int)] for part in design]


def _law_fields(law: LawTables) -> dict[str, Any]:
    fields = law._asdict()
    qp = {name: fields.pop(name) for name in ("hessian", "inverse")}
    return fields | {"qp": qp | {"size": law.periods * law.actuators, "most_passes": MOST_PASSES}}

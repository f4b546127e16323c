"""A Compensator as a design in a board's arithmetic, with a delay of one sample."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from dmctrl.channels.converter import FULL_SCALE, Converter
from dmctrl.control.compensator import Compensator
from dmctrl.control.core.tables import tables
from dmctrl.control.on_board.fixed_kernel import FixedDesign
from dmctrl.control.on_board.float_kernel import FloatDesign, Sizes
from dmctrl.control.on_board.quantising import dequantised, quantised
from dmctrl.core.types import Array
from dmctrl.systems.linear import LinearSystem

BoardDesign: TypeAlias = FixedDesign | FloatDesign


class Converters(NamedTuple):
    sensors: Sequence[Converter]
    actuators: Sequence[Converter]

    @property
    def per_code(self) -> Array:
        """Of each sensor, and then of each actuator."""
        return np.array([converter.per_code for converter in (*self.sensors, *self.actuators)])

    @property
    def at_zero(self) -> Array:
        return np.array([converter.at_zero for converter in (*self.sensors, *self.actuators)])


class ExactDesign(NamedTuple):
    """The tables of a FloatDesign, before they are rounded."""

    sizes: Sizes  # with one pass, if it has a QP
    tables: dict[str, Array]
    converters: Converters

    @staticmethod
    def of(compensator: Compensator, converters: Converters) -> "ExactDesign | None":
        """None unless the C core can run both its observer and its law."""
        observer, law = tables(compensator.schedule.designs[0])
        if observer is None or law is None:
            return None
        width, has_qp = law.actuators, law.hessian is not None
        periods = law.periods if has_qp else 1  # a board is never late, so it needs no tail
        arrays = observer._asdict() | law._asdict() | {"per_code": converters.per_code, "at_zero": converters.at_zero}
        arrays["by_present"] = law.by_present[:, : periods * width]
        arrays["feedforward"] = np.zeros((width, law.states)) if law.feedforward is None else law.feedforward
        sizes = Sizes(observer.states, width, observer.sensors, periods, int(has_qp), len(observer.transition))
        return ExactDesign(sizes, {name: arrays[name] for name in sizes.shapes()}, converters)

    def in_float(self, passes: int) -> FloatDesign:
        with np.errstate(over="ignore"):
            return FloatDesign.rounded(self.sizes._replace(passes=passes), self.tables)

    def in_fixed_point(self) -> FixedDesign:
        return quantised(_between_codes(_affine(FloatDesign(self.sizes, self.tables)), self.converters))


def linearised(design: BoardDesign, converters: Converters) -> LinearSystem:
    """With its numbers as they are rounded, and as `closed_loop.close` takes a controller."""
    if isinstance(design, FloatDesign):
        system = _affine(design)
        return LinearSystem(system.A, system.B[:, :-1], system.C, system.D[:, :-1])
    system, per_code = dequantised(design), converters.per_code
    per_output = per_code[design.sensors :, None]
    B, D = system.B[:, :-1] / per_code, system.D[:, :-1] / per_code
    return LinearSystem(system.A, B, per_output * system.C, per_output * D)


def _affine(design: FloatDesign) -> LinearSystem:
    """While no limit is met: from the readings, the present forces and 1 to the next forces. Its state is the prior."""
    arrays, states = design.tables, design.states
    cuts = np.cumsum([states, design.sensors, design.actuators])
    prior, readings, forces, one = np.vsplit(np.eye(cuts[-1] + 1), cuts)
    estimate = prior + arrays["correction"].T @ (readings - arrays["output"] @ np.vstack([prior, one]))
    present = np.vstack([estimate, forces, one])
    after, first_moves = design.transition @ present, arrays["by_present"][:, : design.actuators].T @ present
    answer = arrays["unit"][:, None] * first_moves + arrays["feedforward"] @ estimate
    return LinearSystem(after[:, :states], after[:, states:], answer[:, :states], answer[:, states:])


def _between_codes(system: LinearSystem, converters: Converters) -> LinearSystem:
    per_code, at_zero, sensors = converters.per_code, converters.at_zero, len(converters.sensors)
    values = np.diag([*per_code, 1 / FULL_SCALE])
    values[:-1, -1] = at_zero / FULL_SCALE
    D = system.D @ values
    D[:, -1] -= at_zero[sensors:] / FULL_SCALE
    return LinearSystem(system.A, system.B @ values, system.C / per_code[sensors:, None], D / per_code[sensors:, None])

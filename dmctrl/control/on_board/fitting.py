"""How large a design a board can run at a period."""

from typing import NamedTuple

from dmctrl.control.on_board.capacity import FIXED, Capacity, Needs
from dmctrl.control.on_board.fixed_kernel import fixed_needs
from dmctrl.control.on_board.float_kernel import Sizes
from dmctrl.qp.pivoting import MOST_PASSES

USUAL_PASSES = 3  # of the QP's search in a tick. One that is cut short goes on in the next tick
_SHORT_HORIZON = 10  # below this, modes are given up first


class Order(NamedTuple):
    modes: int
    horizon: int  # 1 for a linear law


class Fitter(NamedTuple):
    """It judges other orders by the sizes of one design."""

    capacity: Capacity
    period_s: float
    order: Order
    sizes: Sizes
    fewest_passes: int

    def sizes_at(self, order: Order) -> Sizes:
        states = self.sizes.states - 2 * (self.order.modes - order.modes)
        entries, passes = self.sizes.entries * states // self.sizes.states, self.fewest_passes * bool(self.sizes.passes)
        return self.sizes._replace(states=states, periods=order.horizon, passes=passes, entries=entries)

    def needs(self, order: Order) -> Needs:
        sizes = self.sizes_at(order)
        return fixed_needs(*sizes[:3]) if self.capacity.arithmetic == FIXED else sizes.needs

    def fits(self, order: Order) -> bool:
        sizes = self.sizes_at(order)
        return sizes.is_countable and self.capacity.fits(self.needs(order), sizes.sensors, self.period_s)

    def largest(self, least: Order) -> Order | None:
        """That fits, from its own order down to the `least`."""
        modes, horizon = self.order
        short = min(max(_SHORT_HORIZON, least.horizon), horizon)
        orders = [Order(modes, periods) for periods in range(horizon, short, -1)]
        orders += [Order(count, short) for count in range(modes, least.modes - 1, -1)]
        orders += [Order(least.modes, periods) for periods in range(short - 1, least.horizon - 1, -1)]
        return next(filter(self.fits, orders), None)

    @property
    def passes(self) -> int:
        """The most for which its own design has time."""

        def fit(passes: int) -> bool:
            return self.capacity.fits(self.sizes._replace(passes=passes).needs, self.sizes.sensors, self.period_s)

        return max(filter(fit, range(1, MOST_PASSES + 1))) if self.sizes.passes else 0

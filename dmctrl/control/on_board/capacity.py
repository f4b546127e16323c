"""What a board has for a controller, and what a controller needs."""

from typing import NamedTuple

FIXED, FLOAT = "fixed", "float"
_USABLE = 0.9  # of a period
_LONGEST_S = 8e-3  # a chip's own watchdog may not wait much longer


class Needs(NamedTuple):
    design_bytes: int
    variable_bytes: int
    operations: int  # in the longest tick. One is a multiplication and an addition in a loop, or takes as long


class Capacity(NamedTuple):
    """The fields are those of the protocol's ControlAbilities."""

    arithmetic: str
    room: int
    operation_ns: int
    work_ns: int
    work_per_sensor_ns: int

    def tick_s(self, operations: int, sensors: int) -> float:
        """At worst, with all else that the board does in a period."""
        return 1e-9 * (operations * self.operation_ns + self.work_ns + sensors * self.work_per_sensor_ns)

    def holds(self, needs: Needs) -> bool:
        return needs.design_bytes + needs.variable_bytes <= self.room

    def shortest_period_s(self, needs: Needs, sensors: int) -> float | None:
        """None if no period would do."""
        tick_s = self.tick_s(needs.operations, sensors)
        return tick_s / _USABLE if self.holds(needs) and tick_s <= _LONGEST_S else None

    def fits(self, needs: Needs, sensors: int, period_s: float) -> bool:
        shortest_s = self.shortest_period_s(needs, sensors)
        return shortest_s is not None and shortest_s <= period_s


ANY_CHIP = Capacity(FLOAT, 2**32, 0, 0, 0)

"""How a run ended."""

from dataclasses import dataclass
from typing import Any

from dmctrl.errors import DmctrlError


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The fields are the keys of `dmctrl run --json`."""

    controller: str
    stop_reason: str  # "completed", "interrupted", "terminated", "stopped", or the name of a fault
    fault: str | None  # its cause and recovery
    disarm_confirmed: bool  # the device said that it is disarmed
    ticks: int  # periods
    missed: int  # samples that got no command of their own
    duplicates: int  # samples that came twice, or after a later one
    underruns: int  # periods in which the device had no force, and applied zero
    late_commands: int
    failed_solves: int
    bad_frames: int
    least_delay: int | None  # the round trip, measured before arming, in periods
    sensor_zeros: list[float] | None  # what zeroing took off each sensor (m)
    compute_us: dict[str, float]  # mean, p50, p99, max
    granted: dict[str, Any]  # priority, cpu and lock_memory: what was asked of the system, and given
    energy_ratio: float | None  # the simulated plant's final over initial energy
    energy_audit: dict[str, Any] | None  # in J: initial, supplied, stored, disturbances, dissipated, residual
    settled: float | None  # the largest value of eq. (22) on it, from the plan's settle step on (m)
    cost: float | None  # `control.cost` on it, summed over the run
    last_force_time: float | None  # when the last force on it ended (s)
    prepare_seconds: float  # how long the rig was driven into the plan's initial state
    log: str | None
    warnings: list[str]


class FaultError(DmctrlError):
    """A fault ended a run. The device is disarmed and the log is kept."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"the run stopped after {self.result.ticks} ticks: {self.result.fault}"


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C, SIGTERM or the live page's STOP ended a run. The device is disarmed and the log is kept."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result.stop_reason)
        self.result = result

"""How a run ended."""

from dataclasses import dataclass

from dmctrl.errors import DmctrlError


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """The fields are the keys of `dmctrl run --json`."""

    controller: str
    stop_reason: str  # "completed", "interrupted", "terminated", or the name of a fault
    fault: str | None  # its cause and recovery
    disarm_confirmed: bool  # a sample showed the device disarmed
    ticks: int  # periods
    missed: int  # samples that got no command of their own
    underruns: int  # periods in which the device had no force, and applied zero
    late_commands: int
    failed_solves: int
    bad_frames: int
    compute_us: dict[str, float]  # mean, p50, p99, max
    energy_ratio: float | None  # the simulated plant's final over initial energy
    settled: float | None  # the largest value of eq. (22) on it, from the plan's settle step on (m)
    cost: float | None  # `control.cost` on it, summed over the run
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
    """Ctrl-C or SIGTERM ended a run. The device is disarmed and the log is kept."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result.stop_reason)
        self.result = result

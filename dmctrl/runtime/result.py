"""How a run ended."""

from dataclasses import dataclass
from typing import Any

from dmctrl.core.audit import EnergyAudit
from dmctrl.core.errors import DmctrlError


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """How a run went. Its attributes are the keys of `dmctrl run --json`, and `dataclasses.asdict` gives those.

    - `stop_reason`: "completed", "interrupted", "terminated", "stopped" or a fault's name. `fault` explains that fault.
    - `ticks`, `missed`, `duplicates`, `underruns`, `late_commands`, `failed_solves`, `bad_frames`: counts.
    - `compute_us`: `mean`, `p50`, `p99` and `max`, in microseconds.
    - `least_delay`: the periods that the link and the compute time need. `delay`: the `control.delay` that was used.
    - `rms`: of each `sensor.NAME` and `force.NAME` over the last half of the run. A sensor with a reference also has
      `error.NAME`, its distance from that.
    - `estimates`: the last value of each parameter that the controller adapts to.
    - `energy_ratio`, `peak_energy_ratio`, `mean_energy` (J, over the last half), `energy_audit` (J), `settled` (m),
      `cost`, `last_force_time` (s): the simulated plant's, or None.
    - `controller`, `disarm_confirmed`, `sensor_zeros` (m), `granted`, `prepare_seconds`, `let_down_seconds`,
      `log`, `warnings`.
    """

    controller: str
    stop_reason: str
    fault: str | None
    disarm_confirmed: bool
    ticks: int
    missed: int
    duplicates: int
    underruns: int
    late_commands: int
    failed_solves: int
    bad_frames: int
    least_delay: int | None
    delay: int
    sensor_zeros: list[float] | None
    compute_us: dict[str, float]
    granted: dict[str, Any]
    rms: dict[str, float]
    estimates: dict[str, float]
    energy_ratio: float | None
    peak_energy_ratio: float | None
    mean_energy: float | None
    energy_audit: EnergyAudit | None
    settled: float | None
    cost: float | None
    last_force_time: float | None
    prepare_seconds: float
    let_down_seconds: float
    log: str | None
    warnings: list[str]


class FaultError(DmctrlError):
    """A fault ended a run. The device is disarmed and the log is kept. `result` is the `RunResult`."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return f"the run stopped after {self.result.ticks} ticks: {self.result.fault}"


class RunInterrupted(KeyboardInterrupt):
    """Ctrl-C, SIGTERM or the live page's STOP ended a run. It is a `KeyboardInterrupt`, and otherwise as FaultError."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result.stop_reason)
        self.result = result

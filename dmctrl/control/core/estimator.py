"""The estimator of control/adaptation, in the C core."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dmctrl.control.adaptation import estimator, likelihood
from dmctrl.core.c_core import Memory, aligned_zeros
from dmctrl.core.native import Library

_MORE_LINES = 2 * len(estimator.THRESHOLDS.about_a_bin)


class CoreEstimator:
    """The core's observer feeds it."""

    def __init__(self, core: Library, bank: estimator.Bank) -> None:
        self._memory = memory = Memory(core)
        windows, models, sensors = [window for window, _ in bank.windows], len(bank.logarithms), len(bank.sensors)
        capacity, bins = max(window.length for window in windows), max(len(window.z) for window in windows)
        stride, channels = max(window.bases.shape[2] for window in windows), sensors + bank.width
        lines = min(4 * core.c.DM_MOST_TONES, int((estimator.THRESHOLDS.most_lines / sensors) ** 0.5)) + _MORE_LINES
        rows, sines = channels + sensors * lines, 2 * core.c.DM_MOST_TONES
        fit = {
            "transform": np.zeros((channels, bins), np.complex64),
            "lines": np.zeros((lines, bins), np.complex64),
            "rows": aligned_zeros((rows, stride), np.float32),
            "residual": aligned_zeros((stride,)),
            "samples": np.zeros((channels + sines, capacity)),
            "work": aligned_zeros((rows * (stride + rows + 3) + 2 * (sines + 1) ** 2,)),
        }
        tables = memory.new(
            "dm_bank",
            models=models,
            tests=len(windows),
            capacity=capacity,
            logarithms=bank.logarithms,
            sensors=bank.sensors.astype(np.intc),
            test=[_test(bank, window, hop) for window, hop in bank.windows],
            thresholds=estimator.THRESHOLDS._asdict(),
        )
        by_model = {name: np.zeros(models) for name in ("evidence", "misfits", "forced", "costs")}
        self.state = memory.new(
            "dm_estimator", bank=tables, history=np.zeros((channels, capacity)), fit=fit, **by_model
        )
        self._ffi = core.ffi
        core.c.dm_estimator_start(self.state)

    @property
    def logarithm(self) -> float:
        return self.state.logarithm

    def know_tones(self, turns: Sequence[float]) -> None:
        self._turns = self.state.turns = self._ffi.new("double[]", turns)
        self.state.tones = len(turns)


def _test(bank: estimator.Bank, window: likelihood.Window, hop: int) -> dict[str, Any]:
    sizes = dict(zip(("models", "rank", "stride"), window.bases.shape, strict=True))
    sizes |= {"length": window.length, "bins": len(window.z), "sensors": len(bank.sensors), "actuators": bank.width}
    shared = "values", "trust", "highest_turn", "freedom", "log_determinants"
    return {
        "window": sizes | {"weights": window.weights, "bases": window.bases, "z": window.z, "ridge": likelihood.RIDGE},
        "hop": hop,
        "is_short": bank.is_short(window),
    } | {name: getattr(window, name) for name in shared}

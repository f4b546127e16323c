"""The channels' dynamics, with the lags that the record shows.

A rig has no key for a delay between a force and its effect. A first-order lag stands for a short one, and a Butterworth
filter for a longer one.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmctrl.channels.options import Actuator, Sensor
from dmctrl.channels.response import DRIVE, Response
from dmctrl.core.types import Array, Complex
from dmctrl.identify.delays import best_delay, best_lags, is_better
from dmctrl.identify.residues import ResidueFit
from dmctrl.rigfile.writing import rounded

_ORDERS = (1, 2, 4, 8)  # the first is the actuator's own lag
_LONGEST_DELAY = 4  # periods
_SHORTEST_LAG = 1e-3  # periods
_GOOD_MISFIT = 0.02


@dataclass(frozen=True)
class Chains:
    actuators: list[Actuator]
    sensors: list[Sensor]
    filters: list[Response]  # of the actuators and then the sensors
    inputs: int  # with the driven loads, which have no dynamics
    period_s: float

    def drives(self, s: Complex) -> Complex:
        responses = [_response(keys, filters, s) for keys, filters in zip(self.actuators, self.filters, strict=False)]
        return np.column_stack([*responses, *[s**0] * (self.inputs - len(responses))])

    def reads(self, s: Complex) -> Complex:
        pairs = zip(self.sensors, self.filters[len(self.actuators) :], strict=True)
        return np.column_stack([_response(keys, filters, s) * s ** _derivatives(keys) for keys, filters in pairs])

    def of(self, fit: ResidueFit) -> ResidueFit:
        return replace(fit, drives=self.drives, reads=self.reads)

    @property
    def lags_s(self) -> Array:
        return np.array([1 / (math.tau * filters.bandwidth) if filters.bandwidth else 0.0 for filters in self.filters])

    def lagging(self, lags_s: Array) -> "Chains":
        corners = [1 / (math.tau * lag) if lag > _SHORTEST_LAG * self.period_s else None for lag in lags_s.tolist()]
        return replace(
            self, filters=[old._replace(bandwidth=new) for old, new in zip(self.filters, corners, strict=True)]
        )

    def delayed(self, order: int, delay_s: float) -> "Chains":
        """At every actuator. A Butterworth filter delays slow signals by 1 / (omega sin(pi / 2 order))."""
        count = len(self.actuators)
        if order == 1 or delay_s <= _SHORTEST_LAG * self.period_s:
            return self.lagging(self.lags_s + delay_s * (np.arange(len(self.filters)) < count))
        butterworth = order, 1 / (math.tau * delay_s * math.sin(math.pi / 2 / order))
        filtered = [filters._replace(butterworth=butterworth) for filters in self.filters[:count]]
        return replace(self, filters=[*filtered, *self.filters[count:]])

    def fitted(self, fit: ResidueFit) -> "Chains":
        """First one delay for all actuators. Then, if that is not enough, a lag for each channel."""
        best, omega = self, min(np.abs(fit.poles).max(), math.pi / self.period_s)
        best_fit, count = self.of(fit), len(self.actuators)

        def delayed(order: int, delay_s: float) -> ResidueFit:
            return self.delayed(order, delay_s).of(fit)

        for order in _ORDERS[: 1 if any(keys.filter for keys in self.actuators) else None]:
            bounds_s = -self.lags_s[:count].min() * (order == 1), _LONGEST_DELAY * self.period_s
            delay_s = best_delay(partial(delayed, order), *bounds_s, omega)
            if is_better(trial := delayed(order, delay_s), best_fit):
                best, best_fit = self.delayed(order, delay_s), trial
            elif order > 1 or delay_s < self.period_s / 4:
                break
        if len(self.filters) == 2 or best_fit.misfit(fit.lines.outputs - best_fit.solution.left) < _GOOD_MISFIT:
            return best
        apart = best
        for _ in range(2):  # a poor fit's weights take its errors for noise
            fit = apart.of(fit).reweighted()
            apart = best.lagging(best_lags(partial(best._lagged, fit), apart.lags_s, omega))
        return apart if is_better(apart.of(fit), best.of(fit)) else best

    def _lagged(self, fit: ResidueFit, lags_s: Array) -> ResidueFit:
        return self.lagging(lags_s).of(fit)


def filter_keys(filters: Response) -> dict[str, Any]:
    keys: dict[str, Any] = {"bandwidth": rounded(filters.bandwidth, 4)} if filters.bandwidth else {}
    if filters.butterworth:
        keys["filter"] = {"order": filters.butterworth[0], "corner": rounded(filters.butterworth[1], 4)}
    return keys


def _derivatives(sensor: Sensor) -> int:
    quantity = sensor.transducer.quantity
    return quantity.endswith("velocity") + 2 * quantity.endswith("acceleration")


def _response(channel: Actuator | Sensor, filters: Response, s: Complex) -> Complex:
    transducer = channel.transducer
    return transducer.scale() * filters._replace(two_port=transducer.two_port()).state_space(s)[:, DRIVE]

"""The fault campaign's cases. Each is drawn from its seed alone. Instants and durations are in periods."""

import math
import os
import random
import signal
from typing import Any, NamedTuple

import numpy as np

import dmctrl

FRAME_FAULTS = {"drop": 0.3, "corrupt": 0.3, "duplicate": 0.5, "delay": 0.2}  # the largest chance of each
ENDINGS = ("raises", "wrong shape", "SIGINT", "SIGTERM", "SIGKILL")
REGULATORS = ("mpc", "damping", "shaping")
_ENDLESS = 10**5
_CYCLES_AFTER_REVERSAL, _LONGEST = 40, 2500


class Example(NamedTuple):
    """A shipped rig."""

    period_s: float
    cycle: int  # periods in one of its fundamental
    full_scales: dict[str, float]
    sensors: tuple[str, ...]
    swing: float  # the first sensor's, from the rig's own start (m)
    pluck: str  # about as large as that start
    controllers: tuple[str, ...]


_ALL = ("mpc", "mpc", "damping", "replay", "excite", "hostile", "hostile")
EXAMPLES = {
    "lab_string": Example(1e-3, 49, {"left": 0.02, "right": 0.02}, ("left", "right"), 6e-4, "0.005*sin(pi*x)", _ALL),
    "paper_sim2": Example(
        0.01, 310, {"left": 20, "right": 20}, ("left", "middle", "right"), 0.19, "sin(pi*x/4.9)", _ALL
    ),
    "euler_bernoulli": Example(2e-3, 55, {"patch": 3e-3}, ("tip",), 2e-3, "2e-3*(x/0.3)**2", _ALL),
    "held_beam": Example(2e-3, 64, {"tip": 0.5}, ("tip",), 1e-3, "1e-3*(x/0.4)**2", ("shaping", "excite", "hostile")),
}
# Short plans; and MPC's weights as `dmctrl tune` chooses them, which saves a search in every run.
_KEYS: dict[tuple[str, str], dict[str, Any]] = {
    ("lab_string", "replay"): {"plan": {"steps": 1202, "cost": {"type": "energy"}}},
    ("euler_bernoulli", "replay"): {"plan.steps": 602, "plan.settle_step": 500},
    ("lab_string", "mpc"): {
        "control.modes": 26,
        "control.cost": {"type": "energy", "c": 0.25, "modes": 15},
        "control.observer_rate": 90.5,
        "control.observer_tilt": -1,
    },
    ("euler_bernoulli", "mpc"): {
        "control.modes": 15,
        "control.cost": {"type": "energy", "c": 0.25, "modes": 8},
        "control.observer_rate": 57.4,
        "control.observer_tilt": 0,
    },
}


class Case(NamedTuple):
    seed: int
    rig: str
    port: str
    controller: str
    periods: int
    watchdog: int
    limits: list[float]  # N, for each actuator
    slews: list[float]  # N a period
    steps: list[float]  # N, between two levels of the output
    frames: dict[str, float]
    instants: dict[str, int]  # of each timed fault; a hostile controller's ending is one
    stall: int  # how long
    reversed_place: int  # the actuator's
    keys: dict[str, Any]  # all of the above, as overrides of the rig

    @property
    def duration_s(self) -> float:
        return self.periods * EXAMPLES[self.rig].period_s


def draw(seed: int) -> Case:
    generator = random.Random(seed)

    def sometimes(chance: float) -> bool:
        return generator.random() < chance

    def between(low: float, high: float) -> float:
        return float(f"{math.exp(generator.uniform(math.log(low), math.log(high))):.3g}")

    name = generator.choices(list(EXAMPLES), [4, 2, 2, 1])[0]
    example, port = EXAMPLES[name], "sim:avr" if sometimes(0.4) else "sim"
    controller, period_s, periods = generator.choice(example.controllers), example.period_s, 300
    watchdog = round(between(5, 150))
    keys = {**_KEYS.get((name, controller), {}), "sim.seed": seed, "link.watchdog": watchdog * period_s}

    limits, slews, steps = [], [], []
    for actuator, full_scale in example.full_scales.items():
        bits = 10 if port == "sim:avr" else generator.choice([8, 10, 12, 16])
        limits.append(full_scale * generator.choice([1, between(0.3, 1)]))
        slews.append(limits[-1] * between(0.02, 1) if sometimes(0.5) else math.inf)
        steps.append(full_scale * 2 ** (16 - bits) / 32767)
        wiring = {"limit": limits[-1], "bits": bits, "gain": generator.choice([1, 1, -1])}
        wiring |= {"slew": slews[-1] / period_s} if math.isfinite(slews[-1]) else {}
        wiring |= {"rms_limit": limits[-1] * between(0.1, 1)} if controller != "replay" and sometimes(0.1) else {}
        keys |= {f"actuators.{actuator}.{key}": value for key, value in wiring.items()}
    if port == "sim:avr":
        keys |= {f"sensors.{sensor}.bits": 10 for sensor in example.sensors}
    if controller != "shaping" and sometimes(0.2):
        keys[f"sensors.{example.sensors[0]}.trip"] = example.swing * between(0.9, 2.4)
    if sometimes(0.25):
        level = {"sensor": example.sensors[0], "below": 0.0} if sometimes(0.5) else {}
        keys["control.trigger"] = {**level, "timeout": 400 * period_s}
    if sometimes(0.35):
        keys["sim.disturbances"] = [
            {"t": generator.randrange(periods) * period_s, "displacement": f"{between(0.2, 6)}*{example.pluck}"}
            for _ in range(generator.choice([1, 2]))
        ]

    frames = {kind: between(0.01, most) for kind, most in FRAME_FAULTS.items() if sometimes(0.25)}
    frames |= {"delay_periods": generator.randint(1, 12)} if "delay" in frames else {}
    # Half of the faults fall within a watchdog time of one instant, so that each meets the others half done.
    crowded = round(between(1, 200))
    chances = {"stall": 0.3, "unplug": 0.15, "reboot": 0.12, "emergency_stop": 0.12, "stuck_sensor": 0.2}
    chances |= {"reversed_actuator": 0.2} | ({generator.choice(ENDINGS): 0.5} if controller == "hostile" else {})
    instants = {
        kind: crowded + generator.randrange(watchdog) if sometimes(0.5) else generator.randrange(1, periods)
        for kind, chance in chances.items()
        if sometimes(chance)
    }
    stall = generator.choice(
        [round(watchdog * between(0.2, 1)), watchdog + 1, round(watchdog * between(1, 4)), _ENDLESS]
    )
    place = generator.randrange(len(limits))
    details = {
        "stall": {"duration": stall * period_s},
        "stuck_sensor": {"name": generator.choice(example.sensors)},
        "reversed_actuator": {"name": list(example.full_scales)[place]},
    }
    keys["sim.faults"] = frames | {
        kind: {"t": at * period_s, **details[kind]} if kind in details else at * period_s
        for kind, at in instants.items()
        if kind not in ENDINGS
    }
    # Every fault has time to take effect.
    periods = max(periods, max(instants.values(), default=0) + 2 * watchdog)
    if "reversed_actuator" in instants and controller in REGULATORS:
        periods += min(_CYCLES_AFTER_REVERSAL * example.cycle, _LONGEST)
    return Case(
        seed, name, port, controller, periods, watchdog, limits, slews, steps, frames, instants, stall, place, keys
    )


class Hostile:
    """A user's controller at its worst: forces of any size, NaN, no answer, and perhaps a sudden end."""

    def __init__(self, case: Case) -> None:
        self._case, self._generator = case, np.random.default_rng(case.seed)
        self._rows, self._failing = self._generator.choice([1, 4, 200]), self._generator.choice([0, 0.1, 0.1, 0.6])

    def update(self, measurement: dmctrl.Measurement) -> Any:
        generator, limits = self._generator, np.array(self._case.limits)
        for ending in ENDINGS:
            if measurement.index < self._case.instants.get(ending, math.inf):
                continue
            if ending == "raises":
                raise ArithmeticError("as planned")
            if ending == "wrong shape":
                return np.ones((2, len(limits) + 1))
            os.kill(os.getpid(), signal.Signals[ending])
        forces = generator.normal(size=(self._rows, len(limits))) * limits * generator.choice([0.5, 3, 1e6, 1e300])
        if generator.random() < self._failing:
            forces[generator.integers(min(self._rows, 8))] = generator.choice([np.nan, np.inf, -np.inf])
            return forces if generator.random() < 0.7 else None
        return forces

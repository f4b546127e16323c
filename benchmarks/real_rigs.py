"""Default feedback on continuous rigs behind a serial port, none of which shares code with dmctrl.

python benchmarks/real_rigs.py [DRAWS]
"""

import logging
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import continuous_rigs as rigs
import numpy as np
import rig_draws
from outside_device import serial_port

import dmctrl
from dmctrl_bridge.waiting import Waiter

MODELS = {"string": "lab_string", "cantilever": rigs.COARSE_CANTILEVER}
STIFFNESS = {"string": ("N", 10.0), "cantilever": ("EI", 1.16667)}
PATIENT = {"link.watchdog": 2}  # the device's clock stands still while it waits, but the host's does not

# Each is a string that is a little off its model, as the arguments of `string` and of `Rig`.
ERRORS = {
    "inharmonicity 3e-4": ({"inharmonicity": 3e-4}, {}),
    "places 3 mm inward": ({"actuators": (0.043, 0.917), "sensors": (0.043, 0.917)}, {}),
    "places 3 mm apart": ({"actuators": (0.037, 0.917), "sensors": (0.043, 0.923)}, {}),
    "gains 15 % high": ({}, {"actuator_gains": 1.15, "sensor_mixing": 1.15 * np.eye(2)}),
    "gains 15 % low": ({}, {"actuator_gains": 0.85, "sensor_mixing": 0.85 * np.eye(2)}),
    "tension 5 % high": ({"stiffness": 1.05}, {}),
    "tension 5 % low": ({"stiffness": 0.95}, {}),
}

# Each is the tension over the model's, as a function of the time.
TENSIONS = {
    "25 % low": lambda t: 0.75,
    "25 % high": lambda t: 1.25,
    "falling by 25 % in a second": lambda t: 1 - 0.25 * min(t, 1),
    "rising by 25 % in a second": lambda t: 1 + 0.25 * min(t, 1),
    "15 % up at 0.3 s": lambda t: 1 + 0.15 * (t > 0.3),
    "15 % down at 2 s": lambda t: 1 - 0.15 * (t > 2),
}
TONES = {20.41: 0.31, 30: 0.31, 55: 0.2}  # Hz, and where each acts (m)
FLOOR = {"kind": "base", "noise": [5, 200], "rms": 0.5}


class Outcome(NamedTuple):
    result: dmctrl.RunResult
    rig: rigs.Rig

    def energy(self, start_s, stop_s=None):
        """The most in that time, over the first."""
        first, last = (round(t / self.rig.structure.period) for t in (start_s, stop_s or start_s))
        return max(self.rig.energies[first : last + 1]) / self.rig.energies[0]

    def force_rms(self, start_s):
        forces = np.array(self.rig.forces[round(start_s / self.rig.structure.period) :])
        return np.sqrt((forces**2).mean(axis=0)).max()

    def mean_energy(self):
        """Over the last half; and what the same rig has with no force."""
        return [np.mean(rig.energies[len(rig.energies) // 2 :]) for rig in (self.rig, self.rig.uncontrolled())]

    def against_no_control(self):
        """The peak energy and the last, each over what the same rig has with no force."""
        free = self.rig.uncontrolled().energies
        if not max(free):  # it was stopped before its pluck
            return 0.0, 0.0
        return max(self.rig.energies) / max(free), self.rig.energies[-1] / free[-1]


def run(model, rig, seconds, overrides=None, **options):
    described = dmctrl.load_rig(MODELS[model], PATIENT | (overrides or {}))
    # The device's clock waits, so a host that stays awake gains nothing, and keeps that thread from the interpreter.
    with patch.object(Waiter, "stay_awake"), serial_port(rig) as port, tempfile.TemporaryDirectory() as folder:
        options.setdefault("log", Path(folder, "run.mcap"))
        try:
            return Outcome(dmctrl.run(described, port=port, duration=seconds, **options), rig)
        except dmctrl.FaultError as fault:
            return Outcome(fault.result, rig)


def run_draw(draw):
    return run(draw.model, draw.rig, rig_draws.SECONDS)


def run_tension(name):
    return run("string", rigs.Rig(rigs.string(), drift=TENSIONS[name]), 4)


def run_tone(hertz, is_stated, off=1.0, amplitude=5e-3):
    """From rest. The tone is really at `off` times that frequency. Also returns the least mean energy possible."""
    structure, omega = rigs.string(pluck=0), 2 * np.pi * hertz * off
    pushes = amplitude * structure.shapes(np.array([TONES[hertz]]))[:, 0]
    keys = {"loads.fan": {"at": TONES[hertz], "tone": hertz, "amplitude": amplitude}} if is_stated else {}
    outcome = run("string", rigs.Rig(structure, load=(pushes, lambda t: np.sin(omega * t))), 4, keys)
    roots = np.hypot(structure.omegas, omega) / 2 / (structure.omegas**2 - omega**2 + 1j * omega * structure.decay)
    return outcome, np.linalg.lstsq(roots[:, None] * structure.pushes, roots * pushes)[1][0]


def run_floor(stiffness, seconds):
    """The cantilever on a shaking base. Also returns by how much its tip's rms has fallen over the last half (dB)."""
    structure = rigs.cantilever(stiffness, pluck=0)
    noise = rig_draws.noise(np.random.default_rng(0), FLOOR["noise"], structure.period, seconds)
    load = -FLOOR["rms"] * structure.amplitudes(np.ones_like), noise
    outcome = run("cantilever", rigs.Rig(structure, load=load), seconds, {"loads.floor": FLOOR})
    tips = [np.std(rig.readings[len(rig.readings) // 2 :]) for rig in (outcome.rig.uncontrolled(), outcome.rig)]
    return outcome, 20 * np.log10(tips[0] / tips[1])


def settles(model, stiffness):
    """Whether a rig that much stiffer comes to rest: the continuous one, and the default simulator's."""
    outcome = run(model, rigs.Rig(getattr(rigs, model)(stiffness)), 4)
    name, value = STIFFNESS[model]
    described = dmctrl.load_rig(MODELS[model], {f"sim.parameters.{name}": value * stiffness})
    simulated = dmctrl.run_lockstep(described, duration=4, allow_fault=True)
    return (
        not outcome.result.fault and bool(outcome.energy(2, 4) < 1e-3),
        not simulated.result["fault"] and bool(simulated.energy[simulated.t >= 2].max() < 1e-3 * simulated.energy[0]),
    )


def _right_rigs():
    string = run("string", rigs.Rig(rigs.string()), 60)
    print(f"lab_string: {string.energy(1):.2g} at 1 s, at most {string.energy(3, 60):.2g} from 3 s to 60 s.")
    print(f"  The force from 3 s on is {string.force_rms(3) * 1e3:.2g} mN rms.")
    for name, (structure, rig) in ERRORS.items():
        print(f"  {name}: {run('string', rigs.Rig(rigs.string(**structure), **rig), 10).energy(10):.2g} at 10 s")
    beam = run("cantilever", rigs.Rig(rigs.cantilever()), 3)
    print(f"Cantilever: at most {beam.energy(0, 3):.3g}, and {beam.energy(3):.2g} at 3 s.", flush=True)


def _drifting_and_shaken():
    print("| Tension | Peak | At 1.5 s | At 4 s | Error in the estimate |")
    for name, tension in TENSIONS.items():
        outcome = run_tension(name)
        energies = " | ".join(f"{outcome.energy(*span):.2g}" for span in ((0, 4), (1.5,), (4,)))
        print(f"| {name} | {energies} | {outcome.result.estimates['N'] / 10 / tension(4) - 1:+.1%} |")
    print(
        "| Tone (Hz) | Stated: over no control | over the least | 2 % off: over the least | Unstated: over no control |"
    )
    for hertz in TONES:
        (stated, least), (off, least_off) = run_tone(hertz, True), run_tone(hertz, True, 1.02)
        (mean, free), unstated = stated.mean_energy(), np.divide(*run_tone(hertz, False)[0].mean_energy())
        ratios = mean / free, mean / least, off.mean_energy()[0] / least_off, unstated
        print(f"| {hertz} |", *(f"{ratio:.3g} |" for ratio in ratios))
    for stiffness in (1, 0.85, 1.15):
        print(f"Cantilever on a shaking base, EI x {stiffness}: {run_floor(stiffness, 10)[1]:.1f} dB", flush=True)


def _draws(count):
    print("| Wrong rig | Draws | Stopped | Median time to the stop (s) | Largest peak | Largest end, if not stopped |")
    rows = {}
    for draw in map(rig_draws.wrong, range(count)):
        outcome = run_draw(draw)
        since = max([draw.rig.miswired_from * (draw.kind != "stiffness"), *(t for t, _ in draw.rig.plucks)])
        stop_s = outcome.result.fault and max(len(draw.rig.forces) * draw.rig.structure.period - since, 0)
        rows.setdefault(draw.kind, []).append((stop_s, *outcome.against_no_control()))
    for kind, runs in rows.items():
        stops = [stop_s for stop_s, _, _ in runs if stop_s is not None]
        peak, end = max(peak for _, peak, _ in runs), max((end for stop_s, _, end in runs if stop_s is None), default=0)
        print(
            f"| {kind} | {len(runs)} | {len(stops)} | {statistics.median(stops or [0]):.2g} | {peak:.3g} | {end:.2g} |"
        )
    reasons = Counter(run_draw(draw).result.stop_reason for draw in map(rig_draws.right, range(count)))
    print(f"Right rigs, shaken or plucked again: {dict(reasons)}", flush=True)


def _reversed_under_loads(count):
    outcomes = [run_draw(rig_draws.reversed_and_shaken(seed)) for seed in range(count)]
    print(f"Reversed actuators under a load: {dict(Counter(outcome.result.stop_reason for outcome in outcomes))}")
    stops = [outcome.result.ticks * outcome.rig.structure.period for outcome in outcomes if outcome.result.fault]
    peaks = [outcome.against_no_control()[0] for outcome in outcomes]
    print(f"  Stopped after a median of {statistics.median(stops):.2g} s. Median peak {statistics.median(peaks):.2g}.")
    for seed, (outcome, peak) in enumerate(zip(outcomes, peaks, strict=True)):
        if peak > 2:
            swing = np.abs(outcome.rig.readings).max() / outcome.rig.structure.sensor_range
            print(f"  Seed {seed}: {outcome.result.stop_reason}, peak {peak:.2g}, at {swing:.1%} of the range")


def _agreement():
    for model in MODELS:
        for stiffness in (0.5, 0.7, 0.8, 0.88, 0.95, 1.05, 1.15, 1.25, 1.5, 2):
            print(f"{model}, stiffness {stiffness}: settles (continuous, simulated) {settles(model, stiffness)}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    _right_rigs()
    _drifting_and_shaken()
    draws = int(sys.argv[1]) if sys.argv[1:] else 200
    _draws(draws)
    _reversed_under_loads(draws // 2)
    _agreement()

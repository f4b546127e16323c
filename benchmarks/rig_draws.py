"""Seeded draws of continuous rigs: wrong ones, which must do no harm, and right ones, which must not be stopped."""

from typing import NamedTuple

import continuous_rigs as rigs
import numpy as np
from scipy import signal

SECONDS = 4.0
WRONG = [
    "stiffness",
    "stiffness",
    "swapped",
    "reversed actuator",
    "reversed sensor",
    "frozen",
    "dead actuator",
    "dead sensor",
]
RIGHT = ["tone", "tone on a mode", "noise", "narrow noise", "base tone", "base noise", "pluck", "plucks"]


class Draw(NamedTuple):
    model: str  # "string" or "cantilever"
    kind: str
    rig: rigs.Rig


def _structure(model, random, stiffness):
    """With the small errors of any real rig."""
    size = random.uniform(0.4, 1.5)
    if model == "cantilever":
        return rigs.cantilever(stiffness, 1e-3 * size)
    places = np.array([[0.04, 0.92]] * 2) + random.uniform(-0.002, 0.002, (2, 2))
    return rigs.string(stiffness, random.uniform(0, 1e-4), *places, 0.005 * size)


def _bump(structure, random):
    """A smooth pluck, with about the energy of the first."""
    amplitudes = random.standard_normal(len(structure.omegas)) / structure.omegas**2
    return (
        amplitudes * np.linalg.norm(structure.omegas * structure.start) / np.linalg.norm(structure.omegas * amplitudes)
    )


def wrong(seed):
    random, kind = np.random.default_rng([0, seed]), WRONG[seed % len(WRONG)]
    model = "cantilever" if kind != "swapped" and seed // len(WRONG) % 3 == 1 else "string"
    structure = _structure(model, random, 2 ** random.uniform(-1, 1) if kind == "stiffness" else 1.0)
    channels = len(structure.reads)
    chosen = (np.arange(channels) == random.integers(channels)) | (random.random() < 0.3)
    gains, onset = (
        np.where(chosen, 0.0 if "dead" in kind else -1.0, 1.0),
        random.uniform(0, 1) * (random.random() < 0.4),
    )
    rig = {"miswired_from": onset}
    if kind == "swapped":
        rig["sensor_mixing"] = np.eye(2)[::-1]
    elif kind == "frozen":
        rig["frozen"] = int(chosen.argmax()), onset
    elif kind.endswith("actuator"):
        rig["actuator_gains"] = gains
    elif kind.endswith("sensor"):
        rig["sensor_mixing"] = np.diag(gains)
    if random.random() < 0.25:  # armed at rest, and then plucked
        rig["plucks"], structure.start = [(random.uniform(0.2, 0.6), structure.start)], 0 * structure.start
    return Draw(model, kind, rigs.Rig(structure, seed, **rig))


def noise(random, band_hz, period, seconds=SECONDS):
    """Of unit rms."""
    filters = signal.butter(2, band_hz, "bandpass", fs=1 / period, output="sos")
    values = signal.sosfilt(filters, random.standard_normal(round((seconds + 3) / period)))[round(2 / period) :]
    values /= values.std()
    return lambda t: values[int(t / period)]


def _signal(kind, structure, random):
    hertz = structure.omegas / (2 * np.pi)
    mode = random.choice(hertz[hertz < 6.5 * hertz[0]])
    if "noise" in kind:
        width = random.uniform(0.02, 0.2) if kind == "narrow noise" else random.uniform(0.5, 0.9)
        return noise(random, mode * np.array([1 - width, 1 + 2 * width]), structure.period)
    tone = (
        mode * (1 + 0.01 * random.standard_normal()) if kind == "tone on a mode" else hertz[0] * random.uniform(0.5, 7)
    )
    onset, phase = random.uniform(0, 2) * (random.random() < 0.5), random.uniform(0, 2 * np.pi)
    return lambda t: np.sqrt(2) * np.sin(2 * np.pi * tone * t + phase) * (t > onset)


def right(seed):
    random, kind = np.random.default_rng([1, seed]), RIGHT[seed % len(RIGHT)]
    model = "cantilever" if seed // len(RIGHT) % 3 == 1 else "string"
    structure = _structure(model, random, random.uniform(0.97, 1.03))
    rig = {"actuator_gains": random.uniform(0.9, 1.1, len(structure.reads))}
    if "pluck" in kind:
        times = random.uniform(0.05, SECONDS - 1, 1 if kind == "pluck" else random.integers(3, 15))
        rig["plucks"] = [(t, _bump(structure, random) * random.uniform(0.1, 1.2)) for t in times]
        return Draw(model, kind, rigs.Rig(structure, seed, **rig))
    if "base" in kind:
        pushes = structure.amplitudes(np.ones_like)
    else:
        pushes = structure.shapes(np.array([random.uniform(0.1, 0.95) * structure.length]))[:, 0]
    # On the lowest mode, from a seventh of a pluck's amplitude in a second to fourteen of them.
    pluck = np.linalg.norm(structure.omegas * structure.start)
    pushes = pushes / np.abs(pushes[:3]).max() * pluck * 10 ** random.uniform(-0.7, 1.3)
    structure.start = structure.start * (random.random() < 0.5)
    return Draw(model, kind, rigs.Rig(structure, seed, load=(pushes, _signal(kind, structure, random)), **rig))


def reversed_and_shaken(seed):
    """A right rig under a load, with one actuator or all of them reversed."""
    loads = [place for place, kind in enumerate(RIGHT) if "pluck" not in kind]
    draw, random = right(seed // len(loads) * len(RIGHT) + loads[seed % len(loads)]), np.random.default_rng([2, seed])
    channels = len(draw.rig.actuator_gains)
    draw.rig.actuator_gains[(np.arange(channels) == random.integers(channels)) | (random.random() < 0.3)] *= -1
    return draw

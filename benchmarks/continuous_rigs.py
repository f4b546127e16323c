"""A continuous string and a continuous cantilever, from their closed-form modes. They share no code with dmctrl.

Each is advanced by a matrix exponential, with its channels' lags, noise and bits.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg, optimize

FULL_CODE = 32767

# The midpoint rule at this step puts its modes of 318, 618 and 1012 Hz at 295, 490 and 643.
COARSE_CANTILEVER = {
    "format": 1,
    "model": {
        "type": "euler_bernoulli",
        "parameters": {"rhoA": 0.135, "EI": 1.16667},
        "grid": {"length": 0.3, "nodes": 31},
        "step": 5e-4,
        "scheme": "midpoint",
        "boundary": {"left": "clamped", "right": "free"},
        "damping": {"mass": 1.0, "stiffness": 2e-6},
    },
    "initial": {"displacement": "0.5e-3*(x/0.3)**2*(3 - x/0.3)"},
    "actuators": {
        "patch": {"kind": "moment", "at": 0.035, "width": 0.05, "limit": 0.067, "full_scale": 0.067, "bandwidth": 2000}
    },
    "sensors": {"tip": {"at": 0.3, "range": 5e-3, "noise": 1e-6, "bandwidth": 2000}},
    "control": {"type": "mpc", "period": 5e-4},
}


@dataclass
class Structure:
    """Modes of unit mass, with the electronics around them."""

    omegas: np.ndarray  # rad/s
    decay: np.ndarray  # 2 zeta omega (1/s)
    shapes: Callable  # of x (m): each mode's value there
    length: float
    density: float  # kg/m
    pushes: np.ndarray  # modes x actuators
    reads: np.ndarray  # sensors x modes
    start: np.ndarray  # each mode's amplitude
    period: float
    full_scale: float
    sensor_range: float
    noise: float
    bandwidth: float  # Hz
    bits: int

    def amplitudes(self, shape):
        """Of a displacement, or of a velocity, that is a function of x."""
        x = (np.arange(4000) + 0.5) * self.length / 4000
        return self.density * self.shapes(x) @ shape(x) * self.length / 4000


def string(stiffness=1.0, inharmonicity=0.0, actuators=(0.04, 0.92), sensors=(0.04, 0.92), pluck=0.005):
    """That of `lab_string`, by its 40 lowest modes."""
    n, density = np.arange(1, 41), 6e-3
    omegas = n * np.pi * np.sqrt(10 * stiffness / density * (1 + inharmonicity * n**2))

    def shapes(x):
        return np.sqrt(2 / density) * np.sin(np.pi * np.multiply.outer(n, x))

    start = np.sqrt(density / 2) * 2 * pluck * np.sin(0.3 * np.pi * n) / (0.21 * (np.pi * n) ** 2)
    channels = shapes(np.array(actuators)), shapes(np.array(sensors)).T
    return Structure(
        omegas, 0.25 + 2e-6 * omegas**2, shapes, 1.0, density, *channels, start, 1e-3, 0.02, 4e-3, 5e-6, 400, 10
    )


def cantilever(stiffness=1.0, pluck=1e-3):
    """That of COARSE_CANTILEVER, by its 20 lowest modes."""
    length, density = 0.3, 0.135
    guesses = (np.arange(20) + 0.5) * np.pi
    roots = np.array([optimize.brentq(lambda b: np.cos(b) + 1 / np.cosh(b), b - 0.4, b + 0.4) for b in guesses])[
        :, None
    ]
    omegas = roots[:, 0] ** 2 * np.sqrt(1.16667 * stiffness / density) / length**2
    # cosh - cos - sigma (sinh - sin), written without the difference of two large numbers.
    decayed = np.exp(-roots)
    rising = (np.sin(roots) - np.cos(roots) - decayed) / (1 - decayed**2 + 2 * decayed * np.sin(roots))
    sigma = 1 - 2 * rising * decayed

    def shapes(x, order=0):
        z = roots * np.atleast_1d(x) / length
        turned = z + order * np.pi / 2
        values = rising * np.exp(z - roots) + (-1) ** order * (1 + sigma) / 2 * np.exp(-z)
        values += sigma * np.sin(turned) - np.cos(turned)
        return values * (roots / length) ** order / np.sqrt(density * length)

    channels = shapes(0.06, 1) - shapes(0.01, 1), shapes(length).T
    start = pluck * 3 * 1.16667 * stiffness / length**3 * channels[1][0] / omegas**2  # as a force at the tip bends it
    return Structure(
        omegas, 1 + 2e-6 * omegas**2, shapes, length, density, *channels, start, 5e-4, 0.067, 5e-3, 1e-6, 2000, 16
    )


@dataclass
class Rig:
    """A structure in motion. Times count from sample 0."""

    structure: Structure
    seed: int = 0
    actuator_gains: float | np.ndarray = 1.0
    sensor_mixing: np.ndarray | None = None  # the true readings to those that the converters get
    miswired_from: float = 0.0  # s; until then both of those are 1
    frozen: tuple[int, float] | None = None  # a sensor, and from when
    load: tuple[np.ndarray, Callable] | None = None  # its force on each mode, and its signal as a function of t
    plucks: list = field(default_factory=list)  # each a time, and what it adds to the amplitudes
    drift: Callable | None = None  # a factor on the stiffness, as a function of t

    def __post_init__(self):
        structure = self.structure
        (count, width), sensors = structure.pushes.shape, len(structure.reads)
        size, lag = 2 * count + width + sensors, 2 * np.pi * structure.bandwidth
        q, v, force, reading, command, load = np.split(
            np.arange(size + width + 1), np.cumsum([count, count, width, sensors, width])
        )
        rates = np.zeros((size + width + 1,) * 2)
        rates[q, v], rates[v, q], rates[v, v] = 1, -(structure.omegas**2), -structure.decay
        rates[np.ix_(v, force)], rates[np.ix_(reading, q)] = structure.pushes, lag * structure.reads
        rates[force, force], rates[force, command], rates[reading, reading] = -lag, lag, -lag
        rates[v, load] = self.load[0] if self.load else 0
        self._rates, self._q, self._v, self._reading = rates, q, v, reading
        self._stiffen(self.drift(0.0) if self.drift else 1.0)
        self._state = np.concatenate([structure.start, np.zeros(count + width), structure.reads @ structure.start])
        self.reseed()
        self.quantum = 2 ** (16 - structure.bits)
        self.energies, self.forces, self.readings = [self._energy()], [], []

    def reseed(self):
        self._random, self._codes = np.random.default_rng(self.seed), None

    def _stiffen(self, factor):
        self._factor, self._rates[self._v, self._q] = factor, -factor * self.structure.omegas**2
        self._step = linalg.expm(self._rates * self.structure.period)[: self._reading[-1] + 1]

    def _energy(self):
        strain = self._factor * ((self.structure.omegas * self._state[self._q]) ** 2).sum()
        return (strain + (self._state[self._v] ** 2).sum()) / 2

    @property
    def _t(self):
        return len(self.forces) * self.structure.period

    def read(self):
        structure, readings = self.structure, self._state[self._reading]
        if self.sensor_mixing is not None and self._t >= self.miswired_from:
            readings = self.sensor_mixing @ readings
        readings = readings + structure.noise * self._random.standard_normal(len(readings))
        codes = np.rint(readings / structure.sensor_range * FULL_CODE / self.quantum) * self.quantum
        codes = (
            np.where(np.abs(codes) > FULL_CODE - self.quantum, np.sign(codes) * FULL_CODE, codes).astype(int).tolist()
        )
        if self.frozen and self._t >= self.frozen[1] and self._codes:
            codes[self.frozen[0]] = self._codes[self.frozen[0]]
        self._codes = codes
        return codes

    def advance(self, codes):
        t, period = self._t, self.structure.period
        forces = np.array(codes) * self.structure.full_scale / FULL_CODE
        forces = forces * (self.actuator_gains if t >= self.miswired_from else 1)
        load = self.load[1](t + period / 2) if self.load else 0.0
        if self.drift and abs(self.drift(t) - self._factor) > 1e-3:
            self._stiffen(self.drift(t))
        self._state = self._step @ np.concatenate([self._state, forces, [load]])
        for when, amplitudes in self.plucks:
            if t < when <= t + period:
                self._state[self._q] += amplitudes
        self.forces.append(forces)
        self.energies.append(self._energy())
        self.readings.append(self._state[self._reading])

    def uncontrolled(self):
        """A copy that has run as long with no force."""
        free = copy.copy(self)
        free.__post_init__()
        for forces in self.forces:
            free.advance(0 * forces)
        return free

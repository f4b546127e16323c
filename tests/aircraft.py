"""The aircraft of config/touchdown.yaml as a user's Device. It shares no code with dmctrl.

Its wings are finite elements, its tyres are stiffening springs that can leave the runway, and its motion is small.
"""

import numpy as np
from scipy import linalg

import dmctrl

ELEMENTS, SPAN, ROOT, TRACK = 6, 6.0, 0.8, 1.3  # the last two from the centre line (m)
HEAVE, ROLL, WHEELS, WINGS = 0, 1, [2, 3], 4 + np.arange(4 * ELEMENTS).reshape(2, -1)
SIZE, SUBSTEPS = 4 + WINGS.size, 4
HELD = 60  # samples before it is let go, which outlast the handshake
FULL_SCALE, RANGES, NOISE = 4e4, np.array([1.3, 1.3, 3e-3, 3e-3]), np.array([1e-4, 1e-4, 1e-6, 1e-6])


def wing(EI):
    """The mass and stiffness of Hermite elements, with a deflection and a slope at each node from the root on."""
    h, size = SPAN / ELEMENTS, 2 * ELEMENTS + 2
    units = np.outer([1, h, 1, h], [1, h, 1, h])
    mass, stiffness = np.zeros((2, size, size))
    for first in range(0, size - 2, 2):
        block = np.s_[first : first + 4, first : first + 4]
        inertia = [[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]
        mass[block] += 500 / ELEMENTS / 420 * units * inertia
        stiffness[block] += EI / h**3 * units * [[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]
    mass[-2, -2] += 300
    return mass, stiffness[2:, 2:]


class Aircraft(dmctrl.Device):
    def __init__(self, stiffness=1.0, sink=2.0, height=0.2, bank=0.0, gains=(1, 1), runway=lambda t: 0.0):
        """`stiffness` is a factor on the wings' and the struts'. `runway` gives its height at each time."""
        same, (wing_mass, wing_stiffness) = np.eye(SIZE), wing(1e7 * stiffness)
        self.mass = np.diag(np.pad([4200.0, 2500, 60, 60], (0, WINGS.size)))
        self.bending = linalg.block_diag(np.zeros((4, 4)), wing_stiffness, wing_stiffness)
        for side, own in zip((-1, 1), WINGS, strict=True):
            nodes = np.vstack([np.zeros((2, SIZE)), same[own]])
            nodes[::2] += same[HEAVE] + np.outer(side * (ROOT + np.linspace(0, SPAN, ELEMENTS + 1)), same[ROLL])
            nodes[1::2] += side * same[ROLL]
            self.mass += nodes.T @ wing_mass @ nodes
        self.struts = same[HEAVE] + np.outer([-TRACK, TRACK], same[ROLL]) - same[WHEELS]
        self.springs = self.bending + 2e5 * stiffness * self.struts.T @ self.struts
        self.dampers = 2e-3 * self.bending + 1.7e4 * self.struts.T @ self.struts
        self.moments, self.gauges = same[WINGS[:, 3]] * np.reshape(gains, (2, 1)), -0.15 * same[WINGS[:, 1]]
        up = same[[HEAVE, *WHEELS]].sum(axis=0)
        self.weight, self.runway = -9.81 * self.mass @ up, runway
        held = WINGS.ravel()
        self.sag = np.zeros(SIZE)
        self.sag[held] = np.linalg.solve(self.bending[np.ix_(held, held)], self.weight[held])
        tilt = same[ROLL] + TRACK * (same[WHEELS[1]] - same[WHEELS[0]])
        self.state = np.concatenate([(height + TRACK * abs(bank)) * up + bank * tilt, -sink * up, np.zeros(2)])
        self.samples, self.command, self.noise = 0, np.zeros(2), np.random.default_rng(0)
        self.strain_energies, self.forces, self.tyre_forces, self.work = [], [], [], [0.0]

    def open(self, period, outputs, inputs):
        """The inputs are the commands, the tyres' forces and gravity. The actuators lag at 30 Hz."""
        self.period, lag = period, 2 * np.pi * 30
        forces = np.column_stack([-self.springs, -self.dampers, self.moments.T, np.zeros((SIZE, 2))])
        forces = np.column_stack([forces, np.eye(SIZE)[:, WHEELS], self.weight])
        rates = np.zeros((2 * SIZE + 7,) * 2)
        rates[:SIZE, SIZE : 2 * SIZE] = np.eye(SIZE)
        rates[SIZE : 2 * SIZE] = np.linalg.solve(self.mass, forces)
        rates[2 * SIZE : 2 * SIZE + 2, 2 * SIZE : 2 * SIZE + 4] = lag * np.hstack([-np.eye(2), np.eye(2)])
        self.substep = linalg.expm(rates * period / SUBSTEPS)[: len(self.state)]

    def write(self, outputs):
        self.command = FULL_SCALE * np.array(outputs[:2])

    def read(self):
        self.samples += 1
        if self.samples > HELD:
            self.advance()
        q = self.state[:SIZE]
        readings = np.concatenate([1.1 + self.struts @ q, self.gauges @ q])
        return (readings + NOISE * self.noise.standard_normal(4)) / RANGES

    def advance(self):
        ground, work = self.runway(len(self.forces) * self.period), self.work[-1]
        for _ in range(SUBSTEPS):
            before = self.state
            squash, rate = np.maximum(ground - before[2:4], 0), -before[SIZE + 2 : SIZE + 4]
            tyres = np.maximum(6e6 * squash**1.5 * (1 + 0.2 * rate), 0)  # Hunt and Crossley's law
            self.state = self.substep @ np.concatenate([before, self.command, tyres, [1]])
            work += (before[-2:] + self.state[-2:]) / 2 @ self.moments @ (self.state - before)[:SIZE]
        self.forces.append(self.command)
        self.tyre_forces.append(tyres)
        self.work.append(work)
        bend = self.state[:SIZE] - self.sag
        self.strain_energies.append(bend @ self.bending @ bend / 2)

    def uncontrolled(self, period, periods):
        """Its wings' strain energy in each of those."""
        self.open(period, 2, 4)
        for _ in range(periods):
            self.advance()
        return np.array(self.strain_energies)

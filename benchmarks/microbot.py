"""The arm of `microbot` by its textbook equations, behind a Device. It shares no code with dmctrl.

python benchmarks/microbot.py     the fuzzy memory's error, and fuzzy control beside PID
"""

from typing import NamedTuple

import numpy as np
from measuring import scratch, table

import dmctrl

HEIGHT, LENGTH, MASS, TURRET = 0.195, 0.178, 0.3, 0.01
TORQUE, DRAG = 0.02 * 50 / 4, (0.02 * 50) ** 2 / 4  # N m/V, and N m s of back-EMF
GOAL, BAND = np.array([0.8, -0.3, 0.4]), 0.02
SUBSTEPS = 4


def hand(q):
    out, up = LENGTH * (np.cos(q[1]) + np.sin(q[1] + q[2])), LENGTH * (np.sin(q[1]) - np.cos(q[1] + q[2]))
    return np.array([out * np.cos(q[0]), out * np.sin(q[0]), HEIGHT + up])


class Arm(dmctrl.Device):
    """Its angles are the waist's, and each link's above the level. It rests on a brake until the first force."""

    def __init__(self, payload=0.0):
        self._first, self._both, self._second = LENGTH**2 * (MASS * np.array([4 / 3, 1 / 2, 1 / 3]) + payload)
        self._weights = 9.81 * LENGTH * (MASS * np.array([1.5, 0.5]) + payload)
        self._angles, self._rates, self._volts, self.q = np.array([0, 0, -np.pi / 2]), np.zeros(3), np.zeros(3), []

    def open(self, period, outputs, inputs):
        self.period = period

    def write(self, outputs):
        self._volts = 12 * np.array(outputs)

    def _accelerations(self):
        (spin, *turns), cos, sin = self._rates, np.cos(self._angles[1:]), np.sin(self._angles[1:])
        moments = np.array([[self._first, self._both], [self._both, self._second]])
        between, slopes = self._angles[1:, None] - self._angles[1:], -2 * sin * (moments @ cos)
        waist, shoulder, elbow = TORQUE * self._volts - DRAG * np.array([spin, turns[0], turns[1] - turns[0]])
        torques = [shoulder - elbow, elbow] + slopes * spin**2 / 2 - self._weights * cos
        lifting = np.linalg.solve(moments * np.cos(between), torques - moments * np.sin(between) @ np.square(turns))
        return np.append((waist - spin * slopes @ turns) / (TURRET + cos @ moments @ cos), lifting)

    def read(self):
        if self.q or self._volts.any():
            for _ in range(SUBSTEPS):
                self._rates = self._rates + self.period / SUBSTEPS * self._accelerations()
                self._angles = self._angles + self.period / SUBSTEPS * self._rates
            self.q.append(self._joints())
        return []

    def _joints(self):
        return self._angles + np.array([0, 0, np.pi / 2 - self._angles[1]])

    def counts(self):
        return np.rint(self._joints() * 25600 / (2 * np.pi)).astype(int).tolist()


class Response(NamedTuple):
    settling_s: float
    overshoot: float
    error_m: float


def step_response(controller, payload=0.1):
    arm, rig = Arm(payload), dmctrl.load_rig("microbot", {"link.watchdog": 60})  # the arm keeps its own time
    dmctrl.run(rig, port=arm, controller=controller, duration=2, log=scratch("microbot.mcap"))
    shares = np.array(arm.q[: round(1.9 / arm.period)]) / GOAL - 1
    settled = np.flatnonzero((np.abs(shares) > BAND).any(axis=1))[-1] + 1
    return Response(settled * arm.period, shares.max(), np.linalg.norm(hand(GOAL * (1 + shares[-1])) - hand(GOAL)))


def fuzzy_misses(count):
    """Over the poses within 1 rad of the first one at the waist, and 0.6 rad at the other two joints (m)."""
    robot, poses = dmctrl.Robot("microbot"), np.random.default_rng(0).uniform(-1, 1, (count, 3)) * [1, 0.6, 0.6]
    places = [hand(q) for q in poses if np.hypot(*hand(q)[:2]) > 0.1]
    return [np.linalg.norm(hand(robot.ik("hand", place, method="fuzzy")) - place) for place in places]


def main():
    misses = 1e3 * np.array(fuzzy_misses(1000))
    table("The fuzzy memory", ("Places", "Mean miss, mm", "Largest, mm"), [(len(misses), misses.mean(), misses.max())])
    rows = [
        (payload, name, *np.multiply(step_response(name, payload), [1, 100, 1e3]))
        for payload in (0, 0.1)
        for name in ("fuzzy", "pid")
    ]
    table("A step", ("Payload, kg", "Control", "Settles, s", "Overshoot, %", "The hand's last error, mm"), rows)


if __name__ == "__main__":
    main()

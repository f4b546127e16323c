"""The link of `flexible_link` by its exact cantilever modes, behind a Device. It shares no code with dmctrl.

python benchmarks/slewing.py     slews it in real time, beside PID
"""

import time

import numpy as np
from measuring import scratch, table
from scipy import linalg, optimize

import dmctrl

LENGTH, MASS, HUB, GOAL = 0.42, 0.065, 2e-3, np.pi / 4
TORQUE, DRAG = 7.7e-3 * 70 / 2.6, (7.7e-3 * 70) ** 2 / 2.6 + 4e-3  # N m/V, and N m s with the back-EMF
BAND = 0.02  # of the move, for the settling time


class Link(dmctrl.Device):
    def __init__(self, EI=0.29, modes=12, damping=0.002, is_paced=False):
        guesses = (np.arange(modes) + 0.5) * np.pi
        roots = np.array([optimize.brentq(lambda b: np.cos(b) + 1 / np.cosh(b), at - 1, at + 1) for at in guesses])
        omegas = roots**2 * np.sqrt(EI / (MASS * LENGTH**3))
        # Each mode has an rms of 1. Its tip is then at +-2, and the integral of x times it is 2 / root^2.
        mass = np.diag([HUB + MASS * LENGTH**2 / 3, *[MASS] * modes])
        mass[0, 1:] = mass[1:, 0] = 2 * MASS * LENGTH / roots**2
        forces = (
            np.diag([0, *-MASS * omegas**2]),
            np.diag([-DRAG, *-2 * damping * MASS * omegas]),
            TORQUE * np.eye(modes + 1, 1),
        )
        self._flow = np.vstack(
            [
                np.eye(modes + 1, 2 * modes + 3, modes + 1),
                np.linalg.solve(mass, np.hstack(forces)),
                np.zeros(2 * modes + 3),
            ]
        )
        self._tip, self._state, self._is_paced = 2 * (-1.0) ** np.arange(modes), np.zeros(2 * modes + 3), is_paced
        self._random, self.angles, self.deflections = np.random.default_rng(0), [], []

    def open(self, period, outputs, inputs):
        self.period, self._step, self._due = period, linalg.expm(period * self._flow), time.perf_counter()

    def write(self, outputs):
        self._state[-1] = 10 * outputs[0]

    def read(self):
        self._due = max(self._due + self.period, time.perf_counter() - self.period)
        while self._is_paced and time.perf_counter() < self._due:
            pass
        self._state = self._step @ self._state
        angle, deflection = self._state[0], self._tip @ self._state[1 : 1 + len(self._tip)]
        if self.angles or self._state[-1]:
            self.angles.append(angle)
            self.deflections.append(deflection)
        return [(LENGTH * np.sin(angle) + deflection * np.cos(angle) + self._random.normal(0, 1e-4)) / 0.5]

    def counts(self):
        return [round(self._state[0] * 4096 / (2 * np.pi))]

    @property
    def settling_s(self):
        """The hub's, from the first force on."""
        return self.period * (np.flatnonzero(np.abs(np.array(self.angles) - GOAL) > BAND * GOAL)[-1] + 1)

    def ringing(self, after_s):
        """The tip's largest deflection from the hub's line, and its rms over a second (m)."""
        later = np.array(self.deflections[round(after_s / self.period) :][: round(1 / self.period)])
        return np.abs(later).max(), np.sqrt(np.mean(later**2))


def placed_gains(pole):
    """kp, ki and kd that put the rigid link's three poles there (1/s)."""
    inertia = HUB + MASS * LENGTH**2 / 3
    return np.array([3 * pole**2 * inertia, pole**3 * inertia, 3 * pole * inertia - DRAG]) / TORQUE


def under_pid(kp, ki, kd, **keys):
    """On the hub's encoder, with no integration at the limit."""
    link, integral, last, queued = Link(**keys), 0.0, GOAL, 0.0
    link.open(period := 2e-3, 1, 1)
    for _ in range(1000):
        link.read()
        error = GOAL - link.counts()[0] * 2 * np.pi / 4096
        volts, last = kp * error + integral + kd * (error - last) / period, error
        integral += ki * error * period * (abs(volts) < 6)
        link.write([queued / 10])
        queued = np.clip(volts, -6, 6)
    return link


def settling_as(link, gains=None, **keys):
    """Under the first of those gains with which the hub settles within 5 % as soon as that link's, or else soonest."""
    trials = [under_pid(*each, **keys) for each in gains or map(placed_gains, range(10, 21))]
    soonest = max(link.settling_s, min(trial.settling_s for trial in trials))
    return next(trial for trial in trials if trial.settling_s <= 1.05 * soonest)


def main():
    rig, rows = dmctrl.load_rig("flexible_link"), []
    plan, proportional = dmctrl.plan(rig), [(kp, 0, 0) for kp in np.arange(2, 8, 0.1)]
    for share in (0.9, 1.1):
        links = {}
        for name, keys in (
            ("MPC on the plan", {"controller": "mpc", "plan": plan}),
            ("Replay", {"plan": plan}),
            ("MPC alone", {}),
        ):
            links[name] = Link(0.29 * share, is_paced=True)
            result = dmctrl.run(rig, port=links[name], duration=2, log=scratch("slewing.mcap"), **keys)
            print(f"{name}: {result.stop_reason}, {result.missed} missed, {result.compute_us['mean']:.0f} us a tick")
        planned = links["MPC on the plan"]
        links |= {
            "PID": settling_as(planned, EI=0.29 * share),
            "P alone": settling_as(planned, proportional, EI=0.29 * share),
        }
        rows += [(share, name, link.settling_s, *1e3 * np.array(link.ringing(0.6))) for name, link in links.items()]
    table("The tip from 0.6 s on", ("EI over the model's", "Control", "Hub settles, s", "Peak, mm", "Rms, mm"), rows)


if __name__ == "__main__":
    main()

"""The forces that leave the least cost under a tone, from its line in the observer's residual.

The residual does not depend on the forces, as far as the model is right. So its line gives the tone's free response,
and from that follow the best steady forces and the estimate that goes with them. The law then works about both.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from dmctrl.core.types import Array, Complex
from dmctrl.plant.plant import Plant
from dmctrl.systems.linear import LinearSystem, predictor
from dmctrl.systems.riccati import Weights

_ELSEWHERE = 1e-3  # of a stated load's power: what may act at any other place
_SURE = 0.75, 0.9  # of the energy that an unstated load leaves on average: what must be removable for none and for all


class Line(NamedTuple):
    turn: float  # rad a period
    loads: tuple[int, ...] = ()  # the numbers of the stated loads that have it
    ceiling: float = math.inf  # on its phasor, over the noise


def stated_lines(plant: Plant) -> list[Line]:
    loads: dict[float, list[int]] = {}
    for place, signal in enumerate(plant.signals.values()):
        for hertz in signal.spectrum.tones_hz:
            loads.setdefault(float(f"{hertz:.4g}"), []).append(place)
    return [Line(2 * math.pi * hertz * plant.period, tuple(places)) for hertz, places in loads.items()]


class ToneResponse:
    def __init__(
        self,
        model: LinearSystem,
        correction: Array,
        loads: Array,
        anywhere: Array,
        weights: Weights,
        highest_turn: float,
    ) -> None:
        """Of the observer's `model`, with its disturbances. `anywhere` has columns of B for a load at any place.

        Above `highest_turn` the feedback hardly acts, so an unstated tone is left alone there.
        """
        self.highest_turn = highest_turn
        self.model, self._correction, self._weights = model, correction, weights
        self._innovation = np.linalg.inv(np.eye(len(model.C)) - model.C @ correction)  # by the residual
        pushes = np.pad(np.hstack([loads, anywhere]), ((0, len(model.A) - len(loads)), (0, 0)))
        self._columns = np.hstack([model.B, correction, pushes])
        self._cuts = np.cumsum([model.B.shape[1], len(model.C), loads.shape[1]])
        self._load_scales = np.linalg.norm(anywhere) / (np.linalg.norm(loads, axis=0) + 1e-300)

    def target(self, line: Line) -> Complex:
        """From the residual's phasor to those of the estimate and then of the forces."""
        (Q, R), A, C, z = self._weights, self.model.A, self.model.C, np.exp(1j * line.turn)
        responses = np.linalg.solve(z * np.eye(len(A)) - A, self._columns)
        by_forces, by_innovation, by_loads, spread = np.hsplit(responses, self._cuts)
        if line.loads:
            spread = np.hstack([(by_loads * self._load_scales)[:, line.loads], _ELSEWHERE**0.5 * spread])
        estimate = z * by_innovation @ self._innovation  # with no force
        seen, driven = C @ spread, by_forces[: len(Q)]
        # The likeliest load that gives those readings, and the best answer to it.
        likeliest = np.linalg.pinv(seen, 1e-6)
        pull = driven.conj().T @ Q @ spread[: len(Q)]
        answer = -np.linalg.solve(driven.conj().T @ Q @ driven + R, pull @ likeliest)
        if not line.loads:
            removed = -np.vdot(pull, answer @ seen).real / np.vdot(spread[: len(Q)], Q @ spread[: len(Q)]).real
            answer *= np.interp(removed, _SURE, (0, 1))
        forces = answer @ (C @ estimate + np.eye(len(C)))
        return np.vstack([estimate + by_forces @ forces, forces])

    def added_to(
        self, feedback: LinearSystem, lines: Sequence[Line], rate: float, gain: Array, delay: int
    ) -> LinearSystem:
        """`observer_feedback` of that gain, with a ToneTracker of that `rate` that keeps to those lines."""
        (sensors, size), count = self.model.C.shape, len(lines)
        residual = np.linalg.solve(self._innovation, np.hstack([-self.model.C, np.eye(sensors)]))
        answers, turns = [], []
        for line in lines:
            target, z = self.target(line), np.exp(1j * line.turn)
            present = np.vstack([target[:size], *(z**ahead * target[size:] for ahead in range(delay))])
            answer = z**delay * target[size:] + gain @ predictor(self.model, delay) @ present
            answers += [answer.real, -answer.imag]
            turns.append(np.kron([[z.real, -z.imag], [z.imag, z.real]], np.eye(sensors)))
        real = np.tile(np.eye(2 * sensors, sensors), (count, 1))  # the phasors' real parts, to their states
        kept = np.eye(len(real)) - 2 * rate * real @ real.T
        by_state, by_readings = np.hsplit(2 * rate * real @ residual, [size])
        by_inputs = np.pad(by_readings, ((0, 0), (0, feedback.B.shape[1] - sensors)))
        turn, out = linalg.block_diag(*turns), np.hstack(answers)
        A = np.block([[feedback.A, np.zeros((size, len(real)))], [turn @ by_state, turn @ kept]])
        C = np.hstack([feedback.C + out @ by_state, out @ kept])
        return LinearSystem(A, np.vstack([feedback.B, turn @ by_inputs]), C, feedback.D + out @ by_inputs)

"""ModelSet of the rig that a grid stands for: converged modes, sampled exactly, and the ways in which a rig is off."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from dmctrl.channels.dynamics import ChannelDynamics
from dmctrl.channels.response import Responses
from dmctrl.core.types import Array
from dmctrl.mechanics.continuum import EXACT_STEPS, Continuum
from dmctrl.mechanics.ports import Port
from dmctrl.mechanics.reduction import Reduction, nonlinear_terms
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models.model_set import Deviation, ModelSet
from dmctrl.systems.linear import LinearSystem
from dmctrl.systems.sampled import held

# What goes with the usual error in stiffness. A steel wire's inharmonicity is up to 3e-4.
_USUAL_UNCERTAINTY, _INHARMONICITY, _SHIFT, _GAIN_ERROR = 0.05, 4e-4, 0.004, 0.2
_INHARMONIC_SHARES = (1.0, 0.75, 0.5, 0.3, 0.15, -0.15, -0.4)
_MIXED_DEVIATIONS = 12
LARGEST_TURN = 2.0  # rad: the most that a mode of a nonlinear model turns in a step


class ContinuumModelSet(ModelSet):
    """In the lowest `count` modes. Its `lift` leads to the state of `on_grid`, which is the rig file's own model.

    A period is `hold` of that model's steps.
    """

    def __init__(
        self,
        continuum: Continuum,
        on_grid: VariationalSystem,
        channels: tuple[Sequence[Port], Sequence[Port]],
        responses: Responses,
        hold: int,
        count: int,
        is_nonlinear: bool,
    ) -> None:
        form = self._form = continuum.modal_form(count)
        self._continuum, self._channels = continuum, channels
        self._ports = continuum.ports(*channels, len(form.squares))
        self._step_s = hold * on_grid.step_s / EXACT_STEPS
        basis, projection = continuum.restriction @ form.basis, form.projection @ continuum.prolongation
        if is_nonlinear:
            # It takes the grid's own steps. With these masses, the midpoint rule gives each mode its true frequency.
            half_turns = form.omegas * on_grid.step_s / 2
            masses = (np.cos(half_turns) / np.sinc(half_turns / np.pi)) ** 2
            terms = [*form.terms(mass=masses), *nonlinear_terms(on_grid, basis)]
            modal = VariationalSystem(terms, on_grid.step_s, form.damping, self._ports.on(form.basis))
        else:
            modal = form.system(self._ports, self._step_s)
        steps = hold if is_nonlinear else EXACT_STEPS
        super().__init__(on_grid, responses, steps, Reduction(modal, form.omegas, basis, projection))

    def energy_hessian(self, whole: sparse.csr_array) -> Array:
        return self._system.energy_hessian.toarray()

    def deviations(self, uncertainty: float) -> list[Deviation]:
        """Each size of inharmonicity alone, and then all errors together: fixed random draws, and their opposites."""
        if not (share := min(uncertainty / _USUAL_UNCERTAINTY, 1.0)):
            return []
        channels = sum(map(len, self._channels))
        places = channels * len(self._continuum.model.grid.axes)
        draws = np.random.default_rng(0).uniform(-1, 1, (_MIXED_DEVIATIONS // 2, 2 + places + channels))
        inharmonic = [Deviation(inharmonicity=share * _INHARMONICITY * size) for size in _INHARMONIC_SHARES]
        return inharmonic + [
            Deviation(
                1 + uncertainty * np.sign(draw[0]),
                share * _INHARMONICITY * (draw[1] + 0.6) / 2,
                tuple(share * _SHIFT * np.sign(draw[2 : 2 + places])),
                tuple(1 + share * _GAIN_ERROR * draw[2 + places :]),
            )
            for draw in (*draws, *-draws)
        ]

    def deviating(self, deviation: Deviation) -> LinearSystem:
        continuum, width = self._continuum, len(self._channels[0])
        # A mode's number squared goes as its wave number squared on a line, and its number does on a rectangle.
        waves = np.cumsum(self.omegas > 0) ** (2 / len(continuum.model.grid.axes))
        factors = deviation.stiffness * (1 + abs(deviation.inharmonicity) * waves) ** np.sign(deviation.inharmonicity)
        ports = continuum.ports(*self._shifted(deviation.shifts), len(self.omegas)) if deviation.shifts else self._ports
        ports = ports._replace(flexibility=ports.flexibility / deviation.stiffness)
        system = ChannelDynamics(self._form.system(ports, self._step_s, factors), self._responses)
        (A, B), C = held(system.at_rest, EXACT_STEPS), system.sensor_map.toarray()
        gains = np.array(deviation.gains or [1.0] * (width + len(C)))
        return LinearSystem(A, B * gains[:width], gains[width:, None] * C)

    def _shifted(self, shifts: Sequence[float]) -> tuple[list[Port], list[Port]]:
        """A channel stays on the structure, and a shaker at its end."""
        (actuators, sensors), lengths = self._channels, np.array(self._continuum.model.grid.lengths)
        moved = []
        for place, port in enumerate([*actuators, *sensors]):
            shift, margin = np.reshape(shifts, (-1, len(lengths)))[place], np.array(port.width) / 2
            at = np.clip(port.at + shift * lengths, margin, lengths - margin)
            is_shaker = place < len(actuators) and port.kind == "displacement"
            moved.append(port if is_shaker else port._replace(at=tuple(at)))
        return moved[: len(actuators)], moved[len(actuators) :]

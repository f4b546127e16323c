"""Small motion in continuous time, from the commands and the loads to the readings."""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from dmctrl.channels.response import BASE, DRIVE, RATE, Responses
from dmctrl.core.types import Array, Complex
from dmctrl.mechanics import reduction
from dmctrl.mechanics.continuum import Continuum
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models.field.real_rig import continuum_of
from dmctrl.models.model import Model
from dmctrl.models.model_set import FULL_MODES
from dmctrl.systems.frequency import Transfer

_MOST_CORRECTION = 0.02  # of omega^2. A mode that needs more is too far from its limit to extrapolate


class Receptance:
    """Of (K + s C + s^2 M) q = f. A density in u_tt adds two more powers, and a shaker sets its own coordinate."""

    def __init__(self, model: Model, responses: Responses, extrapolated: bool) -> None:
        """Unless they are `extrapolated`, its modes are exactly those that feedback is designed on."""
        structure = _converged(model, responses, extrapolated)
        ports, moving = structure.ports, structure.vibration.moving
        powers = [matrix.toarray() for matrix in structure.coefficients]
        powers[1] += structure.damping_matrix.toarray()
        shaken = ports.actuators.T.toarray() * ports.shakers
        read = sparse.vstack([ports.positions, ports.actuators]).toarray()
        forces = [-matrix @ shaken for matrix in powers]
        forces[0] += ports.actuators.T.toarray() * ~ports.shakers
        self._input_powers = len(forces) if shaken.any() else 1
        *lower, highest = (matrix[moving][:, moving] for matrix in powers)
        count, total = len(highest), len(highest) * len(lower)
        A = np.vstack([np.eye(total - count, total, count), -linalg.solve(highest, np.hstack(lower))])
        B = np.pad(linalg.solve(highest, np.hstack(forces[: self._input_powers])[moving]), ((total - count, 0), (0, 0)))
        self._transfer = Transfer(A, B, np.pad(read[:, moving], ((0, 0), (0, total - count))))
        self._flexibility = np.pad(ports.flexibility, ((0, len(ports.shakers)), (0, 0))) + read @ shaken
        self._rates, self._ports = np.append(ports.rates, np.ones(len(ports.shakers), int)), ports
        self.poles, self._responses = self._transfer.poles, responses  # 1/s

    def __call__(self, frequency_hz: Array) -> Complex:
        """Frequencies x sensors x inputs, through the channels' own dynamics."""
        s, ports, (actuators, sensors) = 2j * np.pi * frequency_hz, self._ports, self._responses
        parts, column = np.split(self._transfer(s), self._input_powers, axis=2), s[:, None, None]
        motion = sum(part * column**power for power, part in enumerate(parts)) + self._flexibility
        measured, mobility = np.split(motion * column ** self._rates[:, None], [len(sensors)], axis=1)
        # Each of the structure's inputs comes of its command, of its port's rate, and of a base. A load is itself.
        same = np.eye(len(ports.shakers))
        gains = np.tile(np.eye(3, dtype=complex)[DRIVE], (len(s), len(same), 1))
        for place, actuator in enumerate(actuators):
            gains[:, place] = actuator.state_space(s)
        driven = gains[..., [DRIVE]] * same + gains[..., [BASE]] * ports.carried
        inputs = np.linalg.solve(same - gains[..., [RATE]] * mobility, driven)
        readings = (measured + ports.feedthrough) @ inputs
        forces = inputs - ports.drag[:, None] * (mobility @ inputs)
        for place, sensor in enumerate(sensors):
            if sensor.force_of:
                readings[:, place] = sensor.force_of[1] * forces[:, sensor.force_of[0]]
            readings[:, place] *= sensor.state_space(s)[:, [DRIVE]]
        return readings


def _converged(model: Model, responses: Responses, extrapolated: bool) -> VariationalSystem:
    """The rig's modes, with the static share of those that are left out in every sensor."""
    if model.structure.stencil.reach > 1:  # it has no limit as its grid is refined
        return model.structure
    if not isinstance(model.description, FieldDescription):
        structure = model.real_model_set(responses, 1, model.most_real_modes(False), False).structure
        assert isinstance(structure, VariationalSystem)
        return structure
    continuum = continuum_of(model, model.description)
    form, ports = continuum.modal_form(FULL_MODES), continuum.ports(model.actuator_ports, model.sensor_ports)
    read, shapes = ports.positions, form.basis[:, : len(form.squares)]
    factors = _extrapolation(model, continuum, form.squares) if extrapolated else np.ones(len(form.squares))
    static = continuum.residual_flexibility(ports._replace(sensors=read), len(factors))
    if not any(field.bends for field in continuum.model.grid.fields):
        # Without bending a grid's statics are exact, so the flexibility that the factors take is given back.
        taken = (1 - 1 / factors) / np.where(form.squares > 0, form.squares, 1)
        static += (read @ shapes * taken) @ (ports.actuators @ shapes).T
    return form.system(ports.with_flexibility(static), model.description.step_s, factors)


def _extrapolation(model: Model, continuum: Continuum, squares: Array) -> Array:
    """Richardson's, from a grid half as fine, as a factor on each omega^2.

    With 0.1 % of damping, a frequency that is off by 1e-5 puts the response at its resonance 1 % off.
    """
    fine = continuum.model
    shape = tuple(max((nodes - 1) // 2 + 1, 4) for nodes in fine.grid.shape)
    ratio = float(np.mean((np.array(fine.grid.shape) - 1) / (np.array(shape) - 1)))
    shakers = [port for port in model.actuator_ports if port.kind == "displacement"]
    coarse = reduction.linearised(replace(fine, grid=replace(fine.grid, shape=shape)).build(shakers)).vibration
    rough = (2 * np.pi * coarse.without_gyroscopy().modes(len(squares)).frequencies_hz) ** 2
    rough = np.pad(rough, (0, len(squares) - len(rough)))
    with np.errstate(all="ignore"):
        correction = (1 - rough / squares) / (ratio**2 - 1)
    return 1 + np.where((squares > 0) & (np.abs(correction) < _MOST_CORRECTION), correction, 0)

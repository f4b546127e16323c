"""A rig's linear model and its closed loop, for python-control."""

from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dmctrl.control import design
from dmctrl.control.closed_loop import close
from dmctrl.control.registry import DESIGNED, design_feedback
from dmctrl.core.errors import InputError
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.systems.sampled import MAX_STATES


def state_space(rig: RigLike, *, closed_loop: bool = False, modes: int | None = None) -> Any:
    """A discrete `control.StateSpace` at the control period, linearised at rest and with the lags.

    Its inputs are the actuators (`force_NAME`) and its outputs the sensors (`sensor_NAME`). `modes` keeps only the
    lowest so many. With `closed_loop`, the rig's feedback, or else MPC, acts on it while no limit binds: the
    inputs then add to its forces unknown to it, and those forces (such as `mpc_NAME`) follow the sensors as outputs.

    It needs python-control: `pip install control`.
    """
    rig = load_rig(rig)
    try:
        import control
    except ImportError:
        raise InputError("this needs python-control. Install it: pip install control") from None
    if not rig.actuators:
        raise rig.source.error((), "it has no 'actuators' section, and a StateSpace needs an input. Add one.")
    if modes is not None and (modes < 1 or closed_loop):
        raise InputError("'modes' is a count from 1, and for the open loop only. Correct or remove it.")

    def labels(prefix: str, names: Any) -> list[str]:
        return [f"{prefix}_{name}".replace(".", "_") for name in names]  # python-control reserves the dot

    if not closed_loop and modes is None and rig.system.state_size > MAX_STATES:
        raise InputError(f"this model has {rig.system.state_size} states, and the limit is {MAX_STATES}. Pass modes=.")
    name = rig.file.control.type if rig.file.control.type in DESIGNED else "mpc"
    inputs, outputs = labels("force", rig.actuators), labels("sensor", rig.sensors)
    with threadpool_limits(1):
        if not closed_loop:
            A, B, C = design.grid_models(rig, modes).matrices()
        else:
            made = design_feedback(rig, name)
            A, _, B, forces = close(made.plant(), made.feedback)
            readings = made.full.matrices().C
            C = np.vstack([np.pad(readings, ((0, 0), (0, len(A) - readings.shape[1]))), forces])
            outputs += labels(name, rig.actuators)
    return control.StateSpace(A, B, C, np.zeros((len(C), B.shape[1])), rig.period, inputs=inputs, outputs=outputs)

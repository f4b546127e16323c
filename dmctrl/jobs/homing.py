"""Bringing a real rig back to rest at a plan's start, between trials."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dmctrl.control.laws.law import is_feedback
from dmctrl.core.errors import InputError, NoSolutionError, log_warnings
from dmctrl.core.types import Array, StrPath
from dmctrl.jobs.choosing import choose, named_controller
from dmctrl.jobs.recording import recorded
from dmctrl.jobs.wiring import Run
from dmctrl.models.options import Initial
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.device import Device
from dmctrl.runtime.job import Job

_STILL, _NOISES = 0.005, 2.5  # as an rms: of the plan's readings, and of a sensor's noise
_FIRST_CYCLES, _FIRST_S, _FEWEST_SAMPLES = 20, 5, 50
_PATIENCE_S, _PATIENCE_CYCLES = 120, 50
_NOTABLE = 0.02  # a change in a parameter that is worth a new design


class Homing:
    """It runs a controller for ever longer, until the readings are still. Nothing is opened until it is called."""

    def __init__(self, rig: Rig, controller: object, wanted: Array, port: StrPath | Device, log: Path) -> None:
        """`wanted` has the plan's readings. The `log` is kept only if such a run does not complete."""
        self._rig = home = _regulating(rig)
        self._port, self._log, self._start, plant = port, log, wanted[0], home.plant
        if plant.growth:
            raise InputError("the rig topples from the plan's start, so it cannot wait there. Start the plan at rest.")
        # A linkage may come to rest elsewhere, and a free body anywhere.
        self._must_return = plant.model.has_large_motion or not plant.is_anchored
        if self._must_return and (counted := [name for name, sensor in plant.sensors.items() if sensor.counts]):
            raise plant.source.error(
                ("sensors", counted[0]),
                "an encoder counts from where the rig stands as each run connects, so it cannot find the plan's start "
                "again between trials. Use an absolute sensor here, or learn on --port sim.",
            )
        self._may_wait = controller is None and plant.is_anchored
        if controller is None:
            name = home.controller_name(None, has_plan=False)
            controller = name if is_feedback(name) else "none" if plant.is_anchored else "mpc"
        self._controller, (self._name, user) = controller, named_controller(home, controller, has_plan=False)
        if user is None and not (is_feedback(self._name) or self._name == "none"):
            raise InputError(f"--settle {self._name} does not bring a rig to rest. Give feedback, or none.")
        noises = np.array([sensor.noise for sensor in plant.calibrated_sensors])
        self._tolerances = np.hypot(_STILL * np.sqrt(np.mean(wanted[:, plant.motion_sensors] ** 2)), _NOISES * noises)
        self._window_s = max(plant.vibration_period_s, _FEWEST_SAMPLES * plant.period)

    def __call__(self, parameters: Mapping[str, float], may_be_there: bool) -> None:
        """The feedback is designed for those values of the model's `parameters`, which the trials have shown.

        Raises NoSolutionError if the rig does not get there, and what `run` raises.
        """
        if may_be_there and (self._distances(self._job("none", self._window_s)) <= self._tolerances).all():
            return
        file, known = self._rig.file, self._rig.plant.model.description.parameters
        if any(abs(value - known[name]) > _NOTABLE * abs(value) for name, value in parameters.items()):
            model = file.model.model_copy(update={"parameters": {**file.model.parameters, **parameters}})
            self._rig = Rig(file.model_copy(update={"model": model}), self._rig.source)
        cycle_s, waited_s = self._rig.plant.vibration_period_s, 0.0
        first_s = max(min(_FIRST_CYCLES * cycle_s, _FIRST_S), 2 * self._window_s)
        while waited_s < max(_PATIENCE_S, _PATIENCE_CYCLES * cycle_s):
            distances = self._distances(self._settling(waited_s or first_s))
            if (distances <= self._tolerances).all():
                return
            waited_s += waited_s or first_s
        sensor = self._rig.plant.calibrated_sensors[worst := int((distances / self._tolerances).argmax())]
        raise NoSolutionError(
            f"after {waited_s:.3g} s under '{self._name}', sensor '{sensor.name}' is still {distances[worst]:.3g} "
            f"{sensor.unit} rms from rest at the plan's start, and a trial needs {self._tolerances[worst]:.3g}. Give "
            "its true 'noise' and 'offset', or --settle another controller."
        )

    def _job(self, controller: object, duration_s: float) -> Job:
        return choose(self._rig, controller, None, duration_s, lockstep=False)

    def _settling(self, duration_s: float) -> Job:
        """Feedback for a model with no damping is not safe on a real rig."""
        model = self._rig.plant.model
        try:
            if model.is_damped or model.has_large_motion or not self._may_wait:
                return self._job(self._controller, duration_s)
        except (InputError, NoSolutionError) as error:
            if not self._may_wait:
                raise
            log_warnings(f"between trials the rig is left to come to rest by itself, because {error}")
        self._controller = self._name = "none"
        return self._job("none", duration_s)

    def _distances(self, job: Job) -> Array:
        run = Run(self._rig, job, self._port, log=self._log, excites=False)
        samples = recorded(run)
        run.complete()
        self._log.unlink(missing_ok=True)
        t, readings, *_ = samples()
        last = readings[t >= t[-1] - self._window_s]
        distances = np.sqrt(np.mean((last - (self._start if self._must_return else last.mean(axis=0))) ** 2, axis=0))
        return distances * self._rig.plant.motion_sensors


def _regulating(rig: Rig) -> Rig:
    """The same rig with nothing to follow and no trigger to wait for, so that feedback holds it where it starts."""
    file, keys = rig.file, {"trigger", "pose", "reference"} & type(rig.file.control).model_fields.keys()
    control = file.control.model_copy(update=dict.fromkeys(keys) | {"period": rig.period})
    # A parameter that nothing names is refused, so the target moves to a section that a real port never reads.
    sim = file.sim.model_copy(update={"initial": Initial.model_construct(velocity=rig.plant.target)})
    return Rig(file.model_copy(update={"plan": None, "control": control, "sim": sim}), rig.source)

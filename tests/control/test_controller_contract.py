"""What every controller does, whether built in or a user's."""

import numpy as np
import pytest

import dmctrl
import extensions
from dmctrl.control.laws.law import is_feedback
from dmctrl.control.registry import CONTROLLERS
from dmctrl.jobs.choosing import choose
from dmctrl.jobs.running import run_in_process

pytestmark = pytest.mark.usefixtures("registered")
KEYS = {"shaping": {"control.set_point": 0}, "replay": {"plan": {"steps": 400, "cost": {"type": "energy"}}}}
KEYS["fxlms"] = {"loads.fan": {"point": "end", "tone": 5, "amplitude": 0.1}, "sensors.fan": {"load": "fan", "range": 1}}
NAMES = [*CONTROLLERS, "skyhook"]
# Feedforward from a load damps no pluck, and is linear only on average. Pulses are not linear at all.
FEEDBACK = [name for name in CONTROLLERS if is_feedback(name) and name not in ("fxlms", "pulse")] + ["skyhook"]


def chain(name, **keys):
    return dmctrl.load_rig(extensions.CHAIN, {"control.type": name, **KEYS.get(name, {}), **keys})


@pytest.mark.parametrize("name", NAMES)
def test_it_keeps_the_limit_and_its_log_is_reproduced(name):
    rig = chain(name, **{"sim.faults.drop": 0.02})
    plan = dmctrl.plan(rig) if name == "replay" else None
    log = dmctrl.run_lockstep(rig, duration=0.5, plan=plan)
    assert np.nanmax(np.abs(log.forces["push"])) <= 0.5
    assert np.nan_to_num(log.forces["push"]).any() == (name != "none")
    assert dmctrl.rerun(log, plan=plan)["reproduced"]


@pytest.mark.parametrize("name", FEEDBACK)
def test_feedback_damps_a_rig_that_is_a_little_off(name):
    rig = chain(name, **{"sim.parameters.k": 2060})
    controlled, free = (run_in_process(rig, controller, None, 2.0).energy_ratio for controller in (None, "none"))
    assert controlled < 0.05 * free
    assert dmctrl.check(rig)["margins"]["stiffness"][1] >= 1.03


@pytest.mark.parametrize("delay", [0, 3])
@pytest.mark.parametrize("name", FEEDBACK)
def test_its_linearisation_is_what_it_does_to_small_readings(name, delay):
    compensator = choose(chain(name, **{"control.delay": delay}), None, None, 1.0, lockstep=True).compensator
    for controller in (compensator, compensator.fresh()):
        linear, forces = controller.linearize(), [np.zeros(1)] * (delay + 1)
        state = np.zeros(len(linear.A))
        for index, reading in enumerate(1e-7 * np.sin(np.arange(40.0))[:, None]):
            pending = np.reshape(forces[index + 1 :], (delay, 1))
            forces.append(controller.update(dmctrl.Measurement(index, reading, forces[index], pending))[0])
            np.testing.assert_allclose(forces[-1], linear.C @ state + linear.D @ reading, rtol=1e-6, atol=1e-14)
            state = linear.A @ state + linear.B @ reading

"""The flexible link under its default feedback, on a link with 12 modes that shares no code with it."""

from functools import cache

import numpy as np
import pytest
import slewing

import dmctrl


@cache
def planned():
    rig = dmctrl.load_rig("flexible_link", {"link.watchdog": 60})  # the link keeps its own time, on a busy computer too
    return rig, dmctrl.plan(rig)


@pytest.mark.parametrize("EI", [0.29 * 0.9, 0.29 * 1.1])
def test_its_tip_rings_a_twentieth_as_much_as_under_a_pid(EI):
    (rig, plan), link = planned(), slewing.Link(EI)
    assert dmctrl.run(rig, port=link, controller="mpc", plan=plan, duration=1.8).stop_reason == "completed"
    pid = slewing.settling_as(link, EI=EI)
    assert link.settling_s < 0.6
    assert link.angles[-1] == pytest.approx(np.pi / 4, abs=2e-3)
    assert (20 * np.array(link.ringing(0.6)) < pid.ringing(0.6)).all()


def test_with_no_plan_it_gets_there_too_and_excites_no_mode_of_an_undamped_link():
    link = slewing.Link(0.29 * 0.8, damping=0)
    assert dmctrl.run(planned()[0], port=link, duration=4).stop_reason == "completed"
    assert link.settling_s < 0.7
    assert link.ringing(3)[1] < 0.5 * link.ringing(0.8)[1] < 2e-4


def test_a_gain_that_suits_only_the_last_pose_is_refused_for_the_plan():
    rig, plan = planned()
    law = dmctrl.Lqr(rig.plant)
    law.gain = -law.gain
    with pytest.raises(dmctrl.InputError, match="only near one pose"):
        dmctrl.run(rig, controller=dmctrl.Compensator(dmctrl.Kalman(rig.plant), law), plan=plan, lockstep=True)


def test_a_limit_on_a_point_needs_the_nonlinear_prediction():
    def is_nonlinear(**limit):
        return dmctrl.Mpc(dmctrl.load_rig("flexible_link", {"limits.stop": {"max": 1, **limit}}).plant).is_nonlinear

    assert (is_nonlinear(joint="shoulder"), is_nonlinear(point="tip", direction=[0, 1])) == (False, True)

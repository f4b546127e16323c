"""Runs with encoders: whole turns, their zero, the guards, and devices that have none."""

import math
import random
import runpy
import time
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from dmctrl.jobs.choosing import choose, job_for
from dmctrl.jobs.running import run_in_process
from dmctrl.jobs.wiring import Run
from dmctrl.rigfile.link import link_settings
from dmctrl_bridge.protocol import Reading, State, ahead
from dmctrl_bridge.samples import SampleDecoder
from helpers import column, line_rig, linkage_rig, pendulum, slider
from toolchains import needs_avr

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
ENCODER = {"kind": "encoder", "counts": 2048}


def rotor(speed=0.0, start=0.0, **keys):
    """It turns freely, at `speed` turns a second."""
    sections = {
        "initial": {"position": {"shaft": start}, "velocity": {"shaft": 2 * math.pi * speed}},
        "actuators": {"motor": {"coordinate": "shaft", "limit": 1, "full_scale": 1}},
        "sensors": {"disc": {"coordinate": "shaft", **ENCODER}},
    }
    rig = linkage_rig({"coordinates": ["shaft"], "lagrangian": "shaft_t**2/2"}, 0.02, **sections)
    return dmctrl.load_rig(rig, keys)


def coasting(rig, ticks, port="sim"):
    """Its log."""
    Run(rig, job_for(rig, rig.controller("none"), "none", ticks), port, True, "run.mcap", in_process=True).complete()
    return dmctrl.load_log("run.mcap")


@needs_avr
def test_the_emulated_uno_counts_right_through_1000_turns():
    """400,000 edges at its pins, over a line that loses one frame in twenty."""
    log = coasting(rotor(125.01, **{"sensors.disc.counts": 400, "sim.faults.drop": 0.05}), 410, "sim:avr")
    counts, turns = log.sensors["disc"] * 400 / (2 * math.pi), 125.01 * (log.t + 0.01)
    heard = np.isfinite(counts)
    assert (turns[heard][-1] > 1000, log.result["missed"] > 5) == (True, True)
    assert np.abs(counts - 400 * turns)[heard].max() <= 0.5 + 1e-6


@pytest.mark.parametrize("port", ["sim", pytest.param("sim:avr", marks=needs_avr)])
def test_the_rig_is_carried_from_the_encoders_zero_to_its_start(port):
    keys = {"sensors.disc.gain": -1, "sensors.disc.offset": 0.3, "sensors.eye": {"coordinate": "shaft", "range": 30}}
    log = coasting(rig := rotor(-1, 20, **keys), 20, port)
    assert [sensor.channel for sensor in rig.sensors.values()] == [0, 0]
    np.testing.assert_allclose(log.sensors["disc"], 20 - 2 * math.pi * (log.t + 0.01), atol=math.pi / 2048)
    np.testing.assert_allclose(log.sensors["eye"], log.sensors["disc"], atol=0.04)


def test_the_host_unwraps_32_bits_whatever_is_lost_or_late():
    generator, decoder, count = random.Random(0), SampleDecoder(link_settings(rotor(), False)), 0
    for index in range(2000):
        count += generator.choice([0, 1, -1, 32768, -65536, generator.randint(-(2**29), 2**30)])
        codes = ahead(count, 0, 16), 0, ahead(count >> 16, 0, 16)
        (sample,) = decoder.samples([Reading(index, State.ARMED, 0, 0, 0, 0, 0, codes)])
        assert (round(sample.sensors[0] * 2048 / (2 * math.pi)), sample.at_range) == (count, (False,))
    assert count > 2**34


def test_its_place_makes_it_an_angle_or_a_position_and_its_steps_are_noise():
    modal = {"type": "modal", "step": 1e-3, "modes": [{"frequency": 5, "damping": 0.01, "shape": {"p": 1}}]}
    hub = {"scheme": "midpoint", "boundary": {"left": "pinned"}}
    for rig, unit, step in (
        (pendulum(sensors={"e": {"joint": "hinge", **ENCODER}}), "rad", 2 * math.pi / 2048),
        (line_rig("u_t**2 - u_xx**2", {}, model=hub, sensors={"e": {"at": 0, **ENCODER}}), "rad", 2 * math.pi / 2048),
        (slider(sensors={"e": {"joint": "slide", **ENCODER}}), "m", 1 / 2048),
        (dmctrl.load_rig({"format": 1, "model": modal, "sensors": {"e": {"point": "p", **ENCODER}}}), "m", 1 / 2048),
        (line_rig(sensors={"e": {"at": 0.5, "counts": 1e6}}), "m", 1e-6),
    ):
        (sensor,) = dmctrl.load_rig(rig.resolved()).plant.calibrated_sensors
        assert (sensor.unit, sensor.noise) == (unit, pytest.approx(step / math.sqrt(12)))


def upright(**keys):
    sections = {
        "actuators": {"motor": {"joint": "hinge", "limit": 3, "drive": "pwm_direction", "bits": 9}},
        "sensors": {"disc": {"joint": "hinge", **ENCODER}},
        "control": {"pose": {"hinge": "pi"}, "horizon": 10, "delay": 1, "prediction": "linear"},
        "initial": {"position": {"hinge": "3*pi + 0.2"}},
    }
    return dmctrl.load_rig(pendulum(0.02, **sections), keys)


def test_feedback_holds_upright_a_turn_on_and_the_log_runs_again():
    rig = upright()
    Run(rig, choose(rig, "mpc", None, 3.0, lockstep=True), "sim", True, "run.mcap", in_process=True).complete()
    log = dmctrl.load_log("run.mcap")
    assert column(log, "hinge")[-1] == pytest.approx(3 * math.pi, abs=0.01)
    assert dmctrl.rerun(log)["reproduced"]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"sim.faults.stuck_sensor": {"name": "disc", "t": 0.1}}, "sensor_frozen"),
        ({"sim.sensors.disc.gain": -1, "initial.position.hinge": 3.2}, "lost"),
    ],
)
def test_an_encoder_that_stops_counting_or_is_reversed_ends_the_run(keys, reason):
    with pytest.raises(dmctrl.FaultError) as fault:
        run_in_process(upright(**keys), "mpc", None, 20.0)
    assert fault.value.result.stop_reason == reason


def test_holding_a_weight_with_most_of_the_limit_is_no_dead_encoder():
    keys = {"control.pose.hinge": 1.2, "initial.position.hinge": 1.2, "sensors.disc.counts": 200}
    assert run_in_process(upright(**keys, **{"actuators.motor.limit": 6}), "mpc", None, 3.0).ticks == 150


def test_a_trip_level_bounds_its_travel():
    with pytest.raises(dmctrl.FaultError, match=r"read 100\.\d rad, past its trip level"):
        coasting(rotor(5, **{"sensors.disc.trip": 100}), 200)


def test_one_at_rest_is_not_frozen_but_one_that_stops_in_a_vibration_is():
    modes = [{"frequency": 5, "damping": 0.01, "shape": {"p": 1}}]
    rig = {
        "format": 1,
        "model": {"type": "modal", "step": 5e-3, "modes": modes},
        "initial": {"displacement": {"p": 0.01}},
        "actuators": {"coil": {"point": "p", "limit": 2}},
        "sensors": {"scale": {"point": "p", "kind": "encoder", "counts": 2e5}},
    }
    assert run_in_process(dmctrl.load_rig(rig), "lqg", None, 10.0).energy_ratio < 1e-5
    stuck = dmctrl.load_rig(rig, {"sim.faults.stuck_sensor": {"name": "scale", "t": 0.5}})
    with pytest.raises(dmctrl.FaultError, match="sensor 'scale' keeps reading"):
        run_in_process(stuck, "lqg", None, 10.0)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sensors.disc.counts": None}, r"sensors\.disc: add its 'counts'"),
        ({"sensors.disc.bits": 10}, r"sensors\.disc\.bits: an encoder's resolution"),
        ({"sensors.disc.kind": "velocity"}, r"sensors\.disc\.counts: only an encoder"),
        ({"sensors.twin": {"coordinate": "shaft", "channel": 0, **ENCODER}}, "'disc' has channel 0 too"),
        ({"sensors.eye": {"coordinate": "shaft"}, "sim.sensors.eye.counts": 4}, "own sensor is no encoder"),
        ({"control.trigger": {"sensor": "disc", "above": 101}}, "a trigger reaches 32767 counts"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        rotor(**keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sensors.left": {"at": 0.04, "counts": 1e6}}, "has no encoder inputs, and the rig needs 1"),
        ({"actuators.right.drive": "pwm_direction"}, "has no outputs for an H-bridge"),
    ],
)
def test_a_device_of_the_first_protocol_alone_is_refused_what_it_lacks(keys, message):
    rigs, device = (runpy.run_path(BENCHMARKS / name) for name in ("continuous_rigs.py", "outside_device.py"))
    with device["serial_port"](string := rigs["Rig"](rigs["string"]())) as port:
        with pytest.raises(dmctrl.InputError, match=message):
            dmctrl.run(dmctrl.load_rig("lab_string", keys), port=port, controller="none", duration=0.1)
        assert not string.forces


@needs_avr
def test_an_encoder_that_the_uno_lacks_is_refused():
    with pytest.raises(dmctrl.InputError, match="has 2 encoder inputs, and the rig uses number 2"):
        coasting(rotor(**{"sensors.disc.channel": 2}), 5, "sim:avr")


class Card(dmctrl.Device):
    def open(self, period, outputs, inputs):
        self.samples = 0

    def read(self):
        self.samples += 1
        time.sleep(1e-3)
        return []

    def write(self, outputs):
        pass


class Counter(Card):
    speed = 0

    def counts(self):
        return [(2**32 - 40 + self.speed * self.samples) % 2**32]


def test_a_users_device_may_have_counters_and_a_doubtful_zero_gets_a_warning():
    def run(rig, device):
        Path("run.mcap").unlink(missing_ok=True)
        return dmctrl.run(rig, port=device, controller="none", duration=0.2, log="run.mcap")

    with pytest.raises(dmctrl.InputError, match=r"needs 1 encoder inputs.*a method counts\(\)"):
        run(rotor(), Card())
    assert run(rotor(), Counter()).warnings == []
    assert "give the sensor offset: -2." in run(rotor(start=2), Counter()).warnings[0]
    assert run(rotor(start=2, **{"sensors.disc.offset": -2}), Counter()).warnings == []
    assert dmctrl.load_log("run.mcap").sensors["disc"][0] == 2
    (moving := Counter()).speed = 3
    assert "encoder 'disc' has moved" in run(rotor(), moving).warnings[0]
    np.testing.assert_allclose(np.diff(dmctrl.load_log("run.mcap").sensors["disc"]), 3 * 2 * math.pi / 2048)


def test_trials_on_a_real_linkage_cannot_find_their_start_by_an_encoder():
    rig = rotor(plan={"steps": 30, "target": {"shaft": 0.05}, "cost": {"type": "energy"}})
    with pytest.raises(dmctrl.InputError, match=r"sensors\.disc: an encoder counts from where the rig stands"):
        dmctrl.learn(rig, dmctrl.plan(rig), "learned.npz", port=Counter())


@needs_avr
def test_furutas_pendulum_swings_up_and_balances_on_the_emulated_uno():
    """Through an H-bridge and both encoders, at 250 Hz. The plan starts from a draft with a third of its steps."""
    keys = {"model.step": 4e-3, "control.period": 4e-3, "control.horizon": 15, "plan.steps": 226}
    rig = dmctrl.load_rig("furuta", keys | {"actuators.motor.drive": "pwm_direction", "actuators.motor.bits": 9})
    plan = dmctrl.plan(rig)
    assert plan.meta["iterations"] < 40
    Run(rig, choose(rig, "mpc", plan, 1.4, lockstep=True), "sim:avr", True, "run.mcap", in_process=True).complete()
    log = dmctrl.load_log("run.mcap")
    assert np.abs(column(log, "alpha")[-100:] - math.pi).max() < 0.02
    assert np.abs(log.sensors["alpha"] - column(log, "alpha"))[-50:].max() < 0.6 * 2 * math.pi / 2048

"""Default feedback on continuous rigs that drift or are shaken, behind a serial port."""

import continuous_rigs as rigs
import numpy as np
import pytest
import real_rigs
from real_rigs import run, run_floor, run_tension, run_tone

import dmctrl


@pytest.mark.parametrize("name", real_rigs.TENSIONS)
def test_the_string_comes_to_rest_while_its_tension_is_off_or_drifts(name):
    outcome = run_tension(name)
    assert outcome.result.stop_reason == "completed"
    assert outcome.energy(0, 4) < 1.2
    assert outcome.energy(1.5) < 2e-3
    assert outcome.energy(3.9, 4) < 1e-4
    assert outcome.result.estimates["N"] == pytest.approx(10 * real_rigs.TENSIONS[name](4), rel=0.02)


def test_the_estimate_is_there_before_the_first_force_and_a_rerun_gives_the_same():
    run("cantilever", rigs.Rig(rigs.cantilever(0.8)), 0.3, log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    first_force = np.flatnonzero(log.forces["patch"])[0]
    assert log.estimates["EI"][0] == 1.16667
    np.testing.assert_allclose(log.estimates["EI"][first_force + 10 :], 0.8 * 1.16667, rtol=0.01)
    assert dmctrl.rerun(log)["reproduced"]


def test_a_stated_tone_at_a_resonance_all_but_vanishes():
    outcome = run_tone(20.41, is_stated=True)[0]
    assert np.divide(*outcome.mean_energy()) < 2e-3
    assert outcome.result.estimates["N"] == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize(("hertz", "off"), [(30, 1.0), (55, 0.98)])
def test_a_stated_tone_off_resonance_leaves_little_more_than_the_least_possible(hertz, off):
    outcome, least = run_tone(hertz, is_stated=True, off=off)
    assert outcome.mean_energy()[0] < 1.5 * least
    assert outcome.result.estimates["N"] == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("hertz", real_rigs.TONES)
def test_an_unstated_tone_is_not_made_worse_nor_taken_for_another_tension(hertz):
    outcome = run_tone(hertz, is_stated=False, amplitude=0.01 if hertz > 21 else 3e-3)[0]
    assert outcome.result.stop_reason == "completed"
    assert np.divide(*outcome.mean_energy()) < (1.5 if hertz > 21 else 0.01)
    assert outcome.result.estimates["N"] == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("stiffness", [1, 0.85, 1.15])
def test_on_a_shaking_base_the_cantilevers_tip_is_12_db_quieter(stiffness):
    outcome, decibels = run_floor(stiffness, 4)
    assert (outcome.result.stop_reason, decibels > 12) == ("completed", True)


def test_the_string_follows_a_sine_with_its_tension_a_quarter_low():
    keys = {"control.reference.right": "2e-5 + 7e-5*sin(2*pi*3*t)"}
    outcome = run("string", rigs.Rig(rigs.string(0.75, pluck=0)), 2, keys)
    t = np.arange(1000, 2000) * 1e-3
    errors = np.array(outcome.rig.readings)[999:1999, 1] - 2e-5 - 7e-5 * np.sin(6 * np.pi * t)
    assert np.sqrt(np.mean(errors**2)) < 5e-6  # the sensor's own noise

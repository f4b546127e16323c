"""Pulse control: its balance, its detector, struck structures, and the aircraft's touchdown."""

import numpy as np
import pytest
from scipy import linalg

import dmctrl
from aircraft import Aircraft
from dmctrl.cli.check import _pulses
from dmctrl.control.laws.pulse.balance import PulseTable, Variant
from dmctrl.control.laws.pulse.detector import DetectorSettings, ImpactDetector
from dmctrl.jobs.running import run_in_process
from dmctrl.systems.limits import ForceLimits
from dmctrl.systems.linear import LinearSystem

PANEL = {
    "format": 1,
    "model": {
        "type": "modal",
        "step": 2e-3,
        "modes": [
            {"frequency": 9, "damping": 0.005, "shape": {"coil": 1.9, "probe": 2.4}},
            {"frequency": 31, "damping": 0.005, "shape": {"coil": -2.2, "probe": 1.3}},
        ],
    },
    "actuators": {"coil": {"point": "coil", "limit": 1, "slew": 100, "bandwidth": 100}},
    "sensors": {"probe": {"point": "probe", "range": 5e-3, "noise": 2e-6}},
    "control": {"type": "pulse"},
}


def strikes(*times):
    return {"sim.disturbances": [{"t": t, "velocity": {"probe": 0.1}} for t in times]}


def table_of(mass, stiffness, ports, limits, cycles, period=1e-4):
    """For an undamped structure, with no ridge."""
    size, width = ports.shape
    rates = np.zeros((2 * size + width,) * 2)
    rates[:size, size : 2 * size] = np.eye(size)
    rates[size : 2 * size] = np.linalg.solve(mass, np.hstack([-stiffness, 0 * mass, ports]))
    model = LinearSystem(*np.hsplit(linalg.expm(rates * period)[: 2 * size], [2 * size]), np.eye(2 * size))
    limits = ForceLimits(*(np.full(width, limit) for limit in limits))
    return model, PulseTable([Variant(model, linalg.block_diag(stiffness, mass))], limits, cycles, 0.0)


def test_a_brief_pulse_is_the_impulse_that_stops_its_ports():
    mass, stiffness = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 3]]), np.diag([40.0, 90, 10])
    ports, velocity = np.array([[1.0, 0], [-1, 0.5], [0, 1]]), np.array([0.3, -0.2, 0.5])
    shot = table_of(mass, stiffness, ports, (np.inf, np.inf), (1, 2))[1].best(np.append(np.zeros(3), velocity))
    impulse = -np.linalg.solve(ports.T @ np.linalg.solve(mass, ports), ports.T @ velocity)
    np.testing.assert_allclose(1e-4 * shot.forces.sum(axis=0), impulse, rtol=1e-4)


@pytest.mark.parametrize("change", [np.inf, 0.2, 0.01])
def test_every_pulse_keeps_the_limits_ends_at_zero_and_takes_energy_out(change):
    ports, stiffness = np.array([[1.0, 1], [0.5, -1]]), np.diag([40.0, 900])
    model, table = table_of(np.eye(2), stiffness, ports, (1.0, change), (21, 99), period=0.01)
    energy, fired = linalg.block_diag(stiffness, np.eye(2)), 0
    for start in np.random.default_rng(0).normal(size=(20, 4)) * [0.1, 0.02, 0.6, 0.6]:
        if shot := table.best(start):
            state, fired, half = start, fired + 1, len(shot.forces) // 2
            for force in shot.forces:
                state = model.A @ state + model.B @ force
            assert state @ energy @ state < start @ energy @ start
            answers = [shot.forces, np.vstack([shot.forces[:half], table.cut_short(shot, half)])]
            if half > 2:  # with the motion reversed, as by another impact
                answers.append(np.vstack([shot.forces[:2], table.revised(shot, 2, -start).forces[2:]]))
                assert not table.still_helps(shot, 0, -start)
            for forces in answers:
                assert np.abs(forces).max() <= 1 + 1e-12
                assert np.abs(np.diff(forces, axis=0, prepend=0)).max() <= change + 1e-12
                assert not forces[-1].any()
    assert fired > 10


@pytest.mark.parametrize("seed", range(4))
def test_the_detector_sees_an_impact_but_not_free_fall_noise_a_glitch_or_lost_samples(seed):
    random, t = np.random.default_rng(seed), 1e-3 * np.arange(1200)
    falling = 3 - 2 * t - 9.81 / 2 * t**2
    readings = falling + 0.01 * np.sin(120 * (t - 0.6)) * (t > 0.6) * (t < 0.8) + 1e-4 * random.normal(size=len(t))
    readings[300] += 0.1
    detector, seen = ImpactDetector(DetectorSettings(np.zeros(1), np.array([1e-4]), 50, 0)), []
    for reading in readings[:, None]:
        detector.add(None if random.random() < 0.2 else reading)
        seen.append(detector.is_vibrating)
    first, last = t[seen][[0, -1]]
    assert (0.6 < first < 0.61, 0.8 < last < 1.1) == (True, True)


def test_each_strike_is_calmed_and_there_is_no_force_before_or_after():
    accelerometer = {"point": "probe", "kind": "acceleration", "range": 40, "noise": 0.02, "bandwidth": 200}
    keys = {"sensors.probe": accelerometer, "control.delay": 6, "sim.faults.drop": 0.05}
    log = dmctrl.run_lockstep(dmctrl.load_rig(PANEL, strikes(0.3, 0.5, 1.5) | keys), duration=2.5)
    force = np.nan_to_num(log.forces["coil"])
    for start, end in ((0, 0.3), (1.35, 1.5), (2.35, 2.5)):
        assert not force[(start <= log.t) & (log.t <= end)].any()
    for start, end in ((0.5, 1.49), (1.5, 2.5)):
        energy = log.energy[(start + 0.003 < log.t) & (log.t < end)]
        # With no control, over half of the first mode's energy would be left.
        assert (energy.max() < 1.05 * energy[0], energy[-1] < 2e-3 * energy[0]) == (True, True)


def test_a_struck_beam_that_is_off_its_model_gains_no_energy():
    keys = {"initial": {"velocity": "0.1*(x/0.3)**4"}, "sim.parameters.EI": 0.146 * 0.9}
    rig = dmctrl.load_rig("euler_bernoulli", keys | {"sim.actuators.patch.gain": 1.15})
    result = run_in_process(rig, "pulse", None, 1.0)
    assert (result.peak_energy_ratio < 1.02, result.energy_ratio < 1e-3) == (True, True)


def test_a_reversed_actuator_is_stopped():
    rig = dmctrl.load_rig(PANEL, strikes(0.1) | {"sim.actuators.coil.gain": -1, "sensors.probe.range": 0.05})
    with pytest.raises(dmctrl.FaultError, match="actuator 'coil'"):
        run_in_process(rig, None, None, 10.0)


@pytest.mark.parametrize(
    ("rig", "keys", "cause"),
    [
        ("cart_pendulum", {"control": None}, "topples"),
        (PANEL, {"control.period": 0.04}, "six samples a cycle"),
        ("quarter_car", {"control": {"period": 0.01, "pose": {"heave": 0.01}}}, "takes a steady one"),
        (PANEL, {"sensors": None}, "no 'sensors'"),
        (PANEL, {"control.reference": {"probe": 1e-3}}, "ignores this key"),
    ],
)
def test_it_refuses_what_it_cannot_serve(rig, keys, cause):
    with pytest.raises(dmctrl.InputError, match=cause):
        run_in_process(dmctrl.load_rig(rig, keys | {"control.type": "pulse"}), None, None, 0.1)


def test_a_loop_too_slow_to_help_is_refused():
    with pytest.raises((dmctrl.InputError, dmctrl.NoSolutionError), match="on the model"):
        run_in_process(dmctrl.load_rig(PANEL, {"control.delay": 50, "control.uncertainty": 0.25}), None, None, 0.1)


def test_check_describes_the_pulses():
    checked = dmctrl.check("touchdown")
    pulses, wing_cycle = checked["pulses"], 1 / checked["frequencies_hz"][2]
    assert (checked["warnings"], pulses["modes"][:4]) == ([], [1, 2, 3, 4])
    assert pulses["widths"][1] == pytest.approx(wing_cycle / 2, abs=4e-3)
    assert 0.7 < pulses["largest_impulses"]["left"] / (4e4 * pulses["widths"][1]) < 1
    assert pulses["energy_ratio"] <= pulses["worst_energy_ratio"] < 0.7
    assert "then work on mode 1, 2, 3, 4" in " ".join(_pulses(pulses))


def ratios(controlled, free):
    """At the peak, on average, and over the last quarter."""
    late = slice(-len(free) // 4, None)
    return controlled.max() / free.max(), controlled.mean() / free.mean(), controlled[late].sum() / free[late].sum()


def test_the_touchdown_leaves_under_half_the_wings_strain_energy():
    rig = dmctrl.load_rig("touchdown")
    stiffness = rig.plant.model.mechanism.modal_stiffness
    sag = rig.plant.structure.rest[: len(stiffness)]
    pulsed, free = (dmctrl.run_lockstep(rig, controller, duration=1.0) for controller in (None, "none"))
    assert max(ratios(*((log.U - sag) ** 2 @ stiffness for log in (pulsed, free)))) < 0.4
    landing = (np.sqrt(2**2 + 2 * 9.81 * 0.2) - 2) / 9.81
    assert landing < pulsed.t[np.flatnonzero(pulsed.forces["left"])[0]] < landing + 0.06


@pytest.mark.parametrize(
    "real",
    [
        {"stiffness": 0.9},
        {"stiffness": 1.1, "gains": (1.15, 0.85), "height": 0.5, "sink": 1.0},
        {"bank": 0.03, "runway": lambda t: 0.08 * (0.9 < t < 1.0)},  # on one wheel, and then over a plank
    ],
)
def test_so_does_an_aircraft_that_is_not_the_model(real):
    aircraft, rig = Aircraft(**real), dmctrl.load_rig("touchdown", {"link.watchdog": 60})
    assert dmctrl.run(rig, port=aircraft, duration=3.4, log="landing.mcap").stop_reason == "completed"
    pulsed, forces = np.array(aircraft.strain_energies), np.array(aircraft.forces)
    assert max(ratios(pulsed[:500], Aircraft(**real).uncontrolled(rig.period, 500))) < 0.5
    assert not forces[: np.any(aircraft.tyre_forces, axis=1).argmax() + 1].any()
    assert not forces[-50:].any()
    assert max(aircraft.work) < 0.02 * -aircraft.work[-1]

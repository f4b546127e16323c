"""Blades on a spinning hub. Frequencies and rates are in units of sqrt(EI / (rhoA L^4)), or a plate's like it."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.polynomial import Legendre, Polynomial
from scipy import integrate, linalg

import dmctrl
from dmctrl.cli.check import check
from helpers import orders, plate_rig

TIP = {"at": 1, "range": 0.1, "noise": 1e-6}
THIN = {"E": 12 * (1 - 0.3**2) / 1e-9, "rho": 1e3, "thickness": 1e-3}  # D = 1, and 1 kg/m^2
FREE_PLATE = ["clamped", "free", "free", "free"]


def blade(rate=10, hub=1, motion="flap", nodes=101, model=None, **sections):
    model = {
        "type": "euler_bernoulli",
        "parameters": {"rhoA": 1, "EI": 1},
        "grid": {"length": 1, "nodes": nodes},
        "step": 1e-3,
        "scheme": "midpoint",
        "boundary": {"left": "clamped", "right": "free"},
        "rotation": {"rate": rate, "hub": hub, "motion": motion},
        **(model or {}),
    }
    return dmctrl.load_rig({"format": 1, "model": model, **sections})


def own(density, parameters=None, **keys):
    return {"type": None, "lagrangian": density, "parameters": parameters or {}, **keys}


def omegas(rig, count=3):
    return 2 * np.pi * rig.plant.modes().frequencies_hz[:count]


@cache
def ritz(hub, is_lag, mass=(1.0,), point=(0.0, 1.0), rotary=0.0):
    """A cantilever in eight polynomials: M, K at standstill, K per rate^2, the Euler load per rate', and the tip.

    `mass` has a polynomial's coefficients, `point` a mass and its place, and `rotary` is rhoI.
    """
    x = Polynomial([0, 1])
    shapes = [Legendre.basis(n, [0, 1]).convert(kind=Polynomial).integ(2) for n in range(8)]
    mass, (lump, place), one = Polynomial(mass), point, x**0

    def form(weight, order, end=1.0):
        nodes, weights = np.polynomial.legendre.leggauss(12)
        values = np.array([shape.deriv(order)(end * (nodes + 1) / 2) for shape in shapes])
        return values * weight(end * (nodes + 1) / 2) * weights * end / 2 @ values.T

    there = np.array([shape(place) for shape in shapes])
    translation, turning = form(mass, 0) + lump * np.outer(there, there), rotary * form(one, 1)
    tension = form(-(mass * (hub + x)).integ(lbnd=1), 1) + lump * (hub + place) * form(one, 1, place)
    load = [(mass * (hub + x) * shape).integ()(1) + rotary * shape(1) for shape in shapes]
    return (
        translation + turning,
        form(one, 2),
        tension - (translation if is_lag else turning),
        -(load + lump * (hub + place) * there),
        np.array([shape(1) for shape in shapes]),
    )


def ritz_omegas(rate, *arguments, **keywords):
    M, K, per_square, *_ = ritz(*arguments, **keywords)
    return np.sqrt(linalg.eigvalsh(K + rate**2 * per_square, M)[:3])


@pytest.mark.parametrize(
    ("motion", "rate", "hub", "expected"),
    [
        ("flap", 3, 0, [4.7973, 23.3203, 62.9850]),
        ("flap", 12, 0, [13.1702, 37.6031, 79.6145]),
        ("flap", 10, 1, [16.6064, 44.3682, 89.1563]),
        ("lag", 6, 0, [4.2632, 26.1290, 66.4134]),
        ("lag", -10, 1, [13.2579, 43.2266, 88.5937]),
    ],
)
def test_a_beam_has_the_converged_frequencies(motion, rate, hub, expected):
    np.testing.assert_allclose(omegas(blade(rate, hub, motion)), expected, rtol=1.5e-3)


def test_the_frequencies_converge_at_second_order():
    errors = [abs(omegas(blade(nodes=nodes))[1] - 44.3682) for nodes in (21, 41, 81)]
    np.testing.assert_allclose(orders(errors), 2, atol=0.05)


@pytest.mark.parametrize(("hub", "expected"), [(0, [5.033, 9.005, 26.59]), (1, [13.252, 15.275, 29.62])])
def test_a_thin_plate_has_the_converged_frequencies(hub, expected):
    rig = plate_rig(FREE_PLATE, (21, 21), (1, 1), THIN, {"rotation": {"rate": 10, "hub": hub, "motion": "lag"}})
    np.testing.assert_allclose(omegas(rig), expected, rtol=0.01)


def kirchhoff_omegas(rate, hub, is_lag, width=1.0, point=(0.0, (1.0, 0.5)), count=9):
    """A thin cantilever plate in polynomials, under the stresses that solve its plane elasticity."""
    nodes, weights = np.polynomial.legendre.leggauss(2 * count)
    lump, place = point
    x, y = np.append((nodes + 1) / 2, place[0]), np.append(width * (nodes + 1) / 2, place[1])
    areas = np.outer(*[np.append(weights, 0)] * 2).ravel() * width / 4
    masses = np.append(areas[:-1], lump)

    def shapes(held, by_x, by_y):
        along = [Legendre.basis(n, [0, 1]).integ(held, lbnd=0).deriv(by_x)(x) for n in range(count)]
        return np.kron(along, [Legendre.basis(n, [0, width]).deriv(by_y)(y) for n in range(count)])

    hooke = np.array([[1, 0.3, 0], [0.3, 1, 0], [0, 0, 0.35]])

    def stiffness(strains):
        return sum(hooke[i, j] * strains[i] * areas @ strains[j].T for i, j in np.ndindex(3, 3))

    value, d_x, d_y = shapes(1, 0, 0), shapes(1, 1, 0), shapes(1, 0, 1)
    strains = np.array([np.vstack(pair) for pair in ((d_x, 0 * d_x), (0 * d_y, d_y), (d_y, d_x))])
    radii = np.repeat(hub + x, len(y)), np.tile(y - width / 2, len(x)) * (not is_lag)
    stretch = linalg.solve(stiffness(strains), np.concatenate([value @ (masses * radius) for radius in radii]))
    N_x, N_y, N_xy = hooke @ (stretch @ strains) * areas
    w, w_x, w_y = shapes(2, 0, 0), shapes(2, 1, 0), shapes(2, 0, 1)
    M, K = w * masses @ w.T, stiffness([shapes(2, 2, 0), shapes(2, 0, 2), 2 * shapes(2, 1, 1)])
    tension = (w_x * N_x + w_y * N_xy) @ w_x.T + (w_x * N_xy + w_y * N_y) @ w_y.T
    return np.sqrt(linalg.eigvalsh(K + rate**2 * (tension - is_lag * M), M)[:3])


@pytest.mark.parametrize(("motion", "lump"), [("flap", 0), ("flap", 0.1), ("lag", 0.1)])
def test_a_plate_is_near_one_under_the_stresses_of_plane_elasticity(motion, lump):
    model = {"rotation": {"rate": 5, "hub": 0.5, "motion": motion}, "masses": {"m": {"at": [0.8, 0.4], "mass": lump}}}
    expected = kirchhoff_omegas(5, 0.5, motion == "lag", 0.5, (lump, (0.8, 0.4)))
    np.testing.assert_allclose(omegas(plate_rig(FREE_PLATE, (31, 11), (1, 0.5), THIN, model)), expected, rtol=0.01)


@pytest.mark.parametrize("motion", ["flap", "lag"])
def test_a_tapered_beam_with_rotary_inertia_and_a_mass_between_nodes(motion):
    model = own(
        "(2 - taper*x)**2/2*u_t**2 + 0.002/2*u_tx**2 - u_xx**2/2",
        {"taper": 1.2, "R": 0.4},
        masses={"lump": {"at": 0.733, "mass": "R*x"}},
    )
    expected = ritz_omegas(6, 0.4, motion == "lag", (4, -4.8, 1.44), (0.4 * 0.733, 0.733), 0.002)
    np.testing.assert_allclose(omegas(blade(6, "R", motion, model=model)), expected, rtol=2e-3)


def test_a_timoshenko_beam_that_is_stiff_in_shear_is_rayleighs():
    model = {"type": "timoshenko", "parameters": {"rhoA": 1, "rhoI": 0.02, "EI": 1, "kGA": 1e6}}
    np.testing.assert_allclose(omegas(blade(model=model)), ritz_omegas(10, 1, False, rotary=0.02), rtol=1e-3)


def test_a_slack_string_has_legendres_modes():
    string = {"type": "string", "parameters": {"rho": 2, "N": 1e-9}}
    np.testing.assert_allclose(omegas(blade(5, 0, model=string)), 5 * np.sqrt([1, 6, 15]), rtol=1.5e-3)


def test_a_blade_hinged_on_the_axis_flaps_once_a_turn_and_lags_freely():
    model = own(
        "(1 + x**2)*u_t**2 - 500*u_xx**2",
        boundary={"left": "pinned", "right": "free"},
        masses={"lump": {"at": 0.63, "mass": 1}},
    )
    flapping, lagging = (dmctrl.check(blade(7, 0, motion, 6, model)) for motion in ("flap", "lag"))
    assert 2 * np.pi * flapping["frequencies_hz"][0] == pytest.approx(7, rel=1e-9)
    assert (lagging["frequencies_hz"][0], lagging["stable"]) == (0, True)
    assert not np.array(lagging["campbell"]["frequencies_hz"])[:, 0].any()
    assert all(crossing["mode"] > 1 for crossing in flapping["campbell"]["crossings"])


@pytest.mark.parametrize(
    "model",
    [
        {"type": "rayleigh", "parameters": {"rhoA": 1, "rhoI": 0.02, "EI": 1}},
        own("u_t**2/2 + 0.01*a_t**2 - a_x**2/2 - 5e4*(u_x + a)**2", fields=["u", "a"]),
    ],
    ids=["rayleigh", "opposite angle"],
)
def test_a_spin_up_past_the_first_frequency_follows_the_modal_equations(model):
    M, K, per_square, load, tip = ritz(0.5, True, point=(0.3, 1.0), rotary=0.02)
    shapes = linalg.eigh(K + 16 * per_square, M, subset_by_index=(0, 5))[1]
    K, per_square, load, tip = shapes.T @ K @ shapes, shapes.T @ per_square @ shapes, load @ shapes, tip @ shapes

    def rates(t, state):
        rate, change = (4 * t, 4) if t < 1.5 else (6, 0)
        return [*state[6:], *(change * load - (K + rate**2 * per_square) @ state[:6])]

    model = model | {"masses": {"tip": {"at": 1, "mass": 0.3}}, "step": 4e-3}
    motion = dmctrl.simulate(blade("min(4*t, 6)", 0.5, "lag", 61, model), 3)
    states = integrate.solve_ivp(rates, (0, 3), np.zeros(12), "DOP853", motion.t, rtol=1e-5, atol=1e-7).y
    expected = tip @ states[:6]
    np.testing.assert_allclose(motion.U[:, -1], expected, atol=5e-3 * np.abs(expected).max())
    assert motion.energy[0] < 1e-4 * motion.energy.max()  # it counts from the straight blade


def test_the_explicit_limit_is_that_of_the_highest_rate():
    def string(rate, step):
        model = own("u_t**2/2 - u_x**2/2", scheme="explicit", step=step)
        return blade(rate, 0, nodes=21, model=model, initial={"displacement": "0.01*x"})

    courant = 0.05 / np.sqrt(1 + 20**2 / 2)  # at the root
    with pytest.raises(dmctrl.InputError, match="highest spin rate, 20 rad/s") as refusal:
        string("20*(1 - exp(-5*t))", 0.01)
    limit = float(re.search(r"stable step is (\S+) s", str(refusal.value))[1])
    assert limit == pytest.approx(courant, rel=0.01)
    assert np.abs(dmctrl.simulate(string("20*(1 - exp(-5*t))", limit), 5).U).max() < 0.011
    with pytest.raises(dmctrl.NoSolutionError, match="stability limit"):
        dmctrl.simulate(string("10*t", 0.01), 1)


def test_the_campbell_diagram():
    campbell = dmctrl.check(blade(8, 0))["campbell"]
    assert (campbell["rate"], campbell["rates"][0], campbell["rates"][-1]) == (8, 0, 12)
    for rate, hertz in list(zip(campbell["rates"], campbell["frequencies_hz"], strict=True))[::7]:
        np.testing.assert_allclose(2 * np.pi * np.array(hertz[:3]), ritz_omegas(rate, 0, False), rtol=1.5e-3)
    M, K, per_square, *_ = ritz(0, False)
    # At a crossing, K v = rate^2 (order^2 M - per_square) v.
    inverses = {order: linalg.eigvalsh(order**2 * M - per_square, K)[::-1] for order in campbell["orders"]}
    expected = sorted(
        (inverse**-0.5, mode, order)
        for order, of_order in inverses.items()
        for mode, inverse in enumerate(of_order, 1)
        if inverse > 12**-2
    )
    crossings = [(crossing["rate"], crossing["mode"], crossing["order"]) for crossing in campbell["crossings"]]
    np.testing.assert_allclose(crossings, expected, rtol=2e-3)


def test_check_prints_and_draws_the_diagram(capsys):
    check("rotating_blade", plot=Path("blade.svg"))
    assert re.search(r"(?m)^ +10 +95\.49\d* +2\.64\d* +7\.0[56]", capsys.readouterr().out)
    assert "Campbell diagram" in Path("blade.svg").read_text(encoding="utf-8")


def test_the_gradient_has_the_rate_the_hub_and_the_masses():
    values = {"rhoA": 1, "EI": 1, "W": 5, "R": 0.3, "m": 0.2}

    def sensitivity(**changes):
        model = {"parameters": values | changes, "masses": {"lump": {"at": 0.75, "mass": "m"}}, "step": 0.01}
        return dmctrl.sensitivity(blade("W*t", "R", "lag", 11, model | {"damping": {"stiffness": 0.01}}), 0.5)

    gradient = sensitivity()["gradient"]
    names = "W", "R", "m"
    higher, lower = (sensitivity(**{name: values[name] + nudge for name in names})["cost"] for nudge in (1e-5, -1e-5))
    slope = sum(gradient[f"model.parameters.{name}"] for name in names)
    assert slope == pytest.approx((higher - lower) / 2e-5, rel=1e-6)


def test_both_port_hamiltonian_forms_have_the_spinning_frequencies():
    rig = blade(6, 0.4, "lag", 41, {"masses": {"lump": {"at": 0.81, "mass": 0.5}}})
    for form in ("geometric", "stokes_dirac"):
        matrices = dmctrl.port_hamiltonian(rig, form)
        roots = linalg.eigvals((matrices.J @ matrices.Q).toarray()).imag
        lowest = np.sort(roots[roots > 1])[:2]
        np.testing.assert_allclose(lowest, ritz_omegas(6, 0.4, True, point=(0.5, 0.81))[:2], rtol=3e-3)


def controlled(rate, motion, parameters=None, **sections):
    model = {"step": 5e-3, "damping": {"mass": 0.05, "stiffness": 1e-4}}
    channels = {"actuators": {"push": {"at": 1, "limit": 3}}, "sensors": {"tip": TIP}}
    model |= {"parameters": {"rhoA": 1, "EI": 1, **(parameters or {})}}
    return blade(rate, 1, motion, 11, model, **channels, **sections)


def test_a_plan_stills_a_blade_that_spins_up_and_fits_no_other_rate():
    plan = dmctrl.plan(controlled("min(t, 0.5)", "lag", plan={"steps": 300, "settle_step": 250}))
    free = dmctrl.simulate(controlled("min(t, 0.5)", "lag"), 1.495)
    assert plan.energy[-1] < 1e-2 * free.energy[-1]
    with pytest.raises(dmctrl.InputError, match=r"another model: rotation\.rate"):
        dmctrl.simulate(controlled(0.5, "lag"), forces=plan)


def test_feedback_is_designed_for_the_spinning_rig_and_damps_it():
    control = {"type": "lqg", "period": 0.01, "modes": 4, "adapt": False, "observer_rate": 20, "cost": {"c": 1}}
    rig = controlled(10, "flap", initial={"displacement": "0.01*x**2"}, control=control)
    poles = np.log(np.linalg.eigvals(rig.plant.linearize(3).A) + 1e-300j).imag / 0.01
    np.testing.assert_allclose(np.sort(poles[poles > 1])[:3], [16.6064, 44.3682, 89.1563], rtol=2e-4)
    assert dmctrl.run(rig, duration=3, lockstep=True, log="run.mcap").energy_ratio < 0.01


def test_the_simulated_rig_spins_up_on_its_finer_grid():
    M, K, per_square, load, tip = ritz(1, True)
    shapes = linalg.eigh(K + per_square, M, subset_by_index=(0, 2))[1]
    K, per_square = shapes.T @ K @ shapes, shapes.T @ per_square @ shapes

    def rates(t, state):
        damping = (0.05 * np.eye(3) + 1e-4 * K) @ state[3:]
        return [*state[3:], *(0.2 * load @ shapes - (K + (0.2 * t) ** 2 * per_square) @ state[:3] - damping)]

    rig = controlled("0.2*t", "lag", sim={"refine": 4})
    dmctrl.run(rig, controller="none", duration=1, lockstep=True, log="run.mcap")
    log = dmctrl.load_log("run.mcap")
    states = integrate.solve_ivp(rates, (0, 1.1), np.zeros(6), "DOP853", log.t + 2.5e-3, rtol=1e-6, atol=1e-9).y
    np.testing.assert_allclose(log.sensors["tip"], tip @ shapes @ states[:3], atol=2e-4)  # of 0.086 m


def test_a_rig_at_standstill_keeps_its_description():
    assert not [key for key in blade(model={"rotation": None}).plant.meta()["model"] if "rotation" in key]
    assert blade(10).plant.meta()["model_hash"] == blade("1e1").plant.meta()["model_hash"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": {"boundary": {"left": "free", "right": "free"}}}, r"boundary\.left: this is the root"),
        ({"model": {"boundary": {"left": "clamped"}}}, r"boundary\.right: it is held.*'right: free'"),
        ({"rate": "10*x"}, r"rotation\.rate: it cannot depend on x"),
        ({"rate": "1/t"}, r"rotation\.rate: .* not finite"),
        ({"rate": "Omega"}, r"rotation\.rate: unknown name 'Omega'"),
        ({"hub": "t"}, r"rotation\.hub: it cannot depend on t"),
        ({"hub": -1}, r"rotation\.hub: .*0 or more"),
        ({"model": own("u_t**2 - u_x**2 + cos(u)")}, "u is an angle"),
        ({"model": own("exp(-x)*u_t**2 - u_xx**2")}, "polynomial in x"),
        ({"model": own("(u_t + u_x)**2 - u_xx**2")}, "not a mass times u_t"),
        ({"model": own("u_t**2 + v_t**2 - u_xx**2 - v_x**2", fields=["u", "v"])}, "'v' is not"),
    ],
)
def test_what_cannot_spin_is_refused(keys, message):
    with pytest.raises(dmctrl.InputError, match=message):
        blade(nodes=5, **keys)


def test_a_lagging_blades_rate_may_not_drift():
    rig = controlled("W", "lag", {"W": 3}, sim={"parameters": {"W": "3 + t"}})
    with pytest.raises(dmctrl.InputError, match=r"sim\.parameters: .*write t in model\.rotation\.rate"):
        dmctrl.run(rig, controller="none", duration=1, lockstep=True, log="run.mcap")

"""Second-order densities, several fields, the three schemes, and what is attached to them."""

from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import dmctrl
from dmctrl.mechanics import sampling
from dmctrl.mechanics.fields import FieldDescription
from dmctrl.mechanics.grid import Field, Grid
from helpers import line_rig, orders

BEAM = "u_t**2/2 - u_xx**2/2"
AREA, SECOND_MOMENT, E, RHO = 0.05 * 0.1, 0.05 * 0.1**3 / 12, 210e9, 7850
BAR = {"rhoA": RHO * AREA, "rhoI": RHO * SECOND_MOMENT, "EI": E * SECOND_MOMENT, "kGA": 5 / 6 * E / 2.6 * AREA}
NEEDS = {"euler_bernoulli": ("rhoA", "EI"), "rayleigh": ("rhoA", "rhoI", "EI"), "timoshenko": tuple(BAR)}
CANTILEVER = {"scheme": "midpoint", "boundary": {"left": "clamped", "right": "free"}}


def frequencies(kind, parameters, nodes, left, right, **more):
    model = {"type": kind, "parameters": parameters, "grid": {"length": 1, "nodes": nodes}, "step": 1e-3}
    model |= {"scheme": "midpoint", "boundary": {"left": left, "right": right}, **more}
    hertz = np.array(dmctrl.check(dmctrl.load_rig({"format": 1, "model": model}))["frequencies_hz"])
    return hertz[hertz > 0][:4]


def test_dividing_is_the_gradient_of_the_papers_action_on_its_17_points():
    alpha, beta, h, d, size = 0.3, 0.6, 0.4, 0.5, 9
    text = "u_t**2 - u_x**2 + u_tt**2/9 + (1 + x*t)*sin(u + u_tt/3)*cos(u_tx/2 - u_xx/4) + u*u_tx*u_xx*u_tt/50"

    def action(U):
        """Eq. (3)-(6), typed from the paper."""
        here, later, further, both = U[1:-1, 1:-1], U[2:, 1:-1], U[1:-1, 2:], U[2:, 2:]
        u = (1 - alpha) * ((1 - beta) * here + beta * further) + alpha * ((1 - beta) * later + beta * both)
        u_t, u_x, u_tx = (later - here) / h, (further - here) / d, (both - further - later + here) / (h * d)
        u_tt, u_xx = (later - 2 * here + U[:-2, 1:-1]) / h**2, (further - 2 * here + U[1:-1, :-2]) / d**2
        t, x = h * np.arange(1, size - 1)[:, None], d * np.arange(1, size - 1)
        cross = (1 + x * t) * np.sin(u + u_tt / 3) * np.cos(u_tx / 2 - u_xx / 4) + u * u_tx * u_xx * u_tt / 50
        return h * d * (u_t**2 - u_x**2 + u_tt**2 / 9 + cross).sum()

    grid = Grid((d * (size - 1),), (size,), (Field(bends=True),), clamps_two_nodes=True)
    model = FieldDescription(text, {}, grid, h, scheme=sampling.Scheme(dividing=(alpha, beta)))
    system = model.build()

    def residual(U, k):
        states = [system.stencil.state_of(U[first : first + 4, 2:-2]) for first in (k - 2, k - 1)]
        return system.equations.residual(np.concatenate(states), (k - 0.5) * h)[-(size - 4) :]

    U = np.pad(np.random.default_rng(0).normal(size=(size, size - 4)) / 5, ((0, 0), (2, 2)))
    nudges = np.eye(size * size).reshape(size, size, size, size)
    for k in range(2, size - 2):
        gradient = [action(U + 1e-20j * nudges[k, node]).imag / 1e-20 for node in range(2, size - 2)]
        np.testing.assert_allclose(residual(U, k), gradient, rtol=0, atol=1e-11)

    points = {(-2, -1), (-2, 0), (2, 0), (2, 1), *((0, node) for node in range(-2, 3))}
    points |= {(-1, node) for node in range(-2, 2)} | {(1, node) for node in range(-1, 3)}
    around = [(k, node) for k in range(-2, 3) for node in range(-2, 3)]
    felt = {(k, j) for k, j in around if abs(residual(U + nudges[4 + k, 4 + j], 4)[2] - residual(U, 4)[2]) > 1e-9}
    written = sampling.interior_equation(model.terms()).free_symbols
    assert len(points) == 17
    assert felt == points == {point for point in around if sampling.displacement(*point) in written}


def test_dividing_gives_the_papers_string_the_same_motion():
    plain, divided = (
        dmctrl.simulate(dmctrl.load_rig("paper_sim2", overrides))
        for overrides in ({}, {"model.dividing": {"alpha": 0.2, "beta": 0.9}})
    )
    np.testing.assert_allclose(divided.U, plain.U, atol=1e-11)


@pytest.mark.parametrize(
    ("left", "right", "roots"),
    [
        ("clamped", "free", [1.8751040687, 4.6940911330, 7.8547574382, 10.9955407349]),
        ("clamped", "clamped", [4.7300407449, 7.8532046241, 10.9956078380, 14.1371654913]),
        ("free", "free", [4.7300407449, 7.8532046241, 10.9956078380, 14.1371654913]),
        ("pinned", "pinned", np.pi * np.arange(1, 5)),
        *(
            (left, right, [brentq(lambda b: np.tan(b) - np.tanh(b), n * np.pi, n * np.pi + 1) for n in range(1, 5)])
            for left, right in (("pinned", "clamped"), ("free", "pinned"))
        ),
    ],
)
def test_euler_bernoulli_frequencies_converge_at_order_2(left, right, roots):
    exact = np.square(roots) / (2 * np.pi)
    errors = [frequencies("euler_bernoulli", {"rhoA": 1, "EI": 1}, n, left, right) / exact - 1 for n in (51, 101, 201)]
    assert np.abs(errors[-1]).max() < 2e-3
    np.testing.assert_allclose(orders(errors), 2, atol=0.05)


@pytest.mark.parametrize(
    ("kind", "exact"),
    [
        ("euler_bernoulli", [234.53306, 938.13225, 2110.79755, 3752.52899]),
        ("rayleigh", [233.57449, 923.07120, 2036.76061, 3527.59403]),
        ("timoshenko", [230.68041, 881.52223, 1857.20408, 3057.51179]),
    ],
)
def test_the_three_beam_theories_on_a_pinned_bar(kind, exact):
    parameters = {name: BAR[name] for name in NEEDS[kind]}
    errors = [frequencies(kind, parameters, nodes, "pinned", "pinned") / exact - 1 for nodes in (51, 101, 201)]
    assert np.abs(errors[-1]).max() < 2e-3
    np.testing.assert_allclose(orders(errors), 2, atol=0.05)


@pytest.mark.parametrize("kind", ["rayleigh", "timoshenko"])
@pytest.mark.parametrize("ends", [("clamped", "free"), ("clamped", "clamped"), ("free", "free")])
def test_the_other_ends_converge_at_order_2_too(kind, ends):
    hertz = [frequencies(kind, {name: BAR[name] for name in NEEDS[kind]}, nodes, *ends) for nodes in (51, 101, 201)]
    np.testing.assert_allclose(orders(np.diff(hertz, axis=0)), 2, atol=0.1)


def test_a_slender_timoshenko_beam_does_not_lock_unless_its_shear_is_typed_expanded(caplog):
    slender = {"rhoA": 1, "EI": 1, "rhoI": 1e-6 / 12, "kGA": 12 / 1e-6 / 3}  # a thousand times as long as deep
    assert frequencies("timoshenko", slender, 21, "clamped", "free")[0] == pytest.approx(
        1.8751**2 / 2 / np.pi, rel=3e-3
    )
    assert not caplog.text
    expanded = "rhoA/2*u_t**2 + rhoI/2*phi_t**2 - EI/2*phi_x**2 - kGA/2*(u_x**2 - 2*u_x*phi + phi**2)"
    assert frequencies(None, slender, 21, "clamped", "free", lagrangian=expanded, fields=["u", "phi"])[0] > 10
    assert "such as (u_x - phi)**2" in caplog.text


def test_a_stiff_string_is_sharp_by_its_inharmonicity():
    n = np.arange(1, 5)
    hertz = frequencies("stiff_string", {"rho": 1, "N": 4, "EI": 0.01}, 201, "pinned", "pinned")
    np.testing.assert_allclose(hertz, n * np.sqrt(1 + np.pi**2 * 0.01 / 4 * n**2), rtol=3e-4)


def breather(nodes, step, scheme="explicit", length=60):
    model = {"model.grid": {"length": length, "nodes": nodes}, "model.step": step, "model.scheme": scheme}
    start = {"initial.velocity": f"2.4/cosh(0.6*(x - {length / 2}))", "model.parameters.w": None}
    return dmctrl.load_rig("sine_gordon", {**model, **start, "actuators": None, "sensors": None})


@pytest.mark.parametrize("scheme", ["explicit", "midpoint"])
def test_the_breather_converges_at_order_2(scheme):
    errors = []
    for cells in (150, 300, 600):
        motion = dmctrl.simulate(breather(cells + 1, 30 / cells, scheme), 10)
        exact = 4 * np.arctan(0.6 / 0.8 * np.sin(0.8 * motion.t[:, None]) / np.cosh(0.6 * (motion.x - 30)))
        errors.append(np.abs(motion.U - exact).max())
    np.testing.assert_allclose(orders(errors), 2, atol=0.06)
    assert motion.energy[0] == pytest.approx(16 * 0.6, rel=2e-3)


def test_the_breathers_energy_error_stays_bounded_for_100_periods():
    energy = dmctrl.simulate(breather(201, 0.05, length=40), 100 * 2 * np.pi / 0.8).energy
    first, last = (np.abs(part / energy[0] - 1).max() for part in np.array_split(energy, 10)[::9])
    assert last < 1.1 * first < 2e-3


@pytest.mark.parametrize("scheme", ["explicit", "midpoint"])
def test_a_free_free_model_keeps_its_momentum(scheme):
    model = {"scheme": scheme, "boundary": {"left": "free", "right": "free"}}
    initial = {"displacement": "0.1*cos(3*x)", "velocity": "x**2"}
    rig = line_rig("(1 + x)*u_t**2/2 + u_tx**2/500 - u_x**4 - u_xx**2/200", {}, 21, 2e-3, model, initial=initial)
    motion = dmctrl.simulate(rig, 2)
    momentum = np.trapezoid((1 + motion.x) * np.diff(motion.U, axis=0) / 2e-3, motion.x)
    assert momentum[0] == pytest.approx(1 / 3 + 1 / 4, rel=5e-3)
    assert np.ptp(momentum) < 1e-11


FOUR_LEVELS = dict(
    zip(
        ["displacement", "second_step", "third_step", "fourth_step"],
        [f"{a}*x*(1 - x)" for a in (1, 1.01, 1.015, 1.02)],
        strict=True,
    )
)


@pytest.mark.parametrize(
    ("density", "model", "step"),
    [
        (BEAM, CANTILEVER, 0.1),
        (BEAM + " + u_tx**2/100", {"boundary": {"left": "pinned"}}, 1e-3),
        ("u_t**2/2 - u_x**2/2 - 4*u**2 + u*u_tx/9", {"dividing": {"alpha": 0.3, "beta": 0.8}}, 0.01),
        ("u_t**2/2 - u_x**2/2 - u_xx**2/999", {"dividing": {"alpha": 0.3, "beta": 0.8}}, 0.01),
        ("u_t**2/2 + v_t**2/2 + u*v_t - u_x**2 - (v_x - u)**2", {"fields": ["u", "v"]}, 0.01),
        ("u_t**2/2 - u_x**2/2 - u_tt**2/1e4 + u_tt*u_tx/1e5 + u*u_tt/99", {}, 0.005),
    ],
)
def test_every_linear_scheme_keeps_its_energy(density, model, step):
    initial = FOUR_LEVELS if "u_tt" in density else {"displacement": "x**2*(1 - x)", "velocity": "sin(pi*x)"}
    assert dmctrl.simulate(line_rig(density, {}, 11, step, model, initial=initial), 1000 * step).energy_drift < 1e-10


def test_a_density_in_u_tt_has_two_frequencies_a_shape_and_converges_at_order_2():
    """e u_tttt + u_tt = u_xx, on the one free node of three: e w^4 - w^2 + 8 = 0."""
    omegas = np.sqrt(np.sort(np.roots([0.02, -1, 8])))

    def exact(t):
        return np.cos(omegas[0] * t) + 0.3 * np.sin(omegas[1] * t)

    errors = []
    for step in (0.01, 0.005, 0.0025):
        initial = {name: float(exact(k * step)) for k, name in enumerate(FOUR_LEVELS)}
        rig = line_rig("u_t**2/2 - u_x**2/2 - 0.01*u_tt**2", {}, 3, step, initial=initial)
        motion = dmctrl.simulate(rig, 3)
        np.testing.assert_allclose(motion.U[:4, 1], list(initial.values()), rtol=1e-12)
        errors.append(np.abs(motion.U[:, 1] - exact(motion.t)).max())
    np.testing.assert_allclose(orders(errors), 2, atol=0.05)
    np.testing.assert_allclose(dmctrl.check(rig)["frequencies_hz"], omegas / 2 / np.pi)


@pytest.mark.parametrize("scheme", ["explicit", "midpoint"])
def test_a_density_in_t_converges_at_order_2(scheme):
    def rates(t, y):
        return [y[1] / (1 + t), np.sin(3 * t) - (2 + np.cos(t)) * y[0]]

    exact = solve_ivp(rates, (0, 3), [1, 0.5], rtol=1e-11, atol=1e-12).y[0, -1]
    density = "(1 + t)*u_t**2/2 - (2 + cos(t))*u**2/2 + sin(3*t)*u"
    rigs = (
        line_rig(density, {}, 3, h, {"scheme": scheme}, initial={"displacement": 1, "velocity": 0.5})
        for h in (0.02, 0.01)
    )
    np.testing.assert_allclose(orders([dmctrl.simulate(rig, 3).U[-1, 1] - exact for rig in rigs]), 2, atol=0.05)


@pytest.mark.parametrize("table", ["x,u (mm/s)\n0.5,3000\n", "x,u\n0.5,3\n"])
def test_the_gradient_reads_a_table_of_initial_velocities_as_velocities(table):
    """One node on a spring: u = 3 sin(omega t) / omega with omega^2 = k, and the cost is the mean of u^2."""

    def cost(k):
        return np.mean((3 * np.sin(np.sqrt(k) * np.linspace(0, 1, 1001))) ** 2 / k)

    Path("struck.csv").write_text(table)
    rig = line_rig("u_t**2/2 - k*u**2/2", {"k": 4}, 3, 1e-3, initial={"velocity": "struck.csv"})
    gradient = dmctrl.sensitivity(rig, 1)["gradient"]["model.parameters.k"]
    assert gradient == pytest.approx((cost(4 + 1e-5) - cost(4 - 1e-5)) / 2e-5, rel=2e-3)


def test_a_python_function_gives_the_model_of_its_text():
    def density(u, u_t, u_x, rho, k=1 / 3):
        return rho * u_t**2 / 2 - sympy.E * sympy.Max(u_x, 0) ** 2 - sympy.Abs(u) ** 3 + k * sympy.cos(u)

    text = "rho*u_t**2/2 - exp(1)*max(u_x, 0)**2 - abs(u)**3 + cos(u)/3"
    traced, typed = (
        line_rig(lagrangian, {"rho": 2}, initial={"displacement": "sin(pi*x)"}) for lagrangian in (density, text)
    )
    np.testing.assert_allclose(dmctrl.simulate(traced, 1).U, dmctrl.simulate(typed, 1).U, atol=1e-12)
    assert dmctrl.load_rig(traced.resolved()).meta()["model_hash"] == traced.meta()["model_hash"]
    with pytest.raises(dmctrl.InputError, match=r"model.lagrangian: .* use sympy's functions"):
        line_rig(lambda u, u_t: u_t**2 + np.cos(u), {})


def test_masses_and_springs_against_their_frequency_equations():
    def lowest(density, nodes, **model):
        return (
            2
            * np.pi
            * dmctrl.check(line_rig(density, {"m": 0.5}, nodes, model={**CANTILEVER, **model}))["frequencies_hz"][0]
        )

    def tip_mass(b):
        return 1 + np.cos(b) * np.cosh(b) + 0.5 * b * (np.cos(b) * np.sinh(b) - np.sin(b) * np.cosh(b))

    string, light = "u_t**2/2 - u_x**2/2", "u_t**2/1e6 - u_xx**2/2"
    assert lowest(BEAM, 101, masses={"a": {"at": 1, "mass": "m"}}) == pytest.approx(
        brentq(tip_mass, 1, 2) ** 2, rel=2e-4
    )
    sprung = brentq(lambda w: w * np.cos(w) + 2 * np.sin(w), 1.6, 3)
    assert lowest(string, 101, springs={"a": {"node": 101, "stiffness": "4*m"}}) == pytest.approx(sprung, rel=1e-4)
    # On a beam with no mass of its own: an inertia on EI / length, and a mass on a pin with a torsion spring.
    assert lowest(light, 201, masses={"a": {"at": 1, "inertia": "m"}}) == pytest.approx(np.sqrt(2), rel=2e-3)
    pinned = {"boundary": {"left": "pinned", "right": "free"}, "springs": {"a": {"at": 0, "torsion": 3}}}
    assert lowest(light, 201, masses={"a": {"at": 1, "mass": "m"}}, **pinned) == pytest.approx(np.sqrt(3), rel=2e-3)


@pytest.mark.parametrize(
    ("density", "model"),
    [(BEAM, {}), ("u_t**2/2 + p_t**2/1e3 - p_x**2/2 - 1e4*(u_x - p)**2", {"fields": ["u", "p"]})],
)
def test_a_patch_bends_a_cantilever_as_statics_says(density, model):
    sensors = {
        "tip": {"at": 1},
        "under": {"kind": "strain", "at": 0.3, "fibre": 0.01},
        "across": {"kind": "strain", "at": 0.45, "width": 0.2, "fibre": -0.01},
        "beyond": {"kind": "strain", "at": 0.8, "fibre": 0.01},
    }
    patch = {"patch": {"kind": "moment", "at": 0.293, "width": 0.314}}
    system = line_rig(density, {}, 101, model={**CANTILEVER, **model}, actuators=patch, sensors=sensors).plant.system
    # The curvature is M / EI under the patch, and zero elsewhere.
    expected = [2 * 0.314 * (1 - 0.293), -0.02, 0.01, 0]
    np.testing.assert_allclose(system.sensor_map @ system.static_responses @ [2.0], expected, rtol=2e-2, atol=1e-9)


def test_a_shaker_and_each_kind_of_sensor_converge_at_order_2():
    """A damped string's steady response to a sine at its left end, through a 3 Hz shaker and 4 Hz sensors."""
    s, at = 5j, 0.4
    wavenumber = np.sqrt(-(s**2 + 6 * s) / (1 + 0.01 * s))
    lags = 1 / (1 + s / (6 * np.pi)) / (1 + s / (8 * np.pi))
    u, slope = np.array([np.sin(wavenumber * (1 - at)), -wavenumber * np.cos(wavenumber * (1 - at))]) / np.sin(
        wavenumber
    )
    kinds = {"displacement": u, "velocity": s * u, "acceleration": s**2 * u, "strain": slope}
    errors = []
    for cells in (20, 40, 80):
        h = 0.5 / cells
        system = line_rig(
            nodes=cells + 1,
            step=h,
            model={"damping": {"mass": 6, "stiffness": 0.01}},
            actuators={"shaker": {"kind": "displacement", "node": 1, "bandwidth": 3}},
            sensors={kind: {"kind": kind, "at": at, "bandwidth": 4} for kind in kinds},
        ).plant.system
        A, B, _ = system.at_rest.explicit
        response = system.sensor_map @ np.linalg.solve(np.exp(s * h) * np.eye(len(A)) - A, B[:, 0]) * np.exp(s * h / 2)
        errors.append(np.abs(response / lags / list(kinds.values()) - 1))
    assert errors[-1].max() < 3e-3
    assert orders(errors).min() > 1.8


@pytest.mark.parametrize(
    ("example", "overrides", "message"),
    [
        ("timoshenko", {"model.type": "timoshenco"}, "Did you mean 'timoshenko'"),
        ("timoshenko", {"model.fields": ["w"]}, "has its own: u, phi"),
        ("timoshenko", {"initial.displacement.fi": "x"}, "initial.displacement.fi: the model has no such field"),
        ("timoshenko", {"model.boundary.left": {"phi": "fre"}}, "model.boundary.left.phi: .*Did you mean 'free'"),
        ("timoshenko", {"model.masses.load": {"at": 1, "inertia": 1, "field": "u"}}, "u is no angle"),
        ("paper_sim2", {"model.type": None, "model.lagrangian": "rho*u_t**2 - N*u_x**2 + u/t"}, "and t = 0"),
        ("paper_sim2", {"model.type": None, "model.lagrangian": "rho*u_t**2 - N*u_xt**2"}, "mean 'u_tx'"),
        ("timoshenko", {"model.masses.load.mass": -1}, "negative"),
        ("timoshenko", {"model.masses.load.mass": None}, "give its 'mass' or its 'inertia'"),
        ("timoshenko", {"model.scheme": "explicit"}, "largest stable step is .* scheme: midpoint"),
        ("euler_bernoulli", {"actuators.patch.width": 0.08}, "sticks out"),
        ("euler_bernoulli", {"sensors.tip.kind": "strain"}, "add its 'fibre'"),
        ("euler_bernoulli", {"sensors.tip.kind": "strain", "sensors.tip.fibre": 1}, "no bending strain"),
        ("euler_bernoulli", {"sensors.tip.fibre": 1}, "only a strain sensor"),
        ("euler_bernoulli", {"model.grid.nodes": 5000}, "u_xx takes 1001 at most"),
        ("euler_bernoulli", {"model.scheme": None, "model.dividing": {"alpha": 0, "beta": 0}}, "holds every field"),
        ("paper_sim2", {"actuators.left.kind": "moment"}, "needs a model that bends"),
        ("paper_sim2", {"actuators.left.kind": "displacement"}, "a shaker moves a held end"),
        ("paper_sim2", {"initial.third_step": 0}, "only a density in u_tt"),
        ("paper_sim2", {"model.type": None, "model.lagrangian": "rho*u_t**2 - N*u_x**2 - u_tt**2/1e7"}, "four time"),
        ("paper_sim2", {"limits.wall": {"between": [2, 1], "max": 1}}, "covers no node"),
        ("paper_sim2", {"limits.wall": {"min": 1, "max": "x"}}, "above 'max' at x = 0.1 m"),
        ("paper_sim2", {"limits.wall": {"node": 3}}, "give its 'min'"),
    ],
)
def test_a_mistake_is_named(example, overrides, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.load_rig(example, overrides)


def test_a_loaded_nonlinear_model_has_its_modes_and_its_zero_of_energy_at_rest():
    """One node on a spring u + u^3 under a load of 2 rests at u = 1, where its stiffness is 4."""
    rig = line_rig("u_t**2/2 - u**2/2 - u**4/4 + 2*u", {}, 3, initial={"displacement": 1.001})
    assert dmctrl.check(rig)["frequencies_hz"] == pytest.approx([1 / np.pi])
    assert dmctrl.simulate(rig, 1).energy[0] == pytest.approx(0.5 * 4 / 2 * 1e-6, rel=1e-3)

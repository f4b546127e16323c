"""Densities on a rectangle, against closed forms and published values."""

import re

import numpy as np
import pytest
from scipy import linalg

import dmctrl
from dmctrl.models.field.structure import step_limit
from helpers import SIDES, STEEL, membrane_rig, orders, plate_rig

E, NU, RHO, KAPPA = (STEEL[name] for name in ("E", "nu", "rho", "kappa"))
CANTILEVER = ("clamped", "free", "free", "free")


def rigidity(thickness, nu=NU):
    return E * thickness**3 / (12 * (1 - nu**2))


def frequency_parameters(rig, thickness):
    return 2 * np.pi * rig.plant.model.modes.frequencies_hz * np.sqrt(RHO * thickness / rigidity(thickness))


def pinned_closed_form(thickness, sides, kappa=KAPPA):
    q = np.sort([np.pi**2 * ((m / sides[0]) ** 2 + (n / sides[1]) ** 2) for m in range(1, 9) for n in range(1, 9)])
    S, r = 6 * (1 - NU) * kappa / thickness**2, thickness**2 / 12
    b = S + q + r * S * q
    return np.sqrt(2 * S * q**2 / (b + np.sqrt(b**2 - 4 * r * S * q**2)))


def readings(rig, *forces):
    return rig.plant.system.sensor_map @ rig.plant.system.static_responses @ forces


# Pinned rows are a closed form. The others are a Ritz computation, which matches Huang and Hinton (1984) if clamped.
@pytest.mark.parametrize(
    ("edges", "thickness", "expected"),
    [
        ("pinned", 0.1, [19.06497, 45.48268, 45.48268, 69.79436, 85.03801, 85.03801]),
        ("pinned", 0.01, [19.73202, 49.30316, 49.30316, 78.84211, 98.51690, 98.51690]),
        ("clamped", 0.1, [32.52428, 62.03857, 62.03857, 86.94895, 102.43439, 103.41201]),
        ("clamped", 0.01, [35.9424, 73.2389, 73.2389, 107.8916, 131.1298, 131.7610]),
        (CANTILEVER, 0.1, [3.43063, 8.0602, 20.0887, 25.4992, 28.2439, 47.5301]),
    ],
)
def test_a_square_plates_frequencies_converge_at_order_two(edges, thickness, expected):
    errors = {}
    for nodes in (41, 81) if edges == CANTILEVER else (21, 41):
        rig = plate_rig(edges, (nodes, nodes), (1, 1), {"thickness": thickness})
        errors[nodes] = np.abs(frequency_parameters(rig, thickness)[:6] / expected - 1).max()
    assert errors[41] < 0.005
    # The moments are unbounded where a clamped edge meets a free one, which costs an even grid some of its order.
    assert orders(list(errors.values()))[0] == pytest.approx(1.8 if edges == CANTILEVER else 2, abs=0.1)


def test_a_free_edge_is_of_the_second_order_once_its_boundary_layer_is_resolved():
    edges, thick = ("pinned", "pinned", "free", "free"), {"thickness": 0.3}
    frequencies = [
        plate_rig(edges, (nodes, nodes), (1, 1), thick).plant.model.modes.frequencies_hz[:6] for nodes in (16, 31, 61)
    ]
    assert orders(np.abs(np.diff(frequencies, axis=0) / frequencies[0]).max(axis=1))[0] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(("nodes", "thickness"), [((7, 9), 0.1), ((21, 21), 0.1), ((25, 19), 1e-3), ((41, 41), 0.01)])
def test_a_free_plate_has_exactly_three_zero_modes(nodes, thickness):
    rig = plate_rig("free", nodes, (1, 1), {"thickness": thickness})
    values = frequency_parameters(rig, thickness)
    assert not values[:3].any()
    assert 12 < values[3] < 13.6  # twisting; a thin plate's is 13.47
    assert dmctrl.check(rig)["stable"]


def test_no_double_mode_of_a_square_plate_is_lost():
    vibration = plate_rig("pinned", (17, 17), (1, 1), {"thickness": 0.05}).plant.structure.vibration
    squares = linalg.eigvalsh(vibration.stiffness.toarray(), vibration.mass.toarray())
    for count in (10, 150):
        np.testing.assert_allclose((2 * np.pi * vibration.modes(count).frequencies_hz) ** 2, squares[:count], 1e-7)


def test_an_oblong_plate_matches_its_closed_form_and_kappa_defaults_to_the_papers():
    errors = []
    for nodes in ((33, 17), (65, 33)):
        rig = plate_rig("pinned", nodes, (1.6, 0.7), {"thickness": 0.08, "kappa": None})
        expected = pinned_closed_form(0.08, (1.6, 0.7), np.pi**2 / 12)[:10]
        errors.append(np.abs(frequency_parameters(rig, 0.08) / expected - 1).max())
    assert errors[1] < 0.003
    assert orders(errors)[0] == pytest.approx(2, abs=0.1)
    assert rig.plant.model.description.parameters["kappa"] == np.pi**2 / 12


@pytest.mark.parametrize(("right", "half_waves"), [("fixed", 1), ("free", 0.5)])
def test_an_oblong_membrane_matches_its_closed_form(right, half_waves):
    expected = np.sort([np.hypot((m + half_waves) / 1.5, n + 1) for m in range(9) for n in range(9)])[:10]
    model = {"type": "membrane", "lagrangian": None, "parameters": {"rho": 2, "N": 8}, "boundary": {"right": right}}
    frequencies = [
        membrane_rig(nodes=nodes, model=model).plant.model.modes.frequencies_hz for nodes in ((31, 16), (61, 31))
    ]
    errors = [np.abs(hertz / expected - 1).max() for hertz in frequencies]
    assert errors[1] < 0.005
    assert orders(errors)[0] == pytest.approx(2, abs=0.1)


def test_a_membranes_motion_converges_to_its_standing_wave():
    shape, omega, errors = "sin(2*pi*x/1.5)*sin(pi*y)", 2 * np.pi * np.hypot(2 / 1.5, 1), []
    for cells in (8, 16):
        rig = membrane_rig(nodes=(2 * cells + 1, cells + 1), model={"step": 0.16 / cells}, initial={"velocity": shape})
        motion = dmctrl.simulate(rig, 0.56)
        exact = np.outer(np.sin(2 * np.pi * motion.x / 1.5), np.sin(np.pi * motion.y)) * np.sin(omega * 0.56) / omega
        errors.append(np.abs(motion.U[-1] - exact).max() * omega)
        assert motion.energy_drift < 1e-13
    assert errors[1] < 0.02
    assert orders(errors)[0] == pytest.approx(2, abs=0.1)


def test_each_kind_of_term_is_sampled_where_the_rule_says():
    text = "(1 + x*y)*u_t**2/2 - (2 + y)*u*u_x**2 - x*cos(u_y + u) - (1 + x)*sqrt(1 + u_x**2 + (u_y - y*u)**2) - y*u**4"
    rig = membrane_rig(text, (5, 4), {"boundary": dict.fromkeys(SIDES, "free")})
    x, y, h = np.linspace(0, 1.5, 5)[:, None], np.linspace(0, 1, 4), 0.004
    dx, dy, across_x, across_y = 1.5 / 4, 1 / 3, np.array([0.5, 1, 1, 1, 0.5])[:, None], np.array([0.5, 1, 1, 0.5])

    def action(U):
        kinetic = (across_x * across_y * (1 + x * y) * (np.diff(U, axis=0) / h) ** 2 / 2).sum()
        u = U[1]
        u_x, u_y = np.diff(u, axis=0) / dx, np.diff(u, axis=1) / dy
        potential = (across_y * (2 + y) * (u[1:] + u[:-1]) / 2 * u_x**2).sum() + (across_x * across_y * y * u**4).sum()
        potential += (across_x * x * np.cos(u_y + (u[:, 1:] + u[:, :-1]) / 2)).sum()
        for i in (slice(0, -1), slice(1, None)):
            for j in (slice(0, -1), slice(1, None)):
                potential += ((1 + x[i]) * np.sqrt(1 + u_x[:, j] ** 2 + (u_y[i] - y[j] * u[i, j]) ** 2)).sum() / 4
        return h * dx * dy * (kinetic - potential)

    U = np.random.default_rng(0).normal(size=(3, 5, 4)) / 10
    nudges = np.eye(60).reshape(60, 3, 5, 4)[20:40]
    states = [rig.plant.structure.stencil.state_of(U[first : first + 2].reshape(2, -1)) for first in range(2)]
    residual = rig.plant.structure.equations.residual(np.concatenate(states), 0.0)[20:]
    np.testing.assert_allclose(residual, [action(U + 1e-20j * nudge).imag / 1e-20 for nudge in nudges], atol=1e-12)


@pytest.mark.parametrize("nodes", [(13, 9), (61, 41)])
def test_the_explicit_schemes_limit_on_a_membrane(nodes):
    cells = np.array(nodes) - 1
    limit = 1 / (2 * np.hypot(*(np.cos(np.pi / (2 * cells)) * cells / [1.5, 1])))
    rig = membrane_rig(nodes=nodes)
    assert step_limit(rig.plant.structure, rig.plant.start.levels[0]) == pytest.approx(limit, rel=2e-4)
    with pytest.raises(dmctrl.InputError, match="largest stable step") as refusal:
        membrane_rig(nodes=nodes, model={"step": 1.001 * limit})
    membrane_rig(nodes=nodes, model={"step": re.search(r"step is (\S+) s", str(refusal.value))[1]})


@pytest.mark.parametrize(("held", "edge", "along"), [("left", "right", 0), ("top", "bottom", 1)])
def test_an_edge_force_and_an_edge_moment_bend_a_cantilever_as_a_beam(held, edge, along):
    (span, breadth), sign = np.roll([1, 0.8], along), 1 - 2 * along
    rig = plate_rig(
        ["clamped" if side == held else "free" for side in SIDES],
        np.roll([41, 5], along).tolist(),
        parameters={"nu": 0},
        actuators={"push": {"edge": edge}, "turn": {"edge": edge, "kind": "moment"}},
        sensors={
            "tip": {"at": [[1, 0.13], [0.13, 0]][along]},
            "gauge": {"at": [0.5, 0.4], "kind": "strain", "fibre": 0.05, "field": ("psi", "phi")[along]},
        },
    )
    EI, kGA = rigidity(0.1, 0) * breadth, KAPPA * E / 2 * 0.1 * breadth
    np.testing.assert_allclose(readings(rig, 1, 0), [span**3 / (3 * EI) + span / kGA, -0.05 * span / 2 / EI], 1e-3)
    np.testing.assert_allclose(readings(rig, 0, sign), [span**2 / (2 * EI), -0.05 / EI], 1e-6)


def test_a_patch_of_pressure_and_a_point_force_give_naviers_series():
    patch, eye = {"at": [0.35, 0.5], "width": [0.3, 0.2]}, (0.71, 0.23)
    actuators = {"patch": patch, "point": {"at": patch["at"]}}
    rig = plate_rig("pinned", (41, 33), actuators=actuators, sensors={"eye": {"at": eye}})
    a, b = np.pi * np.arange(1, 400)[:, None], np.pi * np.arange(1, 400) / 0.8
    q = a**2 + b**2
    compliance = 1 / (rigidity(0.1) * q**2) + 2 * (1 + NU) / (KAPPA * E * 0.1 * q)
    series = 4 / 0.8 * compliance * np.sin(0.35 * a) * np.sin(0.5 * b) * np.sin(eye[0] * a) * np.sin(eye[1] * b)
    spread = np.sinc(0.15 * a / np.pi) * np.sinc(0.1 * b / np.pi)
    assert readings(rig, 1, 0)[0] == pytest.approx((series * spread).sum(), rel=3e-3, abs=0)
    assert readings(rig, 0, 1)[0] == pytest.approx(series.sum(), rel=3e-3, abs=0)


def test_a_piezo_patch_over_a_whole_plate_makes_a_bowl():
    corners = {
        name: {"node": node, "stiffness": 1e9} for name, node in zip("abc", [(1, 1), (11, 1), (1, 9)], strict=True)
    }
    whole, gauge = {"at": [0.5, 0.4], "width": [1, 0.8]}, {"kind": "strain", "fibre": 0.05}
    sensors = {name: {"at": [0.3, 0.5], "field": name, **gauge} for name in ("psi", "phi")} | {"both": whole | gauge}
    rig = plate_rig(
        "free", model={"springs": corners}, actuators={"piezo": whole | {"kind": "moment"}}, sensors=sensors
    )
    curvature = 1 / np.sqrt(0.8) / (rigidity(0.1) * (1 + NU))
    np.testing.assert_allclose(readings(rig, 1), -0.05 * curvature * np.array([1, 1, 2]), 1e-6)


def test_a_users_own_plate_gets_the_same_hard_simple_support():
    shipped = plate_rig("pinned")
    density = re.sub(
        r"(?<![a-z])(w|psi|phi)(?![a-z])", lambda name: name[0].upper(), shipped.plant.model.description.density
    )
    typed = plate_rig("pinned", model={"type": None, "lagrangian": density, "fields": ["W", "PHI", "PSI"]})
    np.testing.assert_allclose(typed.plant.modes().frequencies_hz, shipped.plant.modes().frequencies_hz, 1e-9)
    soft = plate_rig([{"w": "pinned", "psi": "free", "phi": "free"}] * 4)
    assert soft.plant.modes().frequencies_hz[0] < 0.98 * shipped.plant.modes().frequencies_hz[0]


def test_a_point_mass_lowers_the_fundamental_by_its_share():
    bare = membrane_rig(nodes=(31, 21))
    loaded = membrane_rig(nodes=(31, 21), model={"masses": {"m": {"at": [0.5, 0.25], "mass": 1e-3}}})
    share = 1e-3 * (np.sin(np.pi / 3) * np.sin(np.pi / 4)) ** 2 / (2 * 1.5 / 4)
    assert 1 - loaded.plant.model.modes.frequencies_hz[0] / bare.plant.modes().frequencies_hz[0] == pytest.approx(
        share / 2, rel=0.01
    )


def test_check_moves_a_channel_off_a_nodal_line():
    report = dmctrl.check(plate_rig(nodes=(15, 13), actuators={"coil": {"at": [0.5, 0.4]}}), plot="modes.png")
    assert report["reach"]["actuators"]["coil"][:3] == pytest.approx([1, 0, 0], abs=1e-6)
    moved = plate_rig(nodes=(15, 13), actuators={"coil": {"at": report["better_positions"]["actuators"]["coil"]}})
    assert min(dmctrl.check(moved)["reach"]["actuators"]["coil"][:6]) > 0.2


@pytest.mark.parametrize(
    ("rig", "keys", "message"),
    [
        ("clamped_plate", {"model.grid.length": 1}, "model.grid.length: a mindlin_plate is on a rectangle"),
        ("clamped_plate", {"model.grid.nodes": 11}, "model.grid.nodes: the grid is a rectangle. Give a pair"),
        ("clamped_plate", {"model.grid.nodes": [5, 5, 5]}, "there are 3 entries. Give 2"),
        ("clamped_plate", {"model.grid.nodes": [5, 2]}, "model.grid.nodes.1: 2 is too small"),
        ("clamped_plate", {"model.grid.nodes": [100_000, 100_000]}, "takes 33333 at most"),
        ("clamped_plate", {"model.parameters.nu": 0.6}, "Give more than -1, and at most 0.5"),
        ("clamped_plate", {"model.scheme": None, "model.dividing": {"alpha": 0, "beta": 0}}, "on a line only"),
        ("clamped_plate", {"actuators.a.at": 0.2}, "actuators.a.at: the grid is a rectangle"),
        ("clamped_plate", {"actuators.a.at": [0.2, 0.7]}, "Positions along y run from 0 to 0.6 m"),
        ("clamped_plate", {"actuators.a": {"node": [22, 3]}}, "Nodes along x run from 1 to 21"),
        ("clamped_plate", {"actuators.a.width": [0.1, 0.4]}, "sticks out"),
        ("clamped_plate", {"actuators.a": {"edge": "top"}}, "actuators.a.edge: this is on a held edge"),
        ("clamped_plate", {"actuators.a.edge": "top"}, "covers a whole edge"),
        ("clamped_plate", {"actuators.a.kind": "moment"}, "psi (along x) or phi (along y)"),
        ("clamped_plate", {"actuators.a.kind": "displacement"}, "a shaker moves the end of a line"),
        ("clamped_plate", {"sensors.a.kind": "strain"}, "add its 'fibre'"),
        ("clamped_plate", {"initial.velocity": "1/(y - 0.6/15)"}, "at x = 0.04, y = 0.04"),
        ("clamped_plate", {"initial.velocity": "strike.csv"}, "write an expression in x and y"),
        ("clamped_plate", {"limits.a": {"max": 1, "between": [0, 1]}}, "it is for a line"),
        (
            "clamped_plate",
            {"model.type": None, "model.parameters": None, "model.lagrangian": "u_t^2 - u_xy^2"},
            "second derivative",
        ),
        ("lab_string", {"model.grid": {"length": [1, 1], "nodes": [5, 5]}}, "a string is on a line"),
        ("lab_string", {"model.boundary.top": "free"}, "only a left and a right end"),
        ("lab_string", {"actuators.left.at": [0.1, 0.1]}, "the grid is a line. Give one number"),
        ("lab_string", {"actuators.left": {"edge": "left"}}, "a line has no edges"),
    ],
)
def test_a_mistake_is_named(rig, keys, message):
    with pytest.raises(dmctrl.InputError, match=re.escape(message)):
        dmctrl.load_rig(rig, keys)

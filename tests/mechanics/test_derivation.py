"""The symbolic forms, against Schoeberl and Siuka's equations as typed from their paper."""

import re

import pytest
import sympy
from sympy.calculus.euler import euler_equations

import dmctrl
from dmctrl.symbolic.expression import symbol
from helpers import cli, cli_json, line_rig, membrane_rig, plate_rig

t, x, y, E, nu, rho, h, k, d_x, d_y = map(symbol, ["t", "x", "y", "E", "nu", "rho", "thickness", "kappa", "d_x", "d_y"])
w, psi, phi, u = (sympy.Function(name, real=True)(t, x, y) for name in ("w", "psi", "phi", "u"))
G, D = E / (2 * (1 + nu)), E * h**3 / (12 * (1 - nu**2))
M_x, M_y = D * (psi.diff(x) + nu * phi.diff(y)), D * (phi.diff(y) + nu * psi.diff(x))
M_xy = D * (1 - nu) / 2 * (psi.diff(y) + phi.diff(x))
Q_x, Q_y = k * G * h * (w.diff(x) - psi), k * G * h * (w.diff(y) - phi)
MOMENTA = [rho * h * w.diff(t), rho * h**3 / 12 * psi.diff(t), rho * h**3 / 12 * phi.diff(t)]
EQUATION_18 = [Q_x.diff(x) + Q_y.diff(y), Q_x + M_x.diff(x) + M_xy.diff(y), Q_y + M_y.diff(y) + M_xy.diff(x)]


def of_functions(derivation, expression):
    """With each field, momentum and strain, and each derivative of one, as a function of t, x and y."""
    meanings = {name: sympy.Function(name, real=True)(t, x, y) for name in derivation["fields"]}

    def replaced(expression):
        values = {}
        for variable in expression.free_symbols:
            name, _, along = variable.name.rpartition("_")
            if variable.name in meanings:
                values[variable] = meanings[variable.name]
            elif name in meanings:
                values[variable] = meanings[name].diff(*map(symbol, along))
        return expression.xreplace(values)

    meanings |= {f"p_{name}": replaced(momentum) for name, momentum in derivation["momenta"].items()}
    meanings |= {
        name: replaced(strain) for name, strain in (derivation["stokes_dirac"] or {"strains": {}})["strains"].items()
    }
    return replaced(sympy.sympify(expression))


def assert_same(derivation, ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert sympy.simplify(sympy.expand(of_functions(derivation, one) - other)) == 0, (one, other)


def applied(operator, function):
    terms = sympy.Poly(operator, d_x, d_y).terms()
    return sum(size * function.diff((x, along_x), (y, along_y)) for (along_x, along_y), size in terms)


@pytest.fixture(scope="module")
def plate():
    return dmctrl.derive(plate_rig(("clamped", "free", "pinned", "free")))


def test_the_moments_shear_forces_and_equations_are_eq_17_18_and_20(plate):
    resultants = [plate["resultants"][name][axis] for name in ("w", "psi", "phi") for axis in "xy"]
    assert_same(plate, resultants, [Q_x, Q_y, M_x, M_xy, M_xy, M_y])
    assert_same(plate, plate["momenta"].values(), MOMENTA)
    assert_same(
        plate, [equation.lhs for equation in plate["equations"].values()], [momentum.diff(t) for momentum in MOMENTA]
    )
    assert_same(plate, [equation.rhs for equation in plate["equations"].values()], EQUATION_18)


def test_the_boundary_conditions_are_eq_19(plate):
    for side, held, natural in (
        ("left", [w, psi, phi], []),
        ("right", [], [Q_x, M_x, M_xy]),
        ("bottom", [w, psi], [M_y]),
        ("top", [], [Q_y, M_xy, M_y]),
    ):
        assert_same(plate, plate["boundary"][side]["held"], held)
        assert_same(plate, plate["boundary"][side]["natural"], natural)


def test_the_geometric_form_and_its_power_are_eq_21_and_22(plate):
    form, zero, one = plate["geometric"], sympy.zeros(3), sympy.eye(3)
    assert_same(plate, form["state"], [w, psi, phi, *MOMENTA])
    assert form["J"] == sympy.Matrix([[zero, one], [-one, zero]])
    assert_same(
        plate, form["J"] * sympy.Matrix(form["derivatives"]), [w.diff(t), psi.diff(t), phi.diff(t), *EQUATION_18]
    )
    kinetic = rho / 2 * (h**3 / 12 * (psi.diff(t) ** 2 + phi.diff(t) ** 2) + h * w.diff(t) ** 2)
    twice_potential = Q_x * (w.diff(x) - psi) + Q_y * (w.diff(y) - phi) + M_xy * (psi.diff(y) + phi.diff(x))
    twice_potential += M_x * psi.diff(x) + M_y * phi.diff(y)
    assert_same(plate, [form["hamiltonian"]], [kinetic + twice_potential / 2])
    powers = [sum(port["flow"] * port["effort"] for port in form["ports"][axis]) for axis in "xy"]
    along_x = w.diff(t) * Q_x + psi.diff(t) * M_x + phi.diff(t) * M_xy
    assert_same(plate, powers, [along_x, w.diff(t) * Q_y + psi.diff(t) * M_xy + phi.diff(t) * M_y])


def test_the_stokes_dirac_form_is_eq_23_and_24(plate):
    form = plate["stokes_dirac"]
    shears, bends = [w.diff(x) - psi, w.diff(y) - phi], [-psi.diff(x), -phi.diff(y), -(psi.diff(y) + phi.diff(x))]
    assert_same(plate, form["state"], [MOMENTA[0], *shears, *MOMENTA[1:], *bends])
    assert_same(plate, form["efforts"], [w.diff(t), Q_x, Q_y, psi.diff(t), phi.diff(t), -M_x, -M_y, -M_xy])
    assert form["J"] == sympy.Matrix(
        [
            [0, d_x, d_y, 0, 0, 0, 0, 0],
            [d_x, 0, 0, -1, 0, 0, 0, 0],
            [d_y, 0, 0, 0, -1, 0, 0, 0],
            [0, 1, 0, 0, 0, -d_x, 0, -d_y],
            [0, 0, 1, 0, 0, 0, -d_y, -d_x],
            [0, 0, 0, -d_x, 0, 0, 0, 0],
            [0, 0, 0, 0, -d_y, 0, 0, 0],
            [0, 0, 0, -d_y, -d_x, 0, 0, 0],
        ]
    )


def test_the_string_and_the_timoshenko_beam():
    string, beam = (dmctrl.derive(dmctrl.load_rig(name)) for name in ("lab_string", "timoshenko"))
    N, EI, kGA = map(symbol, ["N", "EI", "kGA"])
    assert_same(string, string["equations"]["u"].args, [rho * u.diff(t, 2), N * u.diff(x, 2)])
    assert string["stokes_dirac"]["J"] == sympy.Matrix([[0, d_x], [d_x, 0]])
    shear, moment = kGA * (u.diff(x) - phi), EI * phi.diff(x)
    assert_same(
        beam, [equation.rhs for equation in beam["equations"].values()], [shear.diff(x), moment.diff(x) + shear]
    )
    assert_same(beam, beam["boundary"]["right"]["natural"], [shear, moment])
    assert_same(beam, beam["stokes_dirac"]["efforts"], [u.diff(t), shear, phi.diff(t), -moment])
    assert beam["stokes_dirac"]["J"] == sympy.Matrix(
        [[0, d_x, 0, 0], [d_x, 0, -1, 0], [0, 1, 0, -d_x], [0, 0, -d_x, 0]]
    )


@pytest.mark.parametrize(
    ("make", "relations"),
    [
        (plate_rig, 2),
        (membrane_rig, 1),
        (lambda: dmctrl.load_rig("timoshenko"), 0),
        (lambda: dmctrl.load_rig("stiff_string"), 1),
        (lambda: line_rig("(1 + x)*u_t**2 - (2 + t)*(u_x - x*u)**2 - (2*u_x + 0.5*u)*u", {}), 2),
        (
            lambda: membrane_rig(
                "u_t**2 - (1 + y)*(u_x**2 + u_x*u_y + u_y**2) - p_u*u**2", model={"parameters": {"p_u": 1}}
            ),
            2,
        ),
        (lambda: dmctrl.load_rig("sine_gordon"), None),
        (lambda: line_rig("(u_t + u_x/4)**2/2 - u_x**2 - u*sin(t)", {}, 5), None),
        (lambda: line_rig("u_t**2/2 + u_t**4 - u_x**2/2", {}), None),
        (lambda: membrane_rig("u_t**2*(1 + u**2) - sqrt(1 + u_x**2 + u_y**2)"), None),
    ],
)
def test_every_form_says_what_sympys_own_variation_says(make, relations):
    derivation = dmctrl.derive(make())
    count, form = len(derivation["fields"]), derivation["geometric"]
    own_names = {
        momentum: symbol(f"p_{name}")
        for name, momentum in zip(derivation["fields"], form["state"][count:], strict=True)
    }
    own_names |= {symbol(f"{old}_x"): symbol(f"{new}_x") for old, new in own_names.items()}
    own_names |= {symbol("p_u"): E} if symbol("p_u") not in own_names else {}  # the user's parameter of that name

    def meant(expression):
        return of_functions(derivation, sympy.sympify(expression).xreplace(own_names))

    def is_zero(expression):
        return sympy.simplify(sympy.expand(expression)) == 0

    fields = [meant(field) for field in form["state"][:count]]
    residuals = [
        equation.lhs - equation.rhs for equation in euler_equations(meant(derivation["lagrangian"]), fields, [t, x, y])
    ]
    assert all(
        is_zero(meant(ours.rhs - ours.lhs) - theirs)
        for ours, theirs in zip(derivation["equations"].values(), residuals, strict=True)
    )
    rates = form["J"] * sympy.Matrix([meant(derivative) for derivative in form["derivatives"]])
    for state, rate, residual in zip(form["state"], rates, [0] * count + residuals, strict=True):
        assert is_zero(rate - meant(state).diff(t) - residual)
    inflow = sum(
        meant(port["flow"] * port["effort"]).diff(symbol(axis))
        for axis, ports in form["ports"].items()
        for port in ports
    )
    unforced = sum(field.diff(t) * residual for field, residual in zip(fields, residuals, strict=True))
    assert is_zero(meant(form["hamiltonian"]).diff(t) - inflow - meant(form["explicit_power"]) + unforced)

    if relations is None:
        assert derivation["stokes_dirac"] is None
        assert re.search("not quadratic|mixes", derivation["no_stokes_dirac"])
        return
    dirac, by_momentum = derivation["stokes_dirac"], dict(zip(form["state"][count:], residuals, strict=True))
    efforts = [meant(effort) for effort in dirac["efforts"]]
    rates = [sum(map(applied, row, efforts)) for row in dirac["J"].tolist()]
    for state, rate in zip(dirac["state"], rates, strict=True):
        assert is_zero(rate - meant(state).diff(t) - by_momentum.get(state, 0))
    assert is_zero(sum(effort * rate for effort, rate in zip(efforts, rates, strict=True)) - inflow)
    assert is_zero(meant(dirac["hamiltonian"] - form["hamiltonian"]))
    assert len(dirac["compatibility"]) == relations
    assert all(condition != 0 and is_zero(meant(condition)) for condition in dirac["compatibility"])


def test_the_command_gives_text_latex_and_json():
    derivation = cli_json("derive", "timoshenko")
    assert derivation["stokes_dirac"]["J"][1] == ["d_x", "0", "-1", "0"]
    assert derivation["equations"]["u"] == "rhoA*u_tt = kGA*(-phi_x + u_xx)"
    assert "S_phi_x = EI*phi_x" in derivation["text"]
    document = cli("derive", "timoshenko", "--latex").stdout
    assert document.startswith(r"\documentclass")
    assert r"EI\,\phi_{x}" in document
    assert document.count("{") == document.count("}")


def test_a_density_whose_momenta_hold_derivatives_is_refused():
    with pytest.raises(dmctrl.InputError, match=r"model\.type: it holds u_tx"):
        dmctrl.derive(dmctrl.load_rig("rayleigh"))

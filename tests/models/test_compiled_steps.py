"""A nonlinear model's steps and derivatives in C, against the Python that runs without a compiler."""

import os
import re
import signal
import threading

import cffi
import numpy as np
import pytest

import dmctrl
from dmctrl.core import native
from dmctrl.symbolic import c_source, expression
from dmctrl.systems.condensing import Condenser
from dmctrl.systems.equations import StepEquations
from helpers import line_rig, linkage_rig, pendulum, slider

PLUCKED = {"initial": {"displacement": "0.2*sin(pi*x)"}, "actuators": {"a": {"at": 0.3, "bandwidth": 20}}}
STIFFENING = "u_t**2/2 - u_x**2/2 - g*(1 + x)*u_x**4/4 + u**2*sin(5*t)"


def own_coordinates(mass="m", x="x", y="y", keep="ring", value=1.5):
    model = {
        "coordinates": [x, y],
        "parameters": {mass: value},
        "lagrangian": f"{mass}*(1 + t)*({x}_t**2 + {y}_t**2)/2 + {x}**2*{y}_t - {6.5 * value}*{y}",
        "constraints": {keep: f"{x}**2 + {y}**4 + {y}**2 - 1"},
        "damping": {x: 0.3},
    }
    start = {"position": {x: 0.9, y: -0.4}}
    return linkage_rig(model, 0.01, initial=start, actuators={"push": {"coordinate": x}})


def stepladder():
    """With one foot that sticks and one that slides, and a flail on top."""
    points = {"A": [0.8, 0], "B": [0, 0.6], "C": [1.8, 0.2], "D": [-0.9, 0]}
    bodies = {f"to_{end}": {"points": ["B", end], "mass": mass} for end, mass in (("A", 4), ("C", 0.5), ("D", 3))}
    contacts = {
        f"on_{foot}": {"point": foot, "normal": [0, 1], "friction": mu} for foot, mu in (("A", 1.5), ("D", 0.1))
    }
    model = {"gravity": [0, -9.81], "points": points, "bodies": bodies, "contacts": contacts}
    return linkage_rig(model, 0.005, actuators={"push": {"point": "C", "direction": [0, 1]}})


RIGS = {
    "angles": lambda: dmctrl.load_rig("furuta"),
    "inductance": lambda: dmctrl.load_rig("furuta", {"actuators.motor.inductance": 0.02}),
    "closed loop": lambda: dmctrl.load_rig("double_fourbar", {"model.step": 0.01}),
    "redundant": lambda: dmctrl.load_rig("bricard", {"model.step": 0.01}),
    "friction": lambda: dmctrl.load_rig(
        "cart_pendulum",
        {"model.joints.slide.friction_coefficient": 0.2, "model.joints.slide.friction_speed": 0.1},
    ),
    "flexible": lambda: dmctrl.load_rig("flexible_link", {"model.bodies.link.flexible.EA": 1e4}),
    "prescribed": lambda: dmctrl.load_rig(
        "cart_pendulum",
        {
            "model.joints.slide.motion": "0.1*sin(9*t)",
            "actuators.motor.joint": "hinge",
            "initial": None,
            "plan": None,
            "control": None,
        },
    ),
    "contact": stepladder,
    "own coordinates": own_coordinates,
    "explicit field": lambda: line_rig(STIFFENING, {"g": 2}, 11, 0.02, **PLUCKED),
    "nonlinear inertia": lambda: line_rig("(1 + u**2)*u_t**2/2 - u_x**2/2", {}, 11, 0.02, **PLUCKED),
    "implicit field": lambda: line_rig(STIFFENING, {"g": 2}, 11, 0.1, {"scheme": "midpoint"}, **PLUCKED),
}


@pytest.fixture
def in_both(monkeypatch):
    """What a function gives in Python, and then in C. There it may not fall back on Python's steps."""

    def both(function, may_fall_back=False):
        with monkeypatch.context() as patch:
            patch.setenv(native.COMPILER_VARIABLE, native.NO_COMPILER)
            in_python = function()
        with monkeypatch.context() as patch:
            patch.delenv(native.COMPILER_VARIABLE, raising=False)
            if not may_fall_back:
                solve = StepEquations.solve
                # The start has equations of its own, whose only input is the position and the velocity.
                patch.setattr(
                    StepEquations, "solve", lambda self, x, f, t: pytest.fail("Python") if t else solve(self, x, f, t)
                )
            return in_python, function()

    return both


def pushed(plant, steps=30):
    forces = 3 * np.cos(0.2 * np.arange(steps)[:, None] + np.arange(plant.system.actuator_count))
    return plant.system.rollout(plant.initial_state, forces, plant.start_time), forces


def assert_close(actual, expected, share):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


@pytest.mark.parametrize("name", RIGS)
def test_c_and_python_take_the_same_steps_with_the_same_derivatives(in_both, name):
    def results():
        plant = RIGS[name]().plant
        system, (states, forces) = plant.system, pushed(plant)
        nearby = system.on_constraints(states + 1e-4 * np.cos(np.arange(states.size)).reshape(states.shape))
        steps = system.linearize_along(nearby, forces, plant.start_time)
        curvature = steps.curvature(np.cos(np.arange(states[1:].size)).reshape(len(forces), -1))[0]
        flows = system.flows(states, forces, plant.start_time)
        return states, nearby, nearby[1:] + steps.defects, steps.transitions, flows, curvature

    shares = 1e-10, 1e-10, 1e-10, 1e-8, 1e-9, 1e-3  # a linkage's curvature is by differences
    shares = np.multiply(shares, 10 if name == "flexible" else 1)  # Newton's last error is larger on a stiff model
    for share, in_python, in_c in zip(shares, *in_both(results), strict=True):
        assert_close(in_c, in_python, share)


@pytest.mark.parametrize("name", RIGS)
def test_the_derivatives_are_the_slopes_of_the_steps(name):
    plant = RIGS[name]().plant
    system, (states, forces), t = plant.system, pushed(plant, 20), plant.start_time + 19 * plant.step_s
    transition, here = (
        system.linearize_along(states[-2:], forces[-1:], t).transitions[0],
        np.append(states[-2], forces[-1]),
    )
    direction = 1e-5 * np.random.default_rng(0).normal(size=len(here))
    if name == "contact":  # a move into a plane meets a kink, and so does a slip of the foot that sticks
        count = plant.structure.coordinate_count
        direction[count] = 0
        direction[:count] = -plant.step_s / 2 * direction[count : 2 * count]
    ahead, behind = (system.step(*np.split(here + way * direction, [system.state_size]), t) for way in (1, -1))
    assert_close(transition @ direction, (ahead - behind) / 2, 1e-5)


@pytest.mark.parametrize("hold", [1, 3])
@pytest.mark.parametrize("compiler", ["", native.NO_COMPILER], ids=["C", "Python"])
def test_a_condensed_horizon_has_the_cost_of_its_steps_taken_one_by_one(monkeypatch, compiler, hold):
    monkeypatch.setenv(native.COMPILER_VARIABLE, compiler)
    second = {"actuators.elbow": {"joint": "hinge", "bandwidth": 5}}
    plant, random = dmctrl.load_rig("cart_pendulum", second).plant, np.random.default_rng(0)
    (states, forces), size, periods = pushed(plant, 12), plant.system.state_size, 12 // hold
    steps = plant.system.linearize_along(states, 0.5 * forces, plant.start_time)
    weight, terminal = (root @ root.T for root in random.normal(size=(2, size, size)))
    errors, rows, moves = (random.normal(size=shape) for shape in ((periods, size), (3, size), (periods, 2)))
    condensed = Condenser(weight, rows, hold).condensed(steps, errors, terminal)

    def changes(of_moves):
        change = np.zeros(size)
        for transition, defect, force in zip(steps.transitions, steps.defects, of_moves.repeat(hold, 0), strict=True):
            change = transition @ np.append(change, force) + defect
            yield change - defect

    def cost(of_moves):
        *within, last = errors + np.array(list(changes(of_moves)))[hold - 1 :: hold]
        return (sum(error @ weight @ error for error in within) + last @ terminal @ last) / 2

    slopes = [(cost(moves + unit) - cost(moves - unit)) / 2 for unit in np.eye(moves.size).reshape(-1, periods, 2)]
    expected = np.array(list(changes(moves)))
    assert_close(condensed.gradient @ np.append(1, moves), slopes, 1e-10)
    assert_close(condensed.states(moves.ravel()), expected, 1e-12)
    assert_close(condensed.limited @ np.append(1, moves), expected[hold - 1 :: hold] @ rows.T, 1e-12)


def test_a_start_at_a_singular_position_has_the_same_steps_and_reactions(in_both):
    flat = {f"model.points.B{pin}": [pin + 1, 0] for pin in range(3)}
    keys = flat | {"initial.velocity": {f"B{pin}": [0, -2] for pin in range(3)}}
    in_python, in_c = in_both(lambda: dmctrl.simulate(dmctrl.load_rig("double_fourbar", keys), 0.05))
    assert_close(in_c.q, in_python.q, 1e-8)
    assert_close(in_c.reactions[10:], in_python.reactions[10:], 1e-4)


@pytest.mark.parametrize(
    ("rig", "words"),
    [
        (lambda: pendulum(0.01, {"load": 3000}), "moves too far in one step"),
        (lambda: line_rig(STIFFENING, {"g": 2}, 11, 0.02, initial={"velocity": "90*sin(pi*x)"}), "blew up at"),
        (
            lambda: line_rig(STIFFENING, {"g": -2}, 11, 0.1, {"scheme": "midpoint"}, initial={"velocity": "sin(pi*x)"}),
            "has no solution",
        ),
    ],
    ids=["linkage", "explicit", "implicit"],
)
def test_a_step_that_fails_gives_the_same_message(in_both, rig, words):
    def message():
        with pytest.raises(dmctrl.NoSolutionError, match=words) as raised:
            dmctrl.simulate(rig(), 3)
        return str(raised.value)

    in_python, in_c = in_both(message, may_fall_back=True)
    assert in_c == in_python


def test_ctrl_c_ends_a_long_roll_out_near_its_start():
    plant, shares = slider().plant, [0.0]
    plant.system.step(plant.initial_state, np.zeros(0))
    timer = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012 (the signal may come at once)
        timer.start()
        plant.system.rollout(plant.initial_state, np.zeros((5_000_000, 0)), 0.0, shares.append)
    assert 0 <= shares[-1] < 0.5


def test_forces_of_the_wrong_shape_never_reach_c():
    plant = dmctrl.load_rig("cart_pendulum").plant
    for width in (0, 2):
        with pytest.raises(ValueError, match="do not fit"):
            plant.system.rollout(plant.initial_state, np.zeros((3, width)))


def test_neither_names_nor_values_reach_the_source(monkeypatch):
    sources, load = [], native.load
    monkeypatch.setattr(
        native, "load", lambda name, files, *more: sources.extend(files.items()) or load(name, files, *more)
    )

    def generated(**names):
        sources.clear()
        assert np.isfinite(dmctrl.simulate(own_coordinates(**names), 0.05).q).all()
        return [text for name, text in sources if name == "expressions.c"]

    assert generated(value=2.7) == generated()
    awkward = generated(mass="system", x="goto", y="errno", keep="abort")
    words = set(re.findall(r"[A-Za-z_]\w*", re.sub(r"\b[fv]\d+\b", "", "".join(awkward))))
    assert words == {"include", "math", "h", "void", "const", "double", "x", "c", "y"}
    assert not native.failures


def test_every_function_and_its_derivatives_have_numpys_values():
    texts = [f"{name}(a*b)" for name in sorted(expression.RESERVED_NAMES - {"pi", "min", "max"})]
    texts += [
        "min(a, b, 0.2)*a",
        "max(a, -b)*a",
        "abs(sqrt(a) - b)",
        "a**b",
        "pi*a**(-3/2) + a**12/b**3 + 2.5*a**(1/3)",
    ]
    formulas = [expression.parse(text, "ab") for text in texts]
    for _ in range(2):
        formulas += [expression.derivative(formula, expression.symbol("a")) for formula in formulas[-len(texts) :]]
    ((evaluate, constants),) = c_source.compiled([formulas], "ab", {})
    pointer, results = cffi.FFI().from_buffer, np.empty(len(formulas))
    for point in np.array([[0.3, 0.7], [-0.4, 0.4], [0.2, 0.2], [0, 2], [3, -2], [np.nan, 1]]):
        evaluate(*(pointer("double[]", values) for values in (point, constants, results)))
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(results, expression.vectorize(formulas, "ab")(*point), 1e-12, 1e-14)

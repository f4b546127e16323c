"""Any number in a rig file may be an expression in the parameters."""

import math
import random
from pathlib import Path

import pytest

import dmctrl
import extensions
from dmctrl.core.files import Writer
from dmctrl.rigfile import yaml_source
from dmctrl.rigfile.copying import write_changed
from dmctrl.rigfile.loader import examples, parse_settings

RIG = """\
format: 1
model:
  type: string
  parameters: {N: m*g, rho: 6e-3, m: 1, g: 10, L: 0.3, d: L/12}
  grid: {length: L, nodes: L/d + 1}
  step: 1/8000
  damping: {mass: 1.5e-3/rho}
initial: {displacement: 1e-3*sin(pi*x/0.3)}
actuators:
  coil: {at: 0.1*3/4, limit: N/500}  # a share of the tension
sensors:
  eye: {at: L/4, range: pi*1e-3, bits: 2^3 + 2}
loads:
  fan: {at: L/2, tone: sqrt(N/6e-3)/L, amplitude: [1/1000]}
sim:
  sensors: {eye: {at: L/4 + d/10}}
"""


def load(*settings, text=RIG):
    Path("rig.yaml").write_text(text)
    return dmctrl.load_rig("rig.yaml", parse_settings(settings))


def test_numbers_whole_numbers_lists_and_overrides_are_worked_out():
    keys = load("sensors.eye.trip=L/100").resolved()
    assert keys["model"]["grid"] == {"length": 0.3, "nodes": 13}
    assert (keys["actuators"]["coil"]["at"], keys["actuators"]["coil"]["limit"]) == (0.075, 0.02)
    assert [keys["sensors"]["eye"][name] for name in ("range", "bits", "trip")] == [math.pi * 1e-3, 10, 0.003]
    assert keys["loads"]["fan"]["tone"] == [pytest.approx(math.sqrt(10 / 6e-3) / 0.3, rel=1e-15)]
    assert keys["sim"]["sensors"]["eye"]["at"] == 0.0775
    assert keys["model"]["parameters"] == {"N": 10, "rho": 6e-3}


def test_the_model_is_that_of_the_same_numbers_typed():
    rig = load()
    plan = dmctrl.plan(load("plan.steps=2*10", "loads=null"))
    typed = {"type": "string", "parameters": {"N": 10, "rho": 6e-3}, "grid": {"length": 0.3, "nodes": 13}}
    plain = dmctrl.load_rig({"format": 1, "model": typed | {"step": 1.25e-4, "damping": {"mass": 0.25}}})
    assert plan.meta["model_hash"] == plain.meta()["model_hash"]
    assert dmctrl.load_rig(rig.resolved()).meta() == rig.meta()


@pytest.mark.parametrize("name", ["lab_string", "cart_pendulum", "clamped_plate"])
def test_every_number_of_an_example_may_be_an_expression(name):
    generator = random.Random(0)

    def spelt(value):
        if isinstance(value, dict):
            return {name: spelt(entry) for name, entry in value.items()}
        if isinstance(value, list):
            return [spelt(entry) for entry in value]
        is_number = value.lstrip("-")[:1].isdigit() and not set(value) - set("0123456789.e-")
        return generator.choice(["({})*1", "2*({})/2", "{} + 0*pi"]).format(value) if is_number else value

    def numbers(value):
        entries = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
        return [value] * isinstance(value, int | float) if entries is None else [*map(numbers, entries)]

    rig = dmctrl.load_rig(spelt(yaml_source.parse(examples()[name].read_text(encoding="utf-8"), name)[0]))
    assert len(rig.source.formulas) > 10
    plain = dmctrl.load_rig(name)
    assert rig.sim_parameters == plain.sim_parameters  # these may vary in time, so they stay expressions
    assert numbers(rig.resolved() | {"sim": None}) == numbers(plain.resolved() | {"sim": None})


@pytest.mark.usefixtures("registered")
def test_the_plain_floats_and_ints_of_a_users_feature_may_be_expressions():
    coil = {"point": "end", "kind": "coil", "constant": "k/1000"}
    keys = dmctrl.load_rig(extensions.CHAIN, {"model.masses": "20*m", "actuators.push": coil}).resolved()
    assert (keys["model"]["masses"], keys["actuators"]["push"]["constant"]) == (2, 2)


def test_a_changed_parameter_in_the_file_moves_the_numbers():
    for rig in (load("model.parameters.m=2"), dmctrl.load_rig(load(), {"model.parameters.m": 2})):
        assert rig.plant.limits.force.tolist() == [0.04]
    assert load("model.parameters.N=5").plant.limits.force.tolist() == [0.01]  # which leaves m and g idle


def test_a_sweep_sets_a_parameter_as_an_override_does():
    rig = load("loads=null", "sim=null", "sensors.eye.trip=m*1e-3")
    rows = dmctrl.sweep(rig, "s.csv", vary={"model.parameters.m": [0.3, 1]}, controller="none", duration=0.02, jobs=1)
    assert [row["status"] for row in rows["rows"]] == ["trip", "completed"]  # the sensor starts at 0.7 mm


def test_a_simulated_parameter_moves_no_number():
    assert (rig := load("sim.parameters.N=1.5*m*g")).warnings == []
    assert (rig.sim_parameters, rig.plant.limits.force.tolist()) == ({"N": 15}, [0.02])
    assert dmctrl.load_rig(rig.resolved()).sim_parameters == {"N": 15}
    assert "model.damping.mass keeps its value" in load("sim.parameters.rho=7e-3").warnings[0]
    with pytest.raises(dmctrl.InputError, match=r"sim\.parameters\.m: it only gives numbers.*model\.parameters\.N"):
        load("sim.parameters.m=1.1*m")


def test_a_fitted_copy_keeps_each_number_and_every_formula_that_still_gives_it(caplog):
    write_changed(rig := load(), {("model", "parameters", "N"): 12.0}, "fitted.yaml", "Fitted.", Writer("test"))
    text, fitted = Path("fitted.yaml").read_text(), dmctrl.load_rig("fitted.yaml").resolved()
    assert "limit: 0.02}  # a share of the tension" in " ".join(text.split("\n")).replace("   #", "  #")
    assert "nodes: L/d + 1" in text
    assert fitted["model"].pop("parameters") == {"N": 12, "rho": 6e-3}
    assert {**fitted, "model": None} == {**rig.resolved(), "model": None}
    assert "expressions of actuators.coil.limit, loads.fan.tone," in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("limit: N/500", "limit: n/500", r"rig.yaml:10: actuators.coil.limit: .*unknown name 'n'. Did you mean 'N'"),
        ("limit: N/500", "limit: -N", r"rig.yaml:10: actuators.coil.limit: .*too small.*comes from '-N'"),
        ("limit: N/500", "limit: N/(g - 10)", r"rig.yaml:10: actuators.coil.limit: .*not finite"),
        ("limit: N/500", "limit: N*t", r"actuators.coil.limit: .*unknown name 't'"),
        ("limit: N/500", "limit: 20 mN", r"actuators.coil.limit: '20 mN' is not a number. Write one"),
        ("limit: N/500", "limit: open('x')", r"actuators.coil.limit: .*unknown function 'open'"),
        ("[1/1000]", "[1/q]", r"rig.yaml:14: loads.fan.amplitude.0: .*unknown name 'q'"),
        ("L/d + 1", "L/d + 0.5", r"rig.yaml:5: model.grid.nodes: 12.5 is not a whole number.*'L/d \+ 0.5'"),
        ("m: 1,", "m: N/g,", r"rig.yaml:4: model.parameters.m: it depends on itself: m uses N uses m"),
        ("g: 10,", "g: nan,", r"rig.yaml:4: model.parameters.g: nan is not a finite number"),
        ("g: 10,", "g: 10, spare: 2*g,", r"model.parameters.spare: no expression uses"),
        ("  parameters:", "  parameter:", r"model.parameter: unknown key"),
    ],
)
def test_a_mistake_is_named_where_it_stands(old, new, message):
    with pytest.raises(dmctrl.InputError, match=message):
        load(text=RIG.replace(old, new))

import random
import re
from pathlib import Path

import pytest

import dmctrl
from dmctrl.rigfile.loader import examples, parse_settings

CLEAN = examples()["paper_sim2"].read_text()


def load(content):
    Path("rig.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return dmctrl.load_rig("rig.yaml")


def edited(old, new):
    assert old in CLEAN
    return CLEAN.replace(old, new, 1)


@pytest.mark.parametrize("name", ["lab_string", "paper_mpc", "paper_sim1", "paper_sim2"])
def test_examples_load_and_their_resolved_form_loads_the_same(name):
    rig = dmctrl.load_rig(name, {"sim.actuators.left.gain": 0.9})
    assert dmctrl.load_rig(rig.resolved()).meta() == rig.meta()


SAVED_AS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "code page": ("# \N{MICRO SIGN}m\n" + CLEAN).encode("cp1252"),
    "document markers": f"---\n{CLEAN}...\n",
    "tabs between tokens": CLEAN.replace(": ", ":\t").replace("\n", "\t\n") + "\t\n",
    "no-break spaces": CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
    "exponent": edited("step: 0.01", "step: 1e-2"),
    "leading zero": edited("nodes: 50", "nodes: 050"),
    "whole float": edited("steps: 300", "steps: 3e2"),
    "quoted": edited("step: 0.01", "step: '0.01'"),
    "letter case": edited("type: string", "type: String"),
    "empty section": CLEAN + "sim:\n",
    "merge": edited("left: {node: 2, limit", "left: &coil {node: 2, limit").replace(
        "{node: 49, limit: 20, full_scale: 20}", "{<<: *coil, node: 49}"
    ),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(content):
    assert load(content).meta() == dmctrl.load_rig("paper_sim2").meta()


def test_names_that_yaml_would_take_for_booleans_stay_names():
    assert list(
        load(CLEAN.replace("  left: {node", "  on: {node").replace("  right: {node", "  no: {node")).actuators
    ) == ["on", "no"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("limit: 20", "limt: 20", "rig.yaml:13: actuators.left.limt: unknown key. Did you mean 'limit'?"),
        ("step: 0.01", "stepp: 0.01", "rig.yaml:7: model.stepp: unknown key. Did you mean 'step'?"),
        ("b: 1000", "B: 1000", "rig.yaml:22: plan.cost.B: unknown key. Did you mean 'b'?"),
        ("  step: 0.01\n", "", "rig.yaml:3: model.step: this key is required"),
        (
            "  step: 0.01\n",
            "  step: 0.01\n  step: 0.02\n",
            "rig.yaml:8: model.step: duplicate key, first given on line 7",
        ),
        ("step: 0.01", "step: 0.04", "rig.yaml:7: model.step: a step of 0.04 s is unstable"),
        ("step: 0.01", "step: .nan", "rig.yaml:7: model.step: .nan is not a finite number"),
        ("step: 0.01", "step: 10 ms", "'10 ms' is not a number"),
        ("step: 0.01", "step: 1:30", "'1:30' is not a number"),
        ("step: 0.01", "step:", "nothing is given"),
        ("limit: 20", "limit: 2,5", "rig.yaml:13: '5' has no value. Inside braces a comma ends a value"),
        ("limit: 20", "limit: -2", "actuators.left.limit: '-2' is too small"),
        ("limit: 20", "limit: 30", "more than the full_scale"),
        ("limit: 20", "gain: 0", "must not be zero"),
        ("limit: 20", "channel: 1", "'left' has channel 1 too"),
        ("node: 2,", "node: 51,", "rig.yaml:13: actuators.left.node: node 51 is off the grid"),
        ("node: 2,", "node: 0,", "node 0 is off the grid"),
        ("node: 2,", "at: 5,", "5 m is off the grid"),
        ("node: 2,", "node: 1,", "actuators.left.node: this is a fixed node"),
        ("node: 2,", "at: 4.9,", "this is a fixed node"),
        ("node: 2,", "node: 2, at: 0.1,", "either 'node' or 'at'"),
        ("node: 2,", "node: 2.5,", "not a whole number"),
        ("nodes: 50", "nodes: 1e9", "past the limit"),
        ("N: 1.0", "n: 1.0", "model.parameters.n: no expression uses this parameter. Did you mean 'N'?"),
        (", N: 1.0", "", "a string needs 'N'"),
        ("N: 1.0", "N: -1", "tension"),
        ("N: 1.0", "N: 1, x: 2", "already has a meaning"),
        ("type: string", "type: strng", "Did you mean 'string'?"),
        ("  type: string\n", "", "either 'type'"),
        ("left: fixed", "left: loose", "Choose from: fixed, clamped, pinned, free."),
        ("displacement: sin(3*pi*x", "displacement: sin(3*pi*y", "rig.yaml:10: initial.displacement: unknown name 'y'"),
        ("  second_step", "  velocity: 0\n  second_step", "already fixes the velocity"),
        ("settle_step: 200", "settle_step: 301", "past the last step"),
        ("type: replay", "period: 0.015", "not a whole multiple"),
        ("type: replay", "type: replay\nlink: {baud: 9600}", "link.baud: a period of 0.01 s needs 27 bytes"),
        ("type: replay", "type: replay\nlink: {watchdog: 0.01}", "2 to 65535 periods"),
        ("type: replay", "type: replay\nsim: {parameters: {rh: 1}}", "Did you mean 'rho'?"),
        ("type: replay", "type: replay\nsim: {sensors: {midle: {noise: 1}}}", "Did you mean 'middle'?"),
        ("type: replay", "type: replay\nsim: {sensors: {middle: {nois: 1}}}", "Did you mean 'noise'?"),
        ("type: replay", "type: replay\nsim: {disturbances: [{t: 1, velocty: x}]}", "Did you mean 'velocity'?"),
        ("type: replay", "type: replay\nsim: {initial: {velocty: x}}", "Did you mean 'velocity'?"),
        ("format: 1", "format: 2", "Upgrade dmctrl"),
        ("format: 1", "", "Add it as format: 1"),
        ("  step", "\tstep", "rig.yaml:7: a tab indents this line"),
        ("nodes: 50}", "nodes: 50", "not valid YAML"),
        ("step: 0.01", "step: !!python/object/apply:os.getcwd []", "has no meaning in a rig"),
        ("format: 1", "format: 1\n---", "second YAML document"),
        ("format: 1", "format: &a [*a]", "no anchor"),
    ],
)
def test_a_mistake_is_named_with_its_place(old, new, message):
    with pytest.raises(dmctrl.InputError, match=re.escape(message)):
        load(edited(old, new))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no keys"),
        ("- a\n- b\n", "holds no keys"),
        (bytes(range(256)), "not YAML text"),
        ("#" * 300_000, "256 KiB"),
        ("a: " + "[" * 5000, "nest"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "20000 values"),
    ],
    ids=["empty", "list", "binary", "large", "deep", "aliases"],
)
def test_what_is_not_a_rig_is_refused(content, message):
    with pytest.raises(dmctrl.InputError, match=message):
        load(content)


def test_set_overrides_adds_and_removes():
    settings = ["model.parameters.N=2e0", "sensors.middle=null", "sim.initial.displacement=min(x, 1)"]
    settings += ["actuators.left={at: 0.25, limit: 3}", "sim.disturbances=[{t: 1}]", "sim.disturbances.0.t=2"]
    keys = dmctrl.load_rig("paper_sim2", parse_settings(settings)).resolved()
    assert keys["model"]["parameters"]["N"] == 2
    assert list(keys["sensors"]) == ["left", "right"]
    assert keys["sim"]["initial"] == {"displacement": "min(x, 1)"}
    assert (keys["actuators"]["left"]["at"], keys["sim"]["disturbances"][0]["t"]) == (0.25, 2)


def test_set_changes_one_use_of_an_alias_only():
    load(edited("middle: {", "middle: &eye {").replace("right: {node: 49, range: 2}", "right: *eye"))
    sensors = dmctrl.load_rig("rig.yaml", {"sensors.right.node": 30}).sensors
    assert (sensors["middle"].node, sensors["right"].node) == (19, 30)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("model.step", "dotted.key=value"),
        ("model.step=", "dotted.key=value"),
        ("model.stp=1", "paper_sim2 (--set): model.stp: unknown key. Did you mean 'step'?"),
        ("actuators.left.limt=null", "Did you mean 'limit'?"),
        ("contrl.delay=1", "Did you mean 'control'?"),
        ("model.step.x=1", "model.step has no such entry"),
        ("model.step=nan", "not a finite number"),
        ("model.grid={length: 1", "not valid YAML"),
    ],
)
def test_a_bad_set_is_named(setting, message):
    with pytest.raises(dmctrl.InputError, match=re.escape(message)):
        dmctrl.load_rig("paper_sim2", parse_settings([setting]))


def test_mutated_files_load_or_give_a_message():
    generator = random.Random(0)
    pieces = [*"{}[]:,-&*!|>'\"#%@? \t\n019.e\0\\", "null", "<<", "&a ", "*a", "1e400", "é", "\n  ", "\n- "]
    refused = 0
    for _ in range(600):
        at = generator.randrange(CLEAN.index("format"), len(CLEAN))
        text = (
            CLEAN[:at]
            + "".join(generator.choices(pieces, k=generator.randrange(3)))
            + CLEAN[at + generator.randrange(4) :]
        )
        try:
            load(text)
        except dmctrl.InputError as error:
            refused += str(error).startswith("rig.yaml")
    assert 400 < refused < 600

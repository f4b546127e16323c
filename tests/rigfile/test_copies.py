from pathlib import Path

import pytest

import dmctrl
from dmctrl.core.files import Writer
from dmctrl.rigfile.copying import write_changed
from dmctrl.rigfile.loader import examples

RIG = """\
# My string, in µm.
format: 1
actuators:
    on: &coil {at: 0.04, limit: 2e-2}  # the old coil
    no: {<<: *coil, at: 0.92}
sensors:
    eye: &eye
        at: 0.04  # by the ruler
        noise: 5e-6
    twin: *eye

# Measured in May.
model:
    type: string
    parameters: {rho: 6e-3, N: 010}  # N is a guess
    grid:
        length: '1.0'
        nodes: 11
    step: 2.5e-4
control:
    type: mpc
    horizon: 25  # long enough

# The cable is short.
link:
    baud: 1000000
sim:
"""
TENSION = ("model", "parameters", "N")


def copied(text, changes, overrides=None, output="copy.yaml"):
    """The copy's text, which must load as the rig does with the changes."""
    Path("rig.yaml").write_text(text, encoding="utf-8")
    rig = dmctrl.load_rig("rig.yaml", overrides)
    write_changed(rig, changes, output, "A copy.", Writer("test"))
    expected = dmctrl.load_rig(rig, {".".join(key): value for key, value in changes.items()})
    assert dmctrl.load_rig(output).stated_keys() == expected.stated_keys()
    return Path(output).read_text(encoding="utf-8").removeprefix("# A copy.\n")


def test_only_the_changed_and_overridden_values_differ():
    text = copied(RIG, {TENSION: 9.5, ("control", "horizon"): 30}, {"model.grid.nodes": 21})
    assert text == RIG.replace("010", "9.5").replace("25 ", "30 ").replace("nodes: 11", "nodes: 21")


def test_new_keys_end_their_section_above_the_comments_of_the_next():
    text = copied(RIG, {("control", "cost"): {"a": 1.0, "c": 1e-5}, ("control", "modes"): 4})
    assert text == RIG.replace("enough\n", "enough\n    cost: {a: 1.0, c: 1.0e-05}\n    modes: 4\n")


@pytest.mark.parametrize(
    "changes",
    [
        {("actuators", "on", "limit"): 0.5},
        {("actuators", "on", "gain"): 0.5},
        {("actuators", "no", "limit"): 0.5},
        {("actuators", "no", "limit"): None},
        {("sensors", "eye", "at"): 0.5},
        {("sensors", "eye", "gain"): 0.5},
        {("sensors", "twin", "at"): 0.5},
        {("sensors", "twin", "gain"): 0.5},
        {("sensors", "eye"): None},
        {("control",): None},
        {("sim", "seed"): 3},
    ],
    ids=str,
)
def test_a_change_reaches_no_other_key_through_an_alias_and_spares_the_other_comments(changes):
    text = copied(RIG, changes)
    assert [text.count(words) for words in ("in µm", "old coil", "in May", "a guess", "is short")] == [1] * 5


def test_the_keys_of_a_replaced_controller_are_removed():
    assert "horizon: null" in copied(RIG, {}, {"control.type": "damping"})


@pytest.mark.parametrize(
    "text",
    [RIG.replace("format", "---\nformat") + "...\n", RIG.replace(": ", ":\t"), RIG.replace("\n", "\r\n")],
    ids=range(3),
)
def test_comments_survive_in_a_file_as_people_save_it(text):
    assert copied(text, {TENSION: 9}).count("#") == RIG.count("#")


@pytest.mark.parametrize("name", examples())
def test_a_template_keeps_its_words(name):
    dmctrl.init_rig(name, "template.yaml")
    text = Path("template.yaml").read_text(encoding="utf-8")
    assert copied(text, {}).split() == text.split()


def test_a_table_is_found_from_the_folder_of_the_copy(monkeypatch):
    Path("pluck.csv").write_text("x,u\n0.3,0.005\n0.6,0.002\n")
    Path("fits").mkdir()
    text = RIG + "initial: {displacement: pluck.csv}\n"
    assert copied(text, {}) == text
    copied(text, {}, output="fits/copy.yaml")
    monkeypatch.chdir("fits")
    assert Path(dmctrl.load_rig("copy.yaml").stated_keys()["initial"]["displacement"]).exists()


def test_a_rig_with_no_file_is_written_plainly(caplog):
    Path("rig.yaml").write_text(RIG, encoding="utf-8")
    rig = dmctrl.load_rig("rig.yaml")
    Path("rig.yaml").unlink()
    for source in (dmctrl.load_rig(rig.stated_keys()), rig):
        write_changed(source, {TENSION: 9}, "copy.yaml", "A copy.", Writer("test"))
        assert (
            dmctrl.load_rig("copy.yaml").stated_keys() == dmctrl.load_rig(rig, {"model.parameters.N": 9}).stated_keys()
        )
    assert caplog.messages == ["copy.yaml has the keys of rig.yaml, but not its comments."]

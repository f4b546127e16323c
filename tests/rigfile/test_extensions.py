"""Registering a user's features."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tomli

import dmctrl
import extensions
from helpers import cli
from manual import block

pytestmark = pytest.mark.usefixtures("registered")


def test_a_users_model_has_its_closed_form_frequencies():
    expected = np.sqrt(2000 / 0.1) / np.pi * np.sin((2 * np.arange(1, 4) - 1) * np.pi / 14)
    np.testing.assert_allclose(dmctrl.check(extensions.CHAIN)["frequencies_hz"], expected)


def test_other_units_change_no_motion():
    keys = {"actuators.push": {"point": "end", "kind": "coil", "constant": 4, "limit": 0.125}}
    keys["sensors.eye"] = {"point": "end", "kind": "laser", "range": 5, "noise": 1e-3}
    plain, scaled = (
        dmctrl.run_lockstep(dmctrl.load_rig(extensions.CHAIN, extra_keys), duration=0.6) for extra_keys in ({}, keys)
    )
    np.testing.assert_allclose(scaled.sensors["eye"], 1e3 * plain.sensors["eye"], atol=2e-3)
    assert scaled.meta["actuators"][0]["unit"] == "A"


def test_a_users_law_has_its_own_key_and_no_other_reads_it():
    def ratio(drag):
        rig = dmctrl.load_rig(extensions.CHAIN, {"control": {"type": "skyhook", "drag": drag}})
        return dmctrl.check(rig)["closed_loop_damping_ratios"][0]

    omega = 2 * np.pi * dmctrl.check(extensions.CHAIN)["frequencies_hz"][0]
    assert ratio("4") - ratio("2") == pytest.approx(1 / omega, rel=0.02)
    with pytest.raises(dmctrl.InputError, match=r"control\.drag: the controller 'mpc' ignores.* to skyhook"):
        dmctrl.check(dmctrl.load_rig(extensions.CHAIN, {"control.drag": 1}))


class Clashing(dmctrl.ControlLaw):
    class Options(dmctrl.ControlLaw.Options):
        horizon: str = "far"


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("mpc", extensions.Skyhook, "built in"),
        ("My Law", extensions.Skyhook, "lower-case"),
        ("sim", extensions.Loopback, "cannot be registered"),
        ("thing", dict, "Give a subclass"),
        ("thing", type("Empty", (dmctrl.Device,), {}), "no method open, read, write"),
        ("thing", type("Empty", (dmctrl.Transducer,), {}), "needs a 'unit'"),
        ("thing", Clashing, "'mpc' gives the key 'horizon' another meaning"),
    ],
)
def test_what_cannot_be_registered_is_named(name, kind, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.register(name, kind)


def test_a_command_finds_an_installed_extension():
    """The coil and its entry point are the manual's."""
    ((group, entries),) = tomli.loads(block("pieces", "entry-points"))["project"]["entry-points"].items()
    Path("lab-1.dist-info").mkdir()
    Path("lab-1.dist-info/METADATA").write_text("Name: lab\nVersion: 1\n")
    lines = [f"[{group}]", "chain = extensions:Chain", *(f"{name} = {place}" for name, place in entries.items())]
    Path("lab-1.dist-info/entry_points.txt").write_text("\n".join(lines))
    Path("mylab").mkdir()
    Path("mylab/drives.py").write_text(block("pieces", "class Coil").partition("class Skyhook")[0])
    coil = {"point": "end", "kind": "coil", "constant": 4, "limit": 0.2}
    Path("rig.yaml").write_text(json.dumps(extensions.CHAIN | {"actuators": {"push": coil}}))
    folders = [str(Path.cwd()), str(Path(extensions.__file__).parent), os.environ.get("PYTHONPATH", "")]
    done = cli("simulate", "rig.yaml", "--duration", 0.01, env=os.environ | {"PYTHONPATH": os.pathsep.join(folders)})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("matrices", "message"),
    [
        (lambda: (1, -1, 1), "damping matrix feeds"),
        (lambda: (0, 0, 1), "not positive definite"),
        (lambda: (np.eye(2), np.eye(2), [[1, 2], [3, 4]]), "stiffness matrix is not finite, symmetric"),
        (lambda: (1, 0, 1 + 0.1j), "Cannot cast"),
        (lambda: (1, 1), "not enough values"),
        (lambda: {}["m"], r"KeyError at test_extensions\.py"),
    ],
)
def test_bad_matrices_are_refused(matrices, message):
    dmctrl.register("mine", type("Mine", (dmctrl.MatrixModel,), {"matrices": lambda *_: matrices()}))
    with pytest.raises(dmctrl.InputError, match=f"rig: model: .*{message}"):
        dmctrl.load_rig({"format": 1, "model": {"type": "mine", "step": 0.01}})


def test_a_scale_that_is_no_method_is_refused():
    dmctrl.register("mine", type("Mine", (extensions.Laser,), {"scale": 1e3}))
    with pytest.raises(dmctrl.InputError, match=r"sensors\.eye: its transducer's scale\(\) raised TypeError"):
        dmctrl.load_rig(extensions.CHAIN, {"sensors.eye.kind": "mine"})

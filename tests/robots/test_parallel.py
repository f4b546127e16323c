"""A platform's mobility, singularities and workspace, against its geometry."""

from pathlib import Path

import numpy as np

import dmctrl
from helpers import cli


def platform(example, keys=None):
    return dmctrl.check(dmctrl.load_rig(example, {"control": {"type": "none"}, **(keys or {})}))["platform"]


def test_on_its_slides_the_platform_only_translates_and_is_never_singular():
    found = platform("three_limbs")
    assert (found["mobility"], found["only_translates"], found["largest_rotation"] < 1e-9) == (3, True, True)
    workspace = found["workspace"]
    np.testing.assert_allclose(np.ptp(workspace["places"], axis=0), 0.3, atol=2 * workspace["spacing"])
    np.testing.assert_allclose([workspace["serial"], workspace["parallel"]], np.sqrt(0.5), atol=1e-9)
    assert not any(workspace["past_a_singularity"])


def test_on_its_pins_it_is_singular_where_its_lower_links_lie_in_one_plane():
    workspace = platform("three_limbs", {f"actuators.{a}.joint": f"swing_{a}" for a in "xyz"})["workspace"]
    places, lower = np.array(workspace["places"]), np.zeros((len(workspace["places"]), 3, 3))
    for limb in range(3):
        plane = [(limb + 1) % 3, (limb + 2) % 3]
        end = places[:, plane] @ [1, 1j] - 0.05
        bend = np.arccos((0.09 + np.abs(end) ** 2 - 0.0925) / (0.6 * np.abs(end)))
        link = end - 0.3 * np.exp(1j * (np.angle(end) - bend))
        lower[:, limb, plane] = np.column_stack([link.real, link.imag])
    volumes = np.linalg.det(lower)
    assert workspace["past_a_singularity"] == (volumes * volumes[0] < 0).tolist()
    assert any(workspace["past_a_singularity"])
    assert np.argmin(workspace["parallel"]) in np.argsort(np.abs(volumes))[:10]


def test_a_five_bar_is_singular_when_it_is_stretched():
    found = platform("five_bar", {"initial": {"position": {"pen": [0, np.sqrt(0.24) - 1e-7]}, "hold": ["pen"]}})
    assert [name for name, distance in found["distances"].items() if distance < 0.01] == ["serial"]


def test_a_five_bars_workspace_lies_between_its_circles():
    found = platform("five_bar")
    assert (found["mobility"], found["only_translates"], min(found["distances"].values()) > 0.1) == (2, False, True)
    reach = np.abs(np.array(found["workspace"]["places"]) @ [1, 1j] - [[-0.1], [0.1]])
    assert 0.1 < reach.min() < 0.15 < 0.48 < reach.max() <= 0.5


def test_check_prints_and_draws_it():
    done = cli("check", "five_bar", "--controller", "none", "--plot", "map.png")
    assert "has a mobility of 2, and can turn" in done.stdout
    assert Path("map.png").stat().st_size > 10_000

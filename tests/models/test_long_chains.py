"""Linkages of many bodies, whose steps are solved as one band."""

import numpy as np
import pytest
from scipy import special

import dmctrl
from dmctrl.mechanics.multibody.compiled import parts
from helpers import linkage_rig


def chain(count, way=(0, -1), joint=None, **sections):
    """Of 1 m and 1 kg, from a pin."""
    points = {f"p{at}": [share * at / count for share in way] for at in range(count + 1)}
    bodies = {f"b{at}": {"points": [f"p{at}", f"p{at + 1}"], "mass": 1 / count} for at in range(count)}
    names = ["ground", *bodies]
    joints = {
        f"j{at}": {"type": "revolute", "bodies": names[at : at + 2], "point": f"p{at}", **joint}
        for at in range(count if joint else 0)
    }
    return linkage_rig(
        {"gravity": [0, -9.81], "points": points, "ground": ["p0"], "bodies": bodies, "joints": joints},
        2e-4,
        **sections,
    )


def test_200_links_swing_as_a_hanging_rope_and_the_pin_bears_them():
    root = special.jn_zeros(0, 1)[0]
    omega, shape = root / 2 * np.sqrt(9.81), special.j0(root * np.sqrt(1 - np.arange(201) / 200))
    rig = chain(200, initial={"velocity": {f"p{at}": [1e-3 * shape[at], 0] for at in range(1, 201)}})
    motion = dmctrl.simulate(rig, 0.4)
    np.testing.assert_allclose(motion.points["p200"][:, 0], 1e-3 * np.sin(omega * motion.t) / omega, atol=3e-8)
    np.testing.assert_allclose(motion.reactions[-1, motion.meta["reactions"].index("b0.p0"), 1], 9.81, rtol=1e-5)


def test_a_long_chain_finds_its_rest_from_level():
    hertz = dmctrl.check(chain(60, (1, 0)))["frequencies_hz"][:2]
    np.testing.assert_allclose(hertz, special.jn_zeros(0, 2) / 2 * np.sqrt(9.81) / (2 * np.pi), rtol=1e-3)


def test_more_bodies_are_refused():
    with pytest.raises(dmctrl.InputError, match=r"model\.bodies.*200"):
        chain(201)


@pytest.mark.parametrize("joint", [{"damping": 1e-3, "friction": 1e-3}, {"coulomb": 0.02}])
def test_the_band_and_the_null_space_take_the_same_steps(monkeypatch, joint):
    motions = []
    for cost in (0, np.inf):
        monkeypatch.setattr(parts, "_BAND_COST", cost)
        motions.append(dmctrl.simulate(chain(6, (1, 0), joint), 0.1))
    np.testing.assert_allclose(motions[0].q, motions[1].q, atol=1e-9)
    np.testing.assert_allclose(motions[0].reactions, motions[1].reactions, atol=1e-4)

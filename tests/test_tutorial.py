import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import yaml

from helpers import cli_json


def test_the_tutorial_finds_the_rigs_secrets_and_damps_it():
    page = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")
    said = []
    for kind, block in re.findall(r"(?s)```(\w+)\n(.*?)```", page):
        if kind == "yaml":
            Path("rig.yaml").write_text(Path("rig.yaml").read_text().partition("\nsim:")[0] + f"\n{block}")
        else:
            said += [cli_json(*shlex.split(line)[1:]) for line in block.splitlines()]
    _, checked, _, modes, fitted, tuned, damped, _ = said

    assert checked["margins"]["stiffness"][0] > 0.75
    np.testing.assert_allclose(modes["frequencies_hz"][:3], np.sqrt(7.5 / 6e-3) / 2 * np.arange(1, 4), rtol=3e-3)
    rig = yaml.safe_load(Path("tuned.yaml").read_text())
    assert rig["model"]["parameters"]["N"] == pytest.approx(7.5, rel=5e-3)
    assert [each["gain"] for each in rig["actuators"].values()] == pytest.approx([-1, 0.7], rel=0.05)
    for key, truth in (("model.damping.mass", 0.25), ("actuators.right.gain", 0.7), ("delay", 0)):
        assert fitted["fitted"][key]["value"] == pytest.approx(truth, abs=5 * fitted["fitted"][key]["error"])
    assert tuned["control"].items() <= rig["control"].items()
    assert damped["energy_ratio"] < 1e-3
    assert all(Path(name).stat().st_size > 10_000 for name in ("check.png", "fit.png", "damped.png"))

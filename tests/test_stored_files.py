"""Files as each format's version stored them. A release that cannot use one has broken its promise."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import io, sparse

import dmctrl
from dmctrl.planning.trajectory import load_trajectory

STORED = Path(__file__).parent / "fixtures"
RIG, LINKAGE = STORED / "rig-1.yaml", STORED / "linkage-1.yaml"
# Seven lumped masses on a string, and a slender rod on a pin.
STRING_HZ = np.sqrt(10) / (0.1 * np.pi) * np.sin(np.arange(1, 8) * np.pi / 16)
ARM_HZ = np.sqrt(1.5 * 9.81 / 0.4) / (2 * np.pi)


def test_rig_files_mean_what_they_did():
    assert_allclose(dmctrl.check(RIG)["frequencies_hz"], STRING_HZ)
    assert_allclose(dmctrl.load_rig(LINKAGE).plant.model.modes.frequencies_hz, [ARM_HZ])


@pytest.mark.parametrize(
    ("rig", "name"),
    [(RIG, "plan-1.npz"), (LINKAGE, "linkage-plan-1.npz"), (STORED / "flexible-1.yaml", "flexible-plan-1.npz")],
)
def test_a_plan_is_still_its_rigs_optimum_and_still_runs(rig, name):
    stored = dmctrl.load_plan(STORED / name)
    again = dmctrl.plan(stored.meta["rig"])
    assert_allclose(again.force, stored.force, atol=1e-4 * np.abs(stored.force).max())
    with np.load(STORED / name) as old:
        again.save("again.npz")
        with np.load("again.npz") as new:
            assert {key: old[key].shape for key in old}.items() <= {key: new[key].shape for key in new}.items()
    for output, values in stored.outputs.items():
        assert_allclose(again.outputs[output], values, atol=1e-3 * np.abs(values).max())
    assert stored.meta.keys() <= again.meta.keys()

    log = dmctrl.run_lockstep(rig, "replay", plan=STORED / name)
    assert_allclose(log.U, stored.U[1:], atol=2e-3 * np.abs(stored.U).max())


def test_a_simulation_opens_and_is_drawn():
    stored = load_trajectory(STORED / "simulation-1.npz")
    assert_allclose(stored.U[:, 4], 0.01 * np.cos(2 * np.pi * STRING_HZ[0] * stored.t), atol=2e-4)
    dmctrl.plot(STORED / "simulation-1.npz", "free.svg")
    assert "<svg" in Path("free.svg").read_text(encoding="utf-8")


def test_a_plans_table_is_written_alike_and_serves_as_a_target():
    stored = dmctrl.load_plan(STORED / "plan-1.npz")
    stored.save_csv("plan.csv")
    assert Path("plan.csv").read_text() == (STORED / "plan-1.csv").read_text()
    tracking = dmctrl.plan(dmctrl.load_rig(RIG, {"plan.target": str(STORED / "plan-1.csv")}))
    assert_allclose(tracking.target, stored.U, atol=1e-12)


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_matrices_are_written_as_they_were(suffix):
    def read(path):
        if suffix == ".mat":
            return io.loadmat(path, squeeze_me=True, spmatrix=False)
        with np.load(path) as f:
            parts = {name: (f[f"{name}_data"], f[f"{name}_indices"], f[f"{name}_indptr"]) for name in "JRQB"}
            return {**f, **{name: sparse.csr_array(arrays, f[f"{name}_shape"]) for name, arrays in parts.items()}}

    dmctrl.port_hamiltonian(RIG).save(f"new{suffix}")
    old, new = read(STORED / f"matrices-1{suffix}"), read(f"new{suffix}")
    assert old.keys() <= new.keys()
    assert (old["format"], json.loads(str(old["meta"]))["form"]) == (1, "geometric")
    for name in "JRQB":
        assert_allclose(new[name].toarray(), old[name].toarray())
    rates = np.linalg.eigvals((old["J"] @ old["Q"]).toarray()).imag
    assert_allclose(np.sort(rates)[7:] / (2 * np.pi), STRING_HZ)


def test_a_launch_file_runs():
    assert dmctrl.launch(STORED / "launch-1.yaml", {"duration": "0.2"})["stop_reason"] == "completed"
    assert dmctrl.load_log("run.mcap").result["ticks"] == 20

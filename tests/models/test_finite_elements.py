"""`model.type: matrices`, against closed forms and against direct solves of the whole matrices."""

import random
from pathlib import Path

import h5py
import numpy as np
import pytest
import skfem
from scipy import io, linalg, sparse
from scipy.sparse.linalg import eigsh, spsolve
from skfem.helpers import dot
from skfem.models.elasticity import lame_parameters, linear_elasticity

import dmctrl
from dmctrl.jobs.running import run_in_process
from dmctrl.tables.matrix_files import read_matrix

FILES = {"mass": "M.mtx", "stiffness": "K.mtx"}


def rig_of(mass=None, stiffness=None, model=None, precision=None, **sections):
    for name, matrix in (("M.mtx", mass), ("K.mtx", stiffness)):
        if matrix is not None:
            io.mmwrite(name, sparse.coo_array(matrix), precision=precision, symmetry="general")
    return dmctrl.load_rig(
        {"format": 1, "model": {"type": "matrices", "step": 1e-3} | FILES | (model or {}), **sections}
    )


def springs(count, free=False):
    """Of 1e6 N/m in a row, held at both ends or at neither."""
    diagonal = np.full(count, 2.0) - free * np.isin(np.arange(count), (0, count - 1))
    return 1e6 * sparse.diags_array(
        [diagonal, -np.ones(count - 1), -np.ones(count - 1)], offsets=[0, 1, -1], format="csr"
    )


def hertz(rig):
    return rig.plant.modes().frequencies_hz


def solid(held=True):
    """A steel bar of 0.5 by 0.03 by 0.03 m, whose bending modes come in pairs."""
    mesh = skfem.MeshHex.init_tensor(np.linspace(0, 0.5, 31), *[np.linspace(0, 0.03, 3)] * 2)
    basis = skfem.Basis(mesh, skfem.ElementVector(skfem.ElementHex1()), intorder=3)
    M = skfem.BilinearForm(lambda u, v, _: 7850 * dot(u, v)).assemble(basis)
    K = linear_elasticity(*lame_parameters(2.1e11, 0.3)).assemble(basis)
    return skfem.condense(M, K, D=basis.get_dofs(lambda x: x[0] == 0), expand=False) if held else (M, K)


@pytest.mark.parametrize("count", [3, 200, 3000])
def test_a_chain_has_its_closed_form_frequencies(count):
    true = 1e3 / np.pi * np.sin(np.pi * np.arange(1, 11) / (2 * count + 2))[:count]
    np.testing.assert_allclose(hertz(rig_of(sparse.eye_array(count), springs(count), {"modes": 12})), true, rtol=1e-8)


@pytest.mark.parametrize("masses", [5, 900])
def test_nodes_without_mass_and_rigid_motion_are_ordinary(masses):
    mass = sparse.diags_array((np.arange(4 * masses - 3) % 4 == 0) * 1.0)
    true = 500 / np.pi * np.sin(np.pi * np.arange(10) / (2 * masses))[:masses]
    np.testing.assert_allclose(hertz(rig_of(mass, springs(4 * masses - 3, free=True), {"modes": 12})), true, rtol=1e-8)


def test_a_mass_between_two_nodes_has_one_mode():
    assert hertz(rig_of(np.full((2, 2), 0.25), 1e4 * np.eye(2))) == pytest.approx([np.sqrt(2e4) / (2 * np.pi)])


@pytest.mark.parametrize("digits", [None, 8])
def test_a_free_solid_has_six_rigid_modes_also_from_rounded_files(digits):
    M, K = solid(held=False)
    true = np.sqrt(linalg.eigh(K.toarray(), M.toarray(), eigvals_only=True, subset_by_index=(6, 9))) / (2 * np.pi)
    listed = hertz(rig_of(M, K, {"modes": 12}, digits))
    np.testing.assert_allclose(listed, [0] * 6 + list(true), rtol=1e-3 if digits else 1e-7)


@pytest.mark.parametrize(("mass", "spring"), [(0, 0), (0, 1), (1, 1), (1, 1e30)])
def test_a_support_may_be_marked_in_any_usual_way(mass, spring):
    M, K = sparse.block_diag([[[mass]], sparse.eye_array(20)]), sparse.block_diag([[[spring]], springs(20)])
    np.testing.assert_allclose(hertz(rig_of(M, K)), hertz(rig_of(sparse.eye_array(20), springs(20))), rtol=1e-8)


@pytest.mark.parametrize(("kind", "power"), [("displacement", 0), ("acceleration", 2)])
def test_a_few_modes_with_the_static_correction_give_the_whole_models_response(kind, power):
    (M, K), at = solid(), np.array([5.0, 60, 140])
    push, vertical = K.shape[0] // 3 // 3 * 3 + 2, np.arange(K.shape[0]) % 3 == 2
    np.savez("more.npz", up=vertical * 1.0)
    io.mmwrite("C.mtx", 30 * M)
    channels = {"actuators": {"a": {"dof": push + 1}}, "sensors": {"s": {"point": "p", "kind": kind}}}
    model = {"modes": 4, "viscous": "C.mtx", "influence": "more.npz:up", "points": {"p": push + 1}}
    rig = rig_of(M, K, model, loads={"floor": {"kind": "base", "tone": 9, "amplitude": 1}}, **channels)
    for source, force in (("a", np.eye(K.shape[0])[push]), ("floor", -M @ vertical)):
        true = [spsolve((K + (30 * s + s**2) * M).tocsc(), force + 0j)[push] * s**power for s in 2j * np.pi * at]
        true = np.array(true) + (source == "floor" and power == 2)
        np.testing.assert_allclose(dmctrl.frf(rig, source, "s", at=at)["magnitude"], np.abs(true), rtol=3e-3)


def test_the_plant_and_the_design_model_hold_the_whole_models_static_deflection():
    channels = {"actuators": {"a": {"dof": 7}}, "sensors": {"s": {"dof": 7, "bandwidth": 100}}}
    plant = rig_of(sparse.eye_array(99), springs(99), {"modes": 5, "damping": {"ratios": 0.02}}, **channels).plant
    for model in (plant.linearize(), plant.linearize(modes=2)):
        gain = model.C @ np.linalg.solve(np.eye(len(model.A)) - model.A, model.B)
        assert gain.item() == pytest.approx(7 * 93 / 100 / 1e6, rel=1e-5)


def test_a_small_model_keeps_its_degrees_of_freedom_and_a_plan_notices_other_matrices():
    sections = {
        "initial": {"displacement": {"dof1": 1e-3, "2": 0}},
        "actuators": {"a": {"dof": 2}},
        "plan": {"steps": 40},
    }
    plan = dmctrl.plan(rig_of(np.eye(2), springs(2), **sections))
    assert (plan.meta["coordinates"], plan.q[0].tolist()) == (["dof1", "dof2"], pytest.approx([1e-3, 0], abs=1e-12))
    with pytest.raises(dmctrl.InputError, match="made for another model"):
        dmctrl.simulate(rig_of(np.eye(2), 1.001 * springs(2), **sections), forces=plan)


def test_modes_of_one_frequency_do_not_depend_on_the_search():
    M, K = solid()
    few, many = (rig_of(M, K, {"modes": count}, sensors={"s": {"dof": 500}}).plant for count in (4, 40))
    np.testing.assert_allclose(
        few.structure.sensor_map[:, :4].toarray(), many.structure.sensor_map[:, :4].toarray(), atol=1e-6
    )
    true = np.sqrt(eigsh(K, 4, M, sigma=0, return_eigenvectors=False)) / (2 * np.pi)
    np.testing.assert_allclose(few.modes().frequencies_hz, np.sort(true), rtol=1e-8)


def test_feedback_damps_a_rig_that_is_stiffer_than_its_export():
    model = {"parameters": {"k": 1}, "stiffness_factor": "k", "damping": {"ratios": 0.002}, "modes": 20}
    channels = {"actuators": {"a": {"dof": 9, "limit": 30}}, "sensors": {"s": {"dof": 9, "range": 2e-3, "noise": 1e-7}}}
    sim = {"parameters": {"k": 1.15}, "sensors": {"s": {"dof": 10}}}
    rig = rig_of(
        sparse.eye_array(99) / 30, springs(99), model, initial={"displacement": {"mode1": 1e-3}}, sim=sim, **channels
    )
    result = run_in_process(rig, "lqg", None, 1.5)
    assert (result.energy_ratio < 1e-3, result.estimates["k"]) == (True, pytest.approx(1.15, rel=0.02))


def test_its_port_hamiltonian_matrices_have_its_modes():
    (form := dmctrl.port_hamiltonian(rig := rig_of(np.eye(3), springs(3), {"damping": {"ratios": 0.1}}))).save(
        "ports.mat"
    )

    poles = np.sort_complex(np.linalg.eigvals(((form.J - form.R) @ form.Q).toarray()))[::-2]
    np.testing.assert_allclose(poles, 2 * np.pi * hertz(rig) * (-0.1 + 0.99**0.5 * 1j))


def test_a_fit_corrects_the_stiffness_of_an_export():
    t, omegas = np.arange(3000) / 2000, 1.1 * 2e3 * np.sin(np.pi * np.array([1, 2]) / 6)
    ringing = 1e-4 * (np.exp(-0.01 * np.outer(t, omegas)) * np.cos(np.outer(t, omegas))).sum(axis=1)
    np.savetxt("ring.csv", np.column_stack([t, ringing]), delimiter=",", header="t,y", comments="")
    rig = rig_of(
        np.eye(2), springs(2), {"damping": {"ratios": 0.02}, "step": 2.5e-4}, sensors={"y": {"dof": 1, "range": 1}}
    )
    dmctrl.fit_rig(rig, "ring.csv", "fitted.yaml")
    np.testing.assert_allclose(hertz(dmctrl.load_rig("fitted.yaml")), omegas / (2 * np.pi), rtol=1e-3)


def lopsided():
    matrix = springs(4).toarray()
    matrix[0, 1] *= 1.01
    return matrix


@pytest.mark.parametrize(
    ("mass", "stiffness", "message"),
    [
        (np.ones((4, 3)), springs(4), r"model\.mass: the mass matrix is not square: it is 4 by 3"),
        (np.eye(4), springs(5), r"model\.stiffness: the stiffness matrix has 5 rows, and the mass matrix 4"),
        (np.eye(4), lopsided(), r"stiffness matrix is not symmetric: it has -1.01e\+06 at \(1, 2\)"),
        (np.eye(4), sparse.triu(springs(4)), "Export both triangles"),
        (
            np.diag([1, 1, -1, 1]),
            springs(4),
            "mass matrix is not positive semidefinite: it has -1 on its diagonal at 3",
        ),
        (np.ones((4, 4)) - 0.5 * np.eye(4), springs(4), "mass matrix is not positive semidefinite"),
        (np.eye(4), springs(4) - 0.5e6 * np.eye(4), "stiffness matrix is not positive semidefinite"),
        (np.zeros((4, 4)), springs(4), "mass matrix is zero"),
        (np.diag([1, 0, 0]), sparse.block_diag([[[5]], springs(2, free=True)]), "neither stiffness nor mass"),
        (np.eye(4), springs(4) * 1j, "complex"),
        (np.eye(4), np.diag([1, np.nan, 1, 1]), "not finite"),
        (sparse.coo_array((100_001, 100_001)), springs(4), "1 to 100,000 degrees of freedom"),
    ],
)
def test_a_bad_matrix_is_refused_by_name(mass, stiffness, message):
    with pytest.raises(dmctrl.InputError, match=message):
        rig_of(mass, stiffness)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sensors": {"s": {"dof": 6}}}, r"sensors\.s\.dof: there is no degree of freedom 6"),
        ({"sensors": {"s": {"dof": 1}}}, "degree of freedom 1 is held"),
        ({"sensors": {"s": {}}}, "give its place as one of 'dof'"),
        ({"model": {"mass": "M.csv"}}, r"Give a \.mtx file, or FILE:VARIABLE"),
        ({"model": {"mass": "gone.mtx"}}, "no such file"),
        ({"model": {"mass": "both.npz"}}, "needs the variable's name"),
        ({"model": {"mass": "both.npz:mass"}}, "has no matrix 'mass'"),
        ({"model": {"damping": {"ratios": [2]}}}, r"ratios\.0: it is 2\. Give a ratio .* not a percentage"),
        ({"loads": {"floor": {"kind": "base", "tone": 1, "amplitude": 1}}}, r"Give model\.influence"),
    ],
)
def test_a_bad_key_is_named(keys, message):
    np.savez("both.npz", M=np.eye(5), K=np.eye(5))
    with pytest.raises(dmctrl.InputError, match=message):
        rig_of(np.diag([0, 1, 1, 1, 1]), sparse.block_diag([[[0]], springs(4)]), **keys)


def test_every_kind_of_file_gives_the_same_matrix():
    matrix = sparse.csc_array(springs(6) * np.pi)
    io.mmwrite("half.mtx", matrix, symmetry="symmetric")
    io.mmwrite("dense.mtx", matrix.toarray(), symmetry="general")
    io.mmwrite("dense_half.mtx", matrix.toarray(), symmetry="symmetric")
    Path("fortran.MTX").write_text(Path("half.mtx").read_text().replace("E", "D").strip(), "utf-16", newline="\r\n")
    sparse.save_npz("sparse.npz", matrix)
    io.savemat("five.mat", {"model": {"K": matrix}, "note": "steel"})
    with h5py.File("new.mat", "w", userblock_size=512) as file:
        file.create_group("K").attrs["MATLAB_sparse"] = 6
        file["K"].update(data=matrix.data, ir=matrix.indices.astype("u8"), jc=matrix.indptr.astype("u8"))
    with Path("new.mat").open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    for name in (
        "half.mtx",
        "dense.mtx",
        "dense_half.mtx",
        "fortran.MTX",
        "sparse.npz",
        "five.mat:model.K",
        "new.mat:K",
    ):
        np.testing.assert_allclose(read_matrix(name).toarray(), matrix.toarray(), rtol=1e-15, err_msg=name)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("2 2 2\n1 1 1,5\n2 2 1", "not 3 plain numbers"),
        ("2 2 3\n1 1 1\n2 2 1", "2 entries, where its heading says 3"),
        ("2 2 2\n0 0 1\n1 1 1", "count from 1"),
        ("2 2 3\n1 1 1\n1 2 1\n2 1 1", "both sides of the diagonal"),
    ],
)
def test_a_matrix_market_file_that_could_be_misread_is_refused(lines, message):
    Path("K.mtx").write_text(f"%%MatrixMarket matrix coordinate real symmetric\n{lines}")
    with pytest.raises(dmctrl.InputError, match=message):
        read_matrix("K.mtx")


def test_a_damaged_file_is_read_or_refused_and_never_crashes():
    io.mmwrite("K.mtx", springs(5))
    sparse.save_npz("K.npz", springs(5), compressed=False)
    generator, refused = random.Random(0), 0
    for name in ["K.mtx", "K.npz"] * 150:
        data = bytearray(Path(name).read_bytes())
        data[generator.randrange(len(data))] = generator.choice(b"0-9 .,x\n\0\xff")
        Path(f"damaged{name}").write_bytes(data[: generator.choice([len(data), generator.randrange(len(data))])])
        try:
            assert np.isfinite(read_matrix(f"damaged{name}").data).all()
        except dmctrl.InputError:
            refused += 1
    assert 100 < refused < 300


def test_a_huge_spring_between_two_masses_is_no_support():
    pair = np.array([0.0, 0, 1, -1, 0, 0, 0])
    with pytest.raises(dmctrl.InputError, match="ties degrees of freedom 3 and 4"):
        rig_of(np.eye(7), springs(7).toarray() + 1e18 * np.outer(pair, pair))
    grounded = springs(7).toarray() + 1e18 * (np.outer(pair, pair) + np.diag(pair**2))
    assert hertz(rig_of(np.eye(7), grounded))[0] == pytest.approx(1e3 / np.pi * np.sin(np.pi / 8))


def test_units_that_differ_widely_make_no_support():
    """Two of three degrees of freedom are in another unit, as a plate's rotations are on a mesh of micrometres."""
    units = sparse.diags_array(np.tile([1, 1e-6, 1e-6], 10))
    true = 1e3 / np.pi * np.sin(np.pi * np.arange(1, 6) / 62)
    np.testing.assert_allclose(hertz(rig_of(units @ units, units @ springs(30) @ units, {"modes": 5})), true, rtol=1e-8)


def test_a_damper_that_works_against_the_modes_left_out_is_named():
    mass, coil = np.diag([1.0, 0, 1]), {"kind": "voice_coil", "constant": 50, "resistance": 1, "limit": 1}

    def warned(viscous, dof):
        io.mmwrite("C.mtx", viscous)
        rig = rig_of(mass, springs(3), {"viscous": "C.mtx"}, actuators={"coil": coil | {"dof": dof}})
        return [warning.split()[0] for warning in rig.warnings]

    assert warned(np.diag([0.0, 2500, 0]), 2) == ["model.viscous", "actuators.coil"]
    assert warned(np.diag([2500.0, 0, 0]) + 1e-3 * springs(3).toarray(), 1) == []


@pytest.mark.parametrize("keys", [FILES, {"modes": [{"frequency": 1, "damping": 0, "shape": {"tip": 1}}]}])
def test_a_missing_type_is_asked_for(keys):
    with pytest.raises(dmctrl.InputError, match=r"model\.type: this key is required"):
        dmctrl.load_rig({"format": 1, "model": {"step": 1e-3} | keys})

"""A finite-element part's modes and foreshortening, against closed forms, its whole matrices and published values."""

import pickle

import numpy as np
import pytest
from scipy import linalg, sparse
from scipy.spatial.transform import Rotation

from dmctrl.mechanics.multibody.flexible.craig_bampton import reduced
from dmctrl.mechanics.multibody.flexible.mesh import SKEW, PartError, Tie
from dmctrl.mechanics.multibody.flexible.outline import MAX_LINES, outline
from meshes import DENSITY, E, Export, continuum, frame, shell

# Spin rate, hub radius and the lowest frequencies of a cantilever, in its own units, by converged Ritz series
FLAP = [(3, 0, [4.7973, 23.3203, 62.9850]), (12, 0, [13.1702, 37.6031, 79.6145]), (10, 1, [16.6064, 44.3682, 89.1563])]
LAG = [(6, 0, [4.2632, 26.1290, 66.4134]), (10, 1, [13.2579, 43.2266, 88.5937])]
PLATE = [(0, 0, [3.471, 8.507, 21.29]), (10, 0, [5.033, 9.005, 26.59]), (10, 1, [13.252, 15.275, 29.62])]


def ties(part, **sections):
    return {point: Tie(part.nodes[part.at(x)].mean(axis=0), part.at(x)) for point, x in sections.items()}


def omegas(component):
    return np.sqrt(component.stiffnesses / component.modal_masses)


def spinning(part, reduction, rate, hub, plane):
    """The frequencies when clamped at its root, `hub` from the axis. `plane` has 1 for each axis that swings round."""
    component, root = reduction.component, reduction.component.sections["root"]
    arms, W = component.places - root.place, np.einsum("rab,rk->kab", SKEW[len(plane)], root.turns)
    # Seen from the root's section, a node is at (1 - W + W^2 / 2) (arm + moves eta + eta' Theta eta / 2).
    moves = component.shapes - root.shapes
    shapes = moves - np.einsum("kab,nb->nak", W, arms)
    pulls = component.nodal_mass @ ((arms + hub * np.eye(len(plane))[0]) * plane)
    theta = component.foreshortening(pulls.T) - np.multiply.outer(pulls.sum(axis=0), root.foreshortening)
    work = np.einsum("aakl->kl", theta) - 2 * np.einsum("na,kab,nbl->kl", pulls, W, moves, optimize=True)
    work += np.einsum("ac,kab,lbc->kl", pulls.T @ arms, W, W)
    work += sum(shapes[:, axis].T @ component.nodal_mass @ shapes[:, axis] for axis in np.flatnonzero(plane))
    rigid = reduction.mesh.rigid_modes(root.place + component.centre) @ np.vstack([root.shapes, root.turns])
    mass = np.diag(component.modal_masses) + rigid.T @ (part.mass @ rigid)
    return linalg.eigvalsh(mass, np.diag(component.stiffnesses) - rate**2 * (work + work.T) / 2)[::-1] ** -0.5


def spin_error(part, rows, plane, unit=1.0, modes=8):
    reduction = reduced(*part, ties(part, root=0), modes)
    errors = [spinning(part, reduction, rate * unit, hub, plane)[:3] / unit / exact - 1 for rate, hub, exact in rows]
    return np.abs(errors).max(axis=0)


def slender(depth):
    return np.sqrt(E * depth**2 / 12 / DENSITY)


SPUN = {
    "frame, lag": lambda: spin_error(frame(20), LAG, (1, 1)),
    "frame, flap": lambda: spin_error(frame(20, 3, EIy=1e4, GJ=1e3), FLAP, (1, 0, 1)),
    "strip, lag": lambda: spin_error(continuum((1, 5e-3), (30, 1)), LAG, (1, 1), slender(5e-3)),
    "solid, flap": lambda: spin_error(continuum((1, 2e-3, 0.06), (24, 1, 1)), FLAP, (1, 0, 1), slender(2e-3), 10),
    "shell, lag": lambda: spin_error(shell(6), PLATE, (1, 0, 1), slender(2e-3) / np.sqrt(1 - 0.3**2), 14),
}


@pytest.mark.parametrize("case", SPUN)
def test_a_spinning_part_has_the_published_frequencies(case):
    assert SPUN[case]().max() < 0.01


def test_the_foreshortening_of_a_frame_is_the_integral_of_its_slopes():
    part = frame(16)
    component = reduced(*part, ties(part, root=0, tip=1), 2).component
    element = np.array([[36, 3, -36, 3], [3, 4, -3, -1], [-36, -3, 36, -3], [3, -1, -3, 4]]) * 16 / 30
    ends = np.stack([component.shapes[:, 1], component.turns[:, 0] / 16], axis=1)
    integral = sum(pair.T @ element @ pair for pair in (ends[at : at + 2].reshape(4, -1) for at in range(16)))
    drawn = component.sections["tip"].foreshortening - component.sections["root"].foreshortening
    assert np.abs(drawn[0] + integral).max() < 2e-3 * integral.max()
    assert np.abs(drawn[1]).max() < 1e-9
    assert np.abs(component.foreshortening(component.nodal_mass.sum(axis=0)[None])).max() < 1e-9


PARTS = {
    "frame": lambda: frame(12),
    "lumped frame in space": lambda: frame(12, 3, lumped=True, EIy=2),
    "one element": lambda: frame(1),
    "strip": lambda: continuum((1, 0.1), (8, 1), 0.3),
    "solid": lambda: continuum((1, 0.1, 0.1), (8, 1, 1), 0.3, order=1),
}


@pytest.mark.parametrize("name", PARTS)
def test_the_modes_are_orthogonal_and_the_interface_is_statically_exact(name):
    part = PARTS[name]()
    interface = ties(part, root=0, tip=1)
    component, basis, mesh = reduced(*part, interface, 4)
    rigid = mesh.rigid_modes(component.centre)
    scaled, compliances = basis / np.sqrt(component.stiffnesses), omegas(component) ** -2
    assert scaled.T @ part.stiffness @ scaled == pytest.approx(np.eye(len(compliances)), abs=1e-7)
    # A mode with no mass, such as the lumped frame's twist, is given a millionth of the first one's compliance.
    assert scaled.T @ part.mass @ scaled == pytest.approx(np.diag(compliances), abs=2e-6 * compliances[0])
    assert np.abs(rigid.T @ part.mass @ basis).max() < 1e-9 * component.mass
    assert np.linalg.norm(component.shapes, axis=1).max() == pytest.approx(1)

    # The flexibility of the tip against the clamped root, from the whole matrix
    dofs = {
        point: (tie.nodes[:, None] * mesh.per_node + np.arange(mesh.per_node)).ravel()
        for point, tie in interface.items()
    }
    tied = np.zeros(rigid.shape)
    tied[dofs["tip"]] = mesh.rigid_modes(interface["tip"].place)[dofs["tip"]]
    free = np.hstack([tied, np.delete(np.eye(len(rigid)), np.r_[dofs["root"], dofs["tip"]], axis=1)])
    exact = np.linalg.inv(free.T @ part.stiffness @ free)[: rigid.shape[1], : rigid.shape[1]]
    root, tip = component.sections["root"], component.sections["tip"]
    swing = np.einsum("rab,rk,b->ak", SKEW[mesh.axes], root.turns, tip.place - root.place)
    relative = np.vstack([tip.shapes - root.shapes - swing, tip.turns - root.turns])
    scale = np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))
    assert np.abs((relative / component.stiffnesses @ relative.T - exact) / scale).max() < 1e-6


def test_the_rigid_inertia_is_that_of_the_block():
    sizes = np.array([1, 0.2, 0.1])
    part = continuum(sizes, (4, 2, 1), order=1)
    component, mass = reduced(*part, ties(part, root=0), 2).component, DENSITY * sizes.prod()
    assert component.mass == pytest.approx(mass)
    assert component.centre == pytest.approx([0.5, 0, 0])
    assert component.moments == pytest.approx(np.diag(mass * sizes**2 / 12), abs=1e-10)


def test_a_mass_beside_a_node_moves_the_centre():
    part, offset = frame(4), np.array([[1, 0, -0.3], [0, 1, 0]])  # 2 kg at (1, 0.3)
    mass = part.mass + sparse.block_diag([sparse.csr_array((12, 12)), 2 * offset.T @ offset])
    component = reduced(mass, *part[1:], ties(part, root=0), 2).component
    assert component.centre == pytest.approx([2.5 / 3, 0.2])
    assert np.trace(component.moments) == pytest.approx(1 / 12 + 2 / 3 * (0.5**2 + 0.3**2))


@pytest.mark.parametrize(("sizes", "points"), [((1, 0.02), [0]), ((1, 0.02), [0, 1]), ((1, 0.02, 0.03), [0, 1])])
def test_single_nodes_that_do_not_hold_the_part_give_its_free_frequency(sizes, points):
    part = continuum(sizes, (8, 1, 1)[: len(sizes)])
    places = np.outer(points, np.eye(len(sizes))[0])
    interface = {str(place): Tie(place, np.flatnonzero(np.isclose(part.nodes, place).all(axis=1))) for place in places}
    component = reduced(*part, interface, 10).component
    assert omegas(component)[0] == pytest.approx(22.373 * slender(0.02), rel=0.02)
    assert all(np.isnan(section.turns).all() for section in component.sections.values())
    assert all(np.isfinite(section.foreshortening).all() for section in component.sections.values())


def test_the_result_does_not_depend_on_the_axes_or_on_the_order_of_the_nodes():
    part, turn = continuum((1, 0.05, 0.08), (6, 1, 1), 0.3, order=1), Rotation.from_rotvec([0.3, -1, 0.5]).as_matrix()
    order = np.random.default_rng(1).permutation(len(part.nodes))
    change, interface = sparse.kron(np.eye(len(order))[order], turn, "csr"), ties(part, root=0, tip=1)
    moved = {point: Tie(turn @ tie.place, np.argsort(order)[tie.nodes]) for point, tie in interface.items()}
    first = reduced(*part, interface, 3).component
    second = reduced(
        *(change @ matrix @ change.T for matrix in part[:2]), part.nodes[order] @ turn.T, moved, 3
    ).component
    assert omegas(second) == pytest.approx(omegas(first), rel=1e-7)
    expected = turn @ np.einsum("akk->ak", first.sections["tip"].foreshortening)
    assert np.einsum("akk->ak", second.sections["tip"].foreshortening) == pytest.approx(expected, abs=1e-5)


def test_modes_of_one_frequency_are_chosen_alike_whatever_the_rounding():
    part = frame(10, 3)
    first, second = (reduced(scale * part.mass, *part[1:], ties(part, root=0), 3).basis for scale in (1, 1 + 1e-9))
    assert first == pytest.approx(second, abs=1e-5)


def test_a_component_pickles_after_use():
    part = frame(6)
    component, weights = reduced(*part, ties(part, root=0), 3).component, np.eye(7)[-1:]
    theta = component.foreshortening(weights)
    assert theta.any()
    assert np.array_equal(pickle.loads(pickle.dumps(component)).foreshortening(weights), theta)


@pytest.mark.parametrize(("sizes", "counts"), [((1, 0.3), (6, 3)), ((1, 0.3, 0.2), (4, 2, 2)), ((1, 0.1), (200, 2))])
def test_the_outline_of_a_block_is_its_edges(sizes, counts):
    part = continuum(sizes, counts, 0.3, order=1)
    lines = part.nodes[outline(reduced(*part, ties(part, root=0), 1).mesh)]
    assert len(lines) <= MAX_LINES
    assert np.abs(lines[:, 1] - lines[:, 0]).sum(axis=0) == pytest.approx(2 ** (len(sizes) - 1) * np.array(sizes))


def _spring(part, dof, stiffness):
    return part._replace(stiffness=part.stiffness + sparse.csr_array(([stiffness], ([dof], [dof])), part.mass.shape))


def _rows(part, rows, names=("mass", "stiffness")):
    return part._replace(**{name: getattr(part, name)[rows][:, rows] for name in names})


def _identity_rows(part):
    kept = sparse.diags_array(1.0 * (np.arange(part.mass.shape[0]) > 2))
    return part._replace(stiffness=kept @ part.stiffness @ kept + sparse.eye_array(kept.shape[0]) - kept)


def _bars(part):
    return _rows(frame(8, EI=0.0), np.flatnonzero(np.arange(27) % 3 < 2))


def _bars_askew(part):
    turn = np.array([[0.8, -0.6], [0.6, 0.8]])
    change = sparse.kron(np.eye(9), turn, "csr")
    return Export(*(change @ matrix @ change.T for matrix in _bars(part)[:2]), part.nodes @ turn.T)


BY_COMPONENT = np.arange(27).reshape(9, 3).T.ravel()


@pytest.mark.parametrize(
    ("spoil", "key", "message"),
    [
        (lambda part: _spring(part, 1, 1e20), "stiffness", "force at node 1, so a support"),
        (_identity_rows, "stiffness", "a support"),
        (lambda part: _spring(part, 0, 50.0), "stiffness", "soft springs"),
        (lambda part: _spring(part, 2, 1e20), "nodes", "none may be held"),
        (lambda part: _rows(part, np.arange(3, 27)), "nodes", "18 degrees of freedom, or 27 .* have 24"),
        (lambda part: _rows(part, np.arange(24), ["stiffness"]), "stiffness", "24 rows, and the mass matrix 27"),
        (lambda part: _rows(part, BY_COMPONENT), "stiffness", "ordered by component"),
        (lambda part: _rows(part, BY_COMPONENT, ["mass"]), "mass", "depends on the direction"),
        (lambda part: part._replace(nodes=part.nodes[[0, 1, 3, 2, 4, 5, 6, 7, 8]]), "nodes", "in the order"),
        (lambda part: part._replace(nodes=1e3 * part.nodes), "nodes", "millimetres"),
        (lambda part: part._replace(nodes=part.nodes + 0.5), "interface", r"node 1 is at \[0.5, 0.5\]"),
        (lambda part: part._replace(nodes=0 * part.nodes), "nodes", "at one place"),
        (lambda part: part._replace(stiffness=sparse.triu(part.stiffness, format="csr")), "stiffness", "triangles"),
        (lambda part: part._replace(stiffness=-part.stiffness), "stiffness", "not positive"),
        (lambda part: part._replace(mass=0 * part.mass), "mass", "no mass"),
        (lambda part: part._replace(mass=part.mass[:, :1]), "mass", "diagonal matrix"),
        (_bars, "stiffness", "node 1 can move along y"),
    ],
)
def test_a_wrong_export_is_explained(spoil, key, message):
    part = frame(8)
    with pytest.raises(PartError, match=message) as caught:
        reduced(*spoil(part), ties(part, root=0, tip=1), 2)
    assert caught.value.key[0] == key


def test_too_large_a_part_is_refused():
    matrix = sparse.eye_array(60_003, format="csr")
    with pytest.raises(PartError, match="coarser mesh"):
        reduced(matrix, matrix, np.zeros((20_001, 3)), {}, 2)


def test_a_mechanism_is_refused():
    part = _bars_askew(frame(8))
    with pytest.raises(PartError, match="deform with no force"):
        reduced(*part, {"root": Tie(part.nodes[0], np.array([0])), "tip": Tie(part.nodes[8], np.array([8]))}, 2)


@pytest.mark.parametrize("sections", [{"root": 0}, {"root": 0, "tip": 1}])
def test_a_continuum_in_millimetres_is_refused(sections):
    part = continuum((1, 0.1), (4, 1))
    with pytest.raises(PartError, match="millimetres"):
        reduced(part.mass, part.stiffness, 1e3 * part.nodes, ties(part, **sections), 2)


def test_a_node_that_no_element_uses_is_named():
    part = frame(4)
    padded = (sparse.block_diag([matrix, sparse.csr_array((3, 3))], "csr") for matrix in part[:2])
    with pytest.raises(PartError, match="no element joins node 6"):
        reduced(*padded, np.vstack([part.nodes, [0.5, 0.5]]), ties(part, root=0), 2)


@pytest.mark.parametrize(
    ("nodes", "modes", "message"),
    [
        ({"root": [0, 1], "tip": [8, 1]}, 2, "node 2 is tied to 'root' too"),
        ({"root": [0, 0]}, 2, "node 1 is listed twice"),
        ({"root": []}, 2, "no nodes"),
        ({"root": [0]}, 2, "cannot carry a moment"),
        ({"root": [0, 1]}, 0, "no way to deform"),
        ({"root": [0, 1], "tip": [8, 9]}, 38, "3 constraint modes.* at most 37"),
    ],
)
def test_a_wrong_interface_is_explained(nodes, modes, message):
    part, places = continuum((1, 0.1), (4, 1), order=1), {"root": np.zeros(2), "tip": np.array([1.0, 0])}
    with pytest.raises(PartError, match=message):
        reduced(*part, {point: Tie(places[point], np.array(tied, int)) for point, tied in nodes.items()}, modes)

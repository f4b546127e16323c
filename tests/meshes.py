"""Free finite-element parts along x, as a user's program would export them."""

from typing import NamedTuple

import numpy as np
import skfem
from scipy import io, sparse
from skfem.helpers import dot
from skfem.models.elasticity import lame_parameters, linear_elasticity

E, DENSITY = 7e10, 2700.0


class Export(NamedTuple):
    mass: sparse.csr_array
    stiffness: sparse.csr_array
    nodes: np.ndarray

    def at(self, x):
        """The nodes of a cross-section, from 0."""
        return np.flatnonzero(np.isclose(self.nodes[:, 0], x))

    def saved(self, **interface):
        """The keys of `flexible` for it, with each point tied to the cross-section at its x."""
        io.mmwrite("M.mtx", self.mass, symmetry="general")
        io.mmwrite("K.mtx", self.stiffness, symmetry="general")
        np.savetxt("nodes.csv", self.nodes, "%.17g", ",", header=",".join("xyz"[: self.nodes.shape[1]]), comments="")
        ties = {point: (self.at(x) + 1).tolist() for point, x in interface.items()}
        return {"mass": "M.mtx", "stiffness": "K.mtx", "nodes": "nodes.csv", "interface": ties}


def frame(count, axes=2, length=1.0, rhoA=1.0, EI=1.0, EA=1e5, EIy=None, GJ=1.0, rhoJ=1e-4, lumped=False):
    """A line of Euler-Bernoulli elements. EI bends it along y, and EIy along z."""
    h, per_node = length / count, 3 * (axes - 1)
    bending = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]) / h**3
    inertia = np.array([[156, 22, 54, -13], [22, 4, 13, -3], [54, 13, 156, -22], [-13, -3, -22, 4]]) * h / 420
    stretching, sliding = np.array([[1, -1], [-1, 1]]) / h, np.array([[2, 1], [1, 2]]) * h / 6
    blocks = [([0], EA * stretching, rhoA * sliding)]
    for dofs, rigidity, slope in [([1, per_node - 1], EI, h), ([2, 4], EIy or EI, -h)][: axes - 1]:
        scale = np.outer(*[[1, slope, 1, slope]] * 2)
        blocks.append((dofs, rigidity * bending * scale, rhoA * inertia * scale))
    blocks += [([3], GJ * stretching, rhoJ * sliding)] * (axes - 2)
    M, K = np.zeros((2, (count + 1) * per_node, (count + 1) * per_node))
    for element in range(count):
        for dofs, stiffness, mass in blocks:
            rows = np.ix_(*[element * per_node + np.r_[dofs, np.add(dofs, per_node)]] * 2)
            K[rows] += stiffness
            M[rows] += mass
    if lumped:
        M = np.diag(np.outer(np.r_[0.5, np.ones(count - 1), 0.5] * rhoA * h, np.arange(per_node) < axes).ravel())
    return Export(sparse.csr_array(M), sparse.csr_array(K), np.outer(h * np.arange(count + 1), np.eye(axes)[0]))


def _grid(kind, sizes, counts):
    """It starts at x = 0, and is centred on the x axis."""
    lines = [np.linspace(0, size, count + 1) for size, count in zip(sizes, counts, strict=True)]
    return kind.init_tensor(lines[0], *(line - line[-1] / 2 for line in lines[1:]))


def continuum(sizes, counts, nu=0.0, order=2):
    """A strip of 1 m thickness in plane strain, or a solid block, of Lagrange elements."""
    axes = len(sizes)
    element = getattr(skfem, f"Element{'Quad' if axes == 2 else 'Hex'}{order}")()
    mesh = _grid(skfem.MeshQuad if axes == 2 else skfem.MeshHex, sizes, counts)
    basis = skfem.Basis(mesh, skfem.ElementVector(element), intorder=2 * order)
    M = skfem.BilinearForm(lambda u, v, _: DENSITY * dot(u, v)).assemble(basis)
    K = linear_elasticity(*lame_parameters(E, nu)).assemble(basis)
    return Export(sparse.csr_array(M), sparse.csr_array(K), basis.doflocs.T[::axes].copy())


def shell(count, thickness=2e-3, nu=0.3):
    """A flat square of 1 m, of Mindlin elements with six degrees of freedom a node. The drilling rows are empty."""
    mesh = _grid(skfem.MeshQuad, (1, 1), (count, count))
    full, reduced = (skfem.Basis(mesh, skfem.ElementQuad2(), intorder=order) for order in (4, 2))
    moduli = E / (1 - nu**2) * np.array([[1, nu, 0], [nu, 1, 0], [0, 0, (1 - nu) / 2]])
    # Strains x the node's degrees of freedom x (the value, d/dx, d/dy)
    membrane, curvature, shear = np.zeros((3, 6, 3)), np.zeros((3, 6, 3)), np.zeros((2, 6, 3))
    membrane[[0, 1, 2, 2], [0, 1, 0, 1], [1, 2, 2, 1]] = 1
    curvature[[0, 1, 2, 2], [4, 3, 4, 3], [1, 2, 2, 1]] = 1, -1, 1, -1
    shear[[0, 0, 1, 1], [2, 4, 2, 3], [1, 0, 2, 0]] = 1, 1, 1, -1

    def product(basis, i, j):
        return skfem.BilinearForm(lambda u, v, _: (v, *v.grad)[i] * (u, *u.grad)[j]).assemble(basis)

    K = sum(
        sparse.kron(product(basis, i, j), strains[:, :, i].T @ law @ strains[:, :, j])
        for basis, strains, law in (
            (full, membrane, moduli * thickness),
            (full, curvature, moduli * thickness**3 / 12),
            (reduced, shear, np.eye(2) * moduli[2, 2] * thickness * 5 / 6),
        )
        for i, j in np.ndindex(3, 3)
    )
    M = sparse.kron(product(full, 0, 0), DENSITY * thickness * np.diag([1, 1, 1, 0, 0, 0]))
    M, K = sparse.csr_array(M), sparse.csr_array(K)
    M.eliminate_zeros(), K.eliminate_zeros()
    return Export(M, K, np.column_stack([full.doflocs.T, np.zeros(full.N)]))

"""The stresses in the plane of a uniform plate that is held along x = 0, under a point force in that plane."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.core.types import Array
from dmctrl.mechanics.grid import Grid, Point

# Young's modulus drops out of the stresses, and Poisson's ratio changes them only beside the root and the force.
_POISSON = 0.3
_HOOKE = np.array([[1, _POISSON, 0], [_POISSON, 1, 0], [0, 0, (1 - _POISSON) / 2]])


class PlaneStress:
    def __init__(self, grid: Grid, d_x: sparse.csr_array, d_y: sparse.csr_array, areas: Array) -> None:
        """`d_x` and `d_y` take the nodes to the slopes at sites, which have those `areas`."""
        self._axes, self._free = grid.along(grid.names[0]), grid.points[:, 0] > 0
        d_x, d_y = d_x[:, self._free], d_y[:, self._free]
        strains = sparse.block_array([[d_x, None], [None, d_y], [d_y, d_x]], format="csr")
        self._stresses = sparse.kron(_HOOKE, sparse.eye_array(len(areas))) @ strains
        self._factors = splu((strains.T @ sparse.diags_array(np.tile(areas, 3)) @ self._stresses).tocsc())

    def under_unit_forces(self, at: Point) -> Array:
        """The force's axis x (N_xx, N_yy, N_xy) x sites, in N/m for each newton."""
        shares = (axis.value(np.array([place])).toarray()[0] for axis, place in zip(self._axes, at, strict=True))
        forces = np.kron(np.eye(2), np.kron(*shares)[self._free])
        return (self._stresses @ self._factors.solve(forces.T)).T.reshape(2, 3, -1)

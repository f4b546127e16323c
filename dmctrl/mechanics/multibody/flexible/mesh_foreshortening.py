"""The foreshortening of a finite-element part, from its modes alone.

Material that turns by a small rotation W without straining moves by W + W^2 / 2. So along an edge d of the mesh,

    Theta_kl(second node) - Theta_kl(first node) = (W_k W_l + W_l W_k) d / 2,

which for a beam is -integral(w_k' w_l') along its axis. Where the edges form loops these equations conflict, and Theta
is their least-squares fit, weighted by each edge's stiffness. Its normal matrix is the mesh's graph Laplacian. A
weighted sum of Theta takes one solve with that matrix, for the share of the weights that each edge carries.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.flexible.mesh import SKEW, Edges, Mesh, Tie, directions, reciprocal

_EDGES_AT_ONCE = 512  # each takes modes^2 numbers
_TIED = 1e3  # the weight of an edge between the nodes of one point, over the mesh's largest


def second_order(turns: Array, arms: Array, weights: Array) -> Array:
    """Weighted sums of (W_k W_l + W_l W_k) arm / 2, as sums x axes x modes x modes.

    `turns` is items x (1 or 3) x modes, `arms` is items x axes, and `weights` is sums x items.
    """
    (count, axes), modes = arms.shape, turns.shape[2]
    shape = len(weights), axes, modes, modes
    # With rotation vectors: a x (b x d) = b (a . d) - d (a . b). In the plane a . d is zero.
    products = (turns.transpose(0, 2, 1) @ turns).reshape(count, -1)
    sums = -((weights[:, None] * arms.T).reshape(-1, count) @ products).reshape(shape)
    if axes == 3:
        twists = weights[:, :, None] * np.einsum("eam,ea->em", turns, arms)
        sideways = (turns.reshape(count, -1).T @ twists).reshape(shape)
        sums += (sideways + sideways.swapaxes(2, 3)) / 2
    return sums


class MeshForeshortening:
    """A Component's `foreshortening`. The centre of mass stays where it is."""

    def __init__(self, mesh: Mesh, ties: Iterable[Tie], masses: Array, shapes: Array, turns: Array) -> None:
        spokes = np.concatenate([np.column_stack(np.broadcast_arrays(tie.nodes[0], tie.nodes[1:])) for tie in ties])
        first, second = np.concatenate([np.column_stack(mesh.edges[:2]), spokes]).T
        stiffness = np.append(mesh.edges.stiffness, np.full(len(spokes), _TIED * mesh.edges.stiffness.max()))
        self._edges, self._chords = Edges(first, second, stiffness), mesh.places[second] - mesh.places[first]
        self._shares, self._shapes, self._turns = masses / masses.sum(), shapes, turns
        adjacency = sparse.csr_array((stiffness, (first, second)), shape=(len(masses),) * 2)
        adjacency += adjacency.T
        self._laplacian = sparse.csc_array(sparse.diags_array(adjacency.sum(axis=1)) - adjacency)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_divide"}

    @cached_property
    def _divide(self) -> Callable[[Array], Array]:
        """By the Laplacian, with the first node held."""
        return splu(self._laplacian[1:, 1:], "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}).solve

    def __call__(self, weights: Array) -> Array:
        balanced, potentials = weights - weights.sum(axis=1, keepdims=True) * self._shares, np.zeros(weights.shape)
        potentials[:, 1:] = self._divide(balanced[:, 1:].T).T
        (_, axes, modes), reciprocals = self._shapes.shape, reciprocal(np.linalg.norm(self._chords, axis=1))
        units, sums = directions(self._chords), np.zeros((len(weights), axes, modes, modes))
        for start in range(0, len(units), _EDGES_AT_ONCE):
            some = slice(start, start + _EDGES_AT_ONCE)
            first, second, stiffness = self._edges.first[some], self._edges.second[some], self._edges.stiffness[some]
            flows = stiffness * (potentials[:, second] - potentials[:, first])
            # The chord tells the edge's mean rotation, but for its twist.
            slopes = (self._shapes[second] - self._shapes[first]) * reciprocals[some, None, None]
            mean = np.einsum("rab,eb->era", SKEW[axes], units[some]) @ slopes
            if axes == 3:
                twist = units[some, None] @ (self._turns[first] + self._turns[second]) / 2
                mean += units[some, :, None] * twist
            # The rotation varies along the edge, and a linear function's variance is its rise squared over 12.
            rise = self._turns[second] - self._turns[first]
            sums += second_order(mean, self._chords[some], flows) + second_order(rise, self._chords[some], flows / 12)
        return sums

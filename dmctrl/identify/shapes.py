"""A mode's shape from its residues: R[output, input] = shape[output] x shape[input]."""

from collections.abc import Sequence

import numpy as np

from dmctrl.core.types import Array

_ITERATIONS = 30
_NEAR_A_NODE = 0.05  # of the largest value of a shape


def shapes_of(residues: Array, errors: Array, collocated: Sequence[tuple[int, int]]) -> tuple[Array, Array]:
    """Outputs x modes and inputs x modes, from outputs x inputs x modes. A pair that is not known has infinite errors.

    Only the products are measured. An output and an input that are `collocated` have one value, which sets the modal
    mass. Without such a pair, a mode gets the same size at the outputs as at the inputs.
    """
    # In units of each channel's typical value, since an accelerometer and a strain gauge have nothing in common.
    typical = np.sqrt(np.mean(residues**2, axis=2))
    output_sizes = np.sqrt(typical.max(axis=1)) + 1e-100
    input_sizes = (typical / output_sizes[:, None]).max(axis=0) + 1e-100
    outputs, inputs = [], []
    for residue, error in zip(residues.transpose(2, 0, 1), errors.transpose(2, 0, 1), strict=True):
        read, driven = _factors(residue, error)
        at_outputs, at_inputs = np.abs(read / output_sizes).max(), np.abs(driven / input_sizes).max()
        pairs = [
            (one, other) for one, other in collocated if abs(read[one]) > _NEAR_A_NODE * at_outputs * output_sizes[one]
        ]
        pairs = [(one, other) for one, other in pairs if driven[other]]
        if pairs:
            at_outputs, at_inputs = np.linalg.norm([(read[one], driven[other]) for one, other in pairs], axis=0)
        factor = np.sqrt(at_inputs / at_outputs) * np.sign(driven[np.abs(driven / input_sizes).argmax()])
        outputs.append(read * factor)
        inputs.append(driven / factor)
    return np.transpose(outputs), np.transpose(inputs)


def _factors(residue: Array, error: Array) -> tuple[Array, Array]:
    """The nearest matrix of rank one, by alternating least squares."""
    weights = (error.min() / error) ** 2
    driven = residue[np.sum(weights * residue**2, axis=1).argmax()]
    for _ in range(_ITERATIONS):
        read = (weights * residue) @ driven / (weights @ driven**2 + 1e-300)
        driven = read @ (weights * residue) / (read**2 @ weights + 1e-300)
    return read, driven

"""A linkage whose beams have more modes, as the rig that it stands for has."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from dmctrl.mechanics.continuum import EXACT_STEPS
from dmctrl.mechanics.multibody.constrained import ConstrainedSystem
from dmctrl.mechanics.multibody.flexible.body import BeamBody
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageDescription
from dmctrl.mechanics.multibody.parts import Beam, Bodies, Body
from dmctrl.mechanics.reduction import Reduction, restepped
from dmctrl.models.multibody.options import MAX_MODES


def refined(description: LinkageDescription, factor: int) -> LinkageDescription:
    """The same object if nothing changes."""

    def finer(body: Body) -> Body:
        if not (body.flexible and isinstance(beam := body.flexible.model, Beam)):
            return body
        model = beam._replace(modes=min(factor * beam.modes, MAX_MODES))
        return body._replace(flexible=body.flexible._replace(model=model))

    if not isinstance(parts := description.parts, Bodies):
        return description
    bodies = {name: finer(body) for name, body in parts.bodies.items()}
    return description if bodies == parts.bodies else replace(description, parts=parts._replace(bodies=bodies))


def restriction(ours: Mechanism, finer: Mechanism) -> sparse.csr_array:
    """From its coordinates to ours."""
    matrix = 1.0 * (np.array(ours.names)[:, None] == finer.names)
    for name, beam in ours.flexible.items():
        if isinstance(beam, BeamBody):
            (modes, vectors), other = beam.restriction(finer.flexible[name]), finer.flexible[name]
            matrix[np.ix_(ours.modes[name], finer.modes[name])] = modes
            vectors = np.kron(vectors, np.eye(len(beam.axes)))
            rows, columns = (
                [side.names.index(label) for label in body.vector_names[-count:]]
                for side, body, count in zip((ours, finer), (beam, other), vectors.shape, strict=True)
            )
            matrix[np.ix_(rows, columns)] = vectors
    return sparse.csr_array(matrix)


def reduction(ours: ConstrainedSystem, finer: ConstrainedSystem, hold: int) -> Reduction:
    """Its small motion, sampled exactly over so many steps, and shown in our coordinates."""
    small, basis, _, squares = finer.minimal
    exact = restepped(small, hold * ours.step_s / EXACT_STEPS)
    basis = restriction(ours.mechanism, finer.mechanism) @ basis
    return Reduction(exact, np.sqrt(np.maximum(squares, 0)), basis, np.linalg.pinv(basis), ours.linearised_at)

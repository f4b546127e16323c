"""The Lagrangian and the constraints of natural coordinates: quadratic forms, and angles between directions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from dmctrl.core.types import Array
from dmctrl.mechanics.multibody.forms import Form, product, terms
from dmctrl.mechanics.multibody.mechanism import Mechanism

_UNCHANGED = 1e-10


def _rows_times(rows: Array, transposed: sparse.csr_array) -> Array:
    return (transposed @ rows.T).T


@dataclass(frozen=True)
class QuadraticLagrangian:
    matrix: sparse.csr_array
    load: Array
    constant: float

    def value(self, x: Array, t: Array | float) -> Array:
        return ((_rows_times(x, self.matrix) / 2 + self.load) * x).sum(axis=-1) + self.constant

    def gradient(self, x: Array, t: Array | float) -> Array:
        return _rows_times(x, self.matrix) + self.load

    @cached_property
    def _dense(self) -> Array:
        return self.matrix.toarray()

    def hessian(self, x: Array, t: Array | float) -> Array:
        return self._dense

    def drift(self, x: Array, t: Array | float) -> float:
        return 0.0


class Quadrics:
    """Forms on (z, 1). The plain ones are constraints as they are.

    After them come a cosine form for each angle, and then a sine form for each. With w = cosine + i sine, that
    constraint is size x (the angle's coordinate - arg w), wrapped, so the coordinate counts whole turns.

    The forms' gradients are kept as their entries that can be other than zero, form by form. Both forms of an angle
    have the same such entries, so G has those of the first `count` forms.
    """

    def __init__(
        self, forms: Sequence[Form], angles: Array, size: float, translations: Sequence[Array] | Array = ()
    ) -> None:
        """`angles` has a row for each, which picks its coordinate from z. `translations` are changes of z."""
        self.forms, self.angles, self._size, width = forms, angles, size, angles.shape[1]
        plain = self._plain = len(forms) - 2 * len(angles)
        count = self.count = plain + len(angles)
        places, first, second, values = terms(forms)
        is_slope, picked = first < width, np.nonzero(angles)
        of_G = np.where(places < count, places, places - len(angles))[is_slope] * width + first[is_slope]
        of_G = np.union1d(of_G, (plain + picked[0]) * width + picked[1])
        self._turning = slice(int(np.searchsorted(of_G, plain * width)), len(of_G))
        self.entries = np.concatenate([of_G, of_G[self._turning] + len(angles) * width])  # in forms x z, flattened
        self._owners, self._columns = np.divmod(self.entries, width)
        at, every = np.searchsorted(self.entries, places * width + first)[is_slope], np.arange(len(self.entries))
        gradients = sparse.csr_array((values[is_slope], (at, second[is_slope])), (len(every), width + 1))
        self.slopes, self.linear = gradients[:, :width], gradients[:, [width]].toarray()[:, 0]
        self.constants = np.bincount(places, values * ((first == width) & (second == width)), len(forms)) / 2
        self._sums = sparse.csr_array((np.ones(len(every)), (self._owners, every)), (len(forms), len(every)))
        self._angle = self._owners[self._turning] - plain  # of each of those entries
        self.picks = np.pad(angles[self._angle, self._columns[self._turning]], (self._turning.start, 0))
        # Round-off would grow with the square of the way that a vehicle has come. So places count from one of its own.
        self.drifts = [way for way in translations if way.any() and self._is_unchanged_by(way * 1.0)]
        self.origins = np.full(width, -1)
        for way in self.drifts:
            self.origins[way != 0] = way.argmax()

    def _is_unchanged_by(self, change: Array) -> bool:
        slopes = np.append(self.slopes @ change, self._sums @ (self.linear * change[self._columns]))
        return bool(np.abs(slopes).max(initial=0) < _UNCHANGED)

    def _forms(self, z: Array) -> tuple[Array, Array]:
        gradients = _rows_times(z, self.slopes)
        gradients += self.linear
        products = gradients + self.linear
        local = z - z[..., self.origins] * (self.origins >= 0) if self.drifts else z
        products *= local.T[self._columns].T
        doubled = _rows_times(products, self._sums)
        return doubled / 2 + self.constants, gradients

    def _turns(self, values: Array, gradients: Array) -> tuple[Array, Array]:
        """w, and the entries of its logarithm's gradient."""
        w = values[..., self._plain : self.count] + 1j * values[..., self.count :]
        return w, (gradients[..., self._turning] + 1j * gradients[..., self._turning.stop :]) / w[..., self._angle]

    @cached_property
    def _to_angles(self) -> sparse.csr_array:
        return sparse.csr_array(self.angles)

    def _g(self, z: Array, values: Array) -> Array:
        """From the forms' values."""
        turning = slice(self._plain, self.count)
        misses = _rows_times(z, self._to_angles) - np.arctan2(values[..., self.count :], values[..., turning])
        return np.concatenate(
            [values[..., : self._plain], self._size * (misses - 2 * np.pi * np.rint(misses / (2 * np.pi)))], axis=-1
        )

    def _entries(self, values: Array, gradients: Array) -> Array:
        """Of G, from the forms' values and gradients. It overwrites the latter."""
        if len(self.angles):
            gradients[..., self._turning] = self._size * (
                self.picks[self._turning] - self._turns(values, gradients)[1].imag
            )
        return gradients[..., : self._turning.stop]

    def values(self, z: Array) -> Array:
        return self._g(z, self._forms(z)[0])

    def at(self, z: Array) -> tuple[Array, Array]:
        values, gradients = self._forms(z)
        g, entries = self._g(z, values), self._entries(values, gradients)
        jacobian = np.zeros((*z.shape[:-1], self.count * z.shape[-1]))
        jacobian[..., self.entries[: self._turning.stop]] = entries
        return g, jacobian.reshape(*g.shape, z.shape[-1])

    @cached_property
    def _to_unknowns(self) -> sparse.csr_array:
        count = self._turning.stop
        places = self._columns[:count], np.arange(count)
        return sparse.csr_array((np.ones(count), places), (self.angles.shape[1], count))

    def forces(self, z: Array, multipliers: Array) -> Array:
        """G' multipliers."""
        pushes = self._entries(*self._forms(z)) * multipliers[..., self._owners[: self._turning.stop]]
        return _rows_times(pushes, self._to_unknowns)

    @cached_property
    def _to_hessian(self) -> sparse.csr_array:
        """From a weight for each form to their sum's Hessian, flattened."""
        slopes, width = self.slopes.tocoo(), self.angles.shape[1]
        places = self._columns[slopes.row] * width + slopes.col, self._owners[slopes.row]
        return sparse.csr_array((slopes.data, places), (width**2, len(self.forms)))

    def _logs(self, z: Array) -> tuple[Array, Array]:
        """w, and its logarithm's gradient as a row for each angle."""
        w, entries = self._turns(*self._forms(z))
        logs = np.zeros((*w.shape, z.shape[-1]), complex)
        logs[..., self._angle, self._columns[self._turning]] = entries
        return w, logs

    def curvature(self, z: Array, multipliers: Array) -> Array:
        w, logs = self._logs(z)
        turning = self._size * multipliers[..., self._plain :]
        weights = np.concatenate([multipliers[..., : self._plain], -(turning / w).imag, -(turning / w).real], axis=-1)
        of_forms = _rows_times(weights, self._to_hessian).reshape(*z.shape, -1)
        return of_forms + (logs.mT @ (turning[..., None] * logs)).imag

    def along(self, z: Array, rates: Array) -> Array:
        seconds = _rows_times(_rows_times(rates, self.slopes) * rates[..., self._columns], self._sums)
        if len(self.angles):
            w, logs = self._logs(z)
            of_w = seconds[..., self._plain : self.count] + 1j * seconds[..., self.count :]
            growth = (logs * rates[..., None, :]).sum(axis=-1)
            seconds[..., self._plain : self.count] = -self._size * (of_w / w - growth**2).imag
        return seconds[..., : self.count]


def restrained(mechanism: Mechanism, rows: Array, values: Array) -> Mechanism:
    """With rows z = values as its first constraints."""
    if not len(rows):
        return mechanism
    quadrics, one = mechanism.constraints, np.eye(1, rows.shape[1] + 1, rows.shape[1])
    assert isinstance(quadrics, Quadrics)
    forms = [product(row[None], one) for row in np.column_stack([rows, -values])]
    friction, coulomb, shift = mechanism.friction, mechanism.coulomb, ((0, 0), (len(rows), 0))
    return replace(
        mechanism,
        constraints=Quadrics([*forms, *quadrics.forms], quadrics.angles, mechanism.size, quadrics.drifts),
        friction=friction._replace(normals=np.pad(friction.normals, shift)),
        coulomb=coulomb._replace(normals=np.pad(coulomb.normals, shift)),
    )


def driven(mechanism: Mechanism) -> Mechanism:
    """With each prescribed joint held where it is at t = 0."""
    return restrained(mechanism, mechanism.drives.rows, mechanism.drives.start)

"""A structure that is given by the matrices of a finite-element export."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from dmctrl.channels.options import Place
from dmctrl.channels.transducer import impedance
from dmctrl.core.errors import InputError
from dmctrl.core.options import key
from dmctrl.core.source import Key
from dmctrl.core.types import Array
from dmctrl.core.values import NO_NULLS, ChannelName, Expression, MatrixPath, Whole
from dmctrl.mechanics.finite_elements import FiniteElements, StaticCorrection, check_semidefinite, check_symmetric
from dmctrl.mechanics.matrices import BASE_AXIS, MatrixDescription
from dmctrl.models import parameters as parameter_use
from dmctrl.models.matrix_model import DampedOptions, MatrixModel
from dmctrl.models.model_set import FULL_MODES
from dmctrl.symbolic import expression
from dmctrl.systems.factors import is_positive_definite
from dmctrl.systems.memo import Memo
from dmctrl.tables.matrix_files import read_matrix

_FACTORS = "mass_factor", "stiffness_factor"
_MOST_YIELD = 0.3  # the damping that a dashpot gives through such a spring is 1 / (1 + 0.3^2), so 8 % less
_NO_DAMPING = 1e-6  # 2 zeta
_MODES = Memo[FiniteElements](2)  # a command may load its rig several times, and the modes take a while
_FILE = "a `.mtx` path, or `FILE:VARIABLE` of a `.mat` or `.npz`"


class FiniteElementOptions(DampedOptions):
    mass: MatrixPath = key(f"The mass matrix (kg): {_FILE}. It may be singular.", ...)
    stiffness: MatrixPath = key("The stiffness matrix (N/m), likewise. It may have rigid-body modes.", ...)
    viscous: MatrixPath | None = key("The damping matrix (N s/m), likewise. `damping` adds to it.")
    influence: MatrixPath | None = key(
        "For a base load, a vector of how far each degree of freedom moves when the whole structure moves by a metre."
    )
    mass_factor: Expression = key("A factor on the mass matrix, for its unit or as a parameter.", "1")
    stiffness_factor: Expression = key("The same, on the stiffness matrix.", "1")
    modes: Whole = key("How many modes are kept. The others act by their static share.", 60, ge=1, le=FULL_MODES)
    points: Annotated[dict[ChannelName, Whole], NO_NULLS] = key("Names for degrees of freedom, which count from 1.", {})


def _modes_of(mass: sparse.csr_array, stiffness: sparse.csr_array, count: int) -> FiniteElements:
    check_semidefinite(mass, "mass")
    return FiniteElements(mass, stiffness, count)


def _digest(*matrices: sparse.csr_array) -> str:
    parts = (part for matrix in matrices for part in (matrix.indptr, matrix.indices, matrix.data))
    return hashlib.sha256(b"".join(part.astype("<f8").tobytes() for part in parts)).hexdigest()[:16]


class FiniteElementModel(MatrixModel):
    """A small one with a regular mass keeps its degrees of freedom. In any other, the coordinate of a mode is its
    displacement where that is largest.
    """

    Options, keys = FiniteElementOptions, MatrixModel.keys | {"dof"}
    _base_fix = "Give model.influence."
    options: FiniteElementOptions

    @classmethod
    def implied_parameters(cls, options: FiniteElementOptions) -> tuple[()]:
        return ()

    def _read(self, name: str, size: int | None = None) -> sparse.csr_array:
        with self.source.blaming("model", name):
            matrix = read_matrix(getattr(self.options, name))
            (rows, columns), title = matrix.shape, "damping" if name == "viscous" else name
            if name == "influence":
                if sorted(matrix.shape) != [1, size]:
                    raise InputError(f"it is {rows} by {columns}. Give one column of {size} numbers.")
                return matrix
            if rows != columns:
                fix = "Save those values as a diagonal matrix." if 1 in matrix.shape else "Export it again."
                raise InputError(f"the {title} matrix is not square: it is {rows} by {columns}. {fix}")
            if size not in (None, rows):
                raise InputError(
                    f"the {title} matrix has {rows} rows, and the mass matrix {size}. Export both from one mesh, with "
                    "the same supports."
                )
            check_symmetric(matrix, title)
            if name == "viscous":
                check_semidefinite(matrix, title)
            return sparse.csr_array((matrix + matrix.T) / 2).sorted_indices()

    def _describe(self) -> MatrixDescription:
        options, mass = self.options, self._read("mass")
        size = self._size = mass.shape[0]
        stiffness = self._read("stiffness", size)
        viscous = self._read("viscous", size) if options.viscous else sparse.csr_array(mass.shape)
        self._influence = self._read("influence", size).toarray().ravel() if options.influence else None
        factors: dict[Key, object] = {("model", name): getattr(options, name) for name in _FACTORS}
        parameter_use.check_used(options.parameters, parameter_use.names_used(factors, self.context), (), self.source)
        digest, count = _digest(mass, stiffness), options.modes
        with self.source.blaming("model"):
            elements = self._elements = _MODES.get((digest, count), lambda: _modes_of(mass, stiffness, count))
        self._is_whole = len(elements.squares) == size and is_positive_definite(mass)
        if self._is_whole:
            self._basis, small = np.eye(size), [mass.toarray(), stiffness.toarray()]
        else:
            peaks = np.abs(elements.shapes).max(axis=0)
            self._basis, small = elements.shapes / peaks, [np.diag(peaks**-2), np.diag(elements.squares / peaks**2)]
        self._small = small[0], self._basis.T @ (viscous @ self._basis), small[1]
        more = [] if self._influence is None else [sparse.csr_array(self._influence[None])]
        self._digests = f"{digest} {_digest(viscous, *more)} {len(elements.squares)}"
        self._viscous = viscous
        self._warn()
        return super()._describe()

    def _build(self) -> Any:
        if not self._is_whole:
            self._warn_of_yielding()
        return super()._build()

    def _warn_of_yielding(self) -> None:
        """The modes that are left out are a spring in series with any damper, which a reduced model takes as rigid."""
        elements, (heavier, stiffer) = self._elements, self._factors(self.options.parameters, {})
        omegas = np.sqrt(elements.squares * stiffer / heavier)
        seen = np.flatnonzero((omegas > 0) & (omegas < np.pi / (self.context.period_s or self.options.step)))
        yields = {}  # for each mode, a device's dynamic stiffness times that spring's flexibility
        if self._viscous.nnz:
            forces = elements.shapes[:, seen].T @ self._viscous
            losses = np.sum(forces * elements.shapes[:, seen].T, axis=1)
            works = np.array([force @ elements.left_out(force) for force in forces])
            yields["model.viscous"] = omegas[seen] * works / np.maximum(losses, _NO_DAMPING * omegas[seen])
        for (name, actuator), port in zip(self.actuators.items(), self.actuator_ports, strict=True):
            if (resisting := np.abs(impedance(actuator.transducer, 1j * omegas[seen]))).any():
                flexibility = StaticCorrection(elements, None, 1, 1)(port, port)
                yields[f"actuators.{name}"] = omegas[seen] * resisting * flexibility
        for name, shares in yields.items():
            if (wrong := seen[shares > _MOST_YIELD * stiffer]).size:
                self.warnings.append(
                    f"{name} deforms the structure in a way that its {len(omegas)} modes lack, so its damping is "
                    f"inexact, first in mode {wrong[0] + 1} at {omegas[wrong[0]] / (2 * np.pi):.4g} Hz. Raise "
                    "model.modes, and give a small mass to any degree of freedom there that has none."
                )

    def _warn(self) -> None:
        squares, factors = self._elements.squares, self._factors(self.options.parameters, {})
        highest = np.sqrt(squares[-1] * factors[1] / factors[0]) / (2 * np.pi)
        nyquist = 0.5 / (self.context.period_s or self.options.step)
        if len(squares) == self.options.modes < np.count_nonzero(self._elements.mass.diagonal()) and highest < nyquist:
            self.warnings.append(
                f"its {len(squares)} modes end at {highest:.4g} Hz, under the Nyquist frequency of {nyquist:.4g} Hz. "
                "The others are neither simulated nor checked: raise model.modes, or filter the sensors."
            )

    @property
    def coordinate_prefix(self) -> str:
        return "dof" if self._is_whole else "mode"

    @property
    def values(self) -> dict[str, float]:
        """A factor that holds no parameter is one itself."""
        pairs = zip(_FACTORS, self._factors(self.options.parameters, {}), strict=True)
        plain = {
            f"model.{name}": value for name, value in pairs if not parameter_use.names_in(getattr(self.options, name))
        }
        return super().values | plain

    def _factors(self, parameters: Mapping[str, float], values: Mapping[str, float]) -> list[float]:
        factors = []
        for name in _FACTORS:
            with self.source.blaming("model", name):
                factors.append(
                    values.get(f"model.{name}", expression.constant(getattr(self.options, name), parameters))
                )
                if factors[-1] <= 0:
                    raise InputError(f"it is {factors[-1]:g}. Give more than 0.")
        return factors

    def matrices(self, parameters: Mapping[str, float]) -> tuple[Array, Array, Array]:
        return self._matrices(parameters, {})

    def _matrices(self, parameters: Mapping[str, float], values: Mapping[str, float]) -> tuple[Array, Array, Array]:
        (heavier, stiffer), (mass, viscous, stiffness) = self._factors(parameters, values), self._small
        return heavier * mass, (viscous + viscous.T) / 2, stiffer * stiffness

    def points(self) -> dict[str, Array]:
        places = self.options.points.items()
        return {name: self._basis[self._checked(dof, ("model", "points", name)) - 1] for name, dof in places}

    def influence(self) -> Array | None:
        if self._influence is None:
            return None
        return np.linalg.solve(self._small[0], (self._elements.mass @ self._influence) @ self._basis)

    def _with_values(self, values: Mapping[str, float], key: Key) -> MatrixDescription:
        description = super()._with_values(values, key)
        factors = self._factors(description.parameters, values)
        residual = None if self._is_whole else StaticCorrection(self._elements, self._influence, *factors)
        facts = {"matrices": self._digests, "factors": factors, **self.options.damping.values}
        return replace(description, residual=residual, facts=facts)

    def _checked(self, dof: int, key: Key) -> int:
        if not 1 <= dof <= self._size:
            raise self.source.error(key, f"there is no degree of freedom {dof}. They run from 1 to {self._size}.")
        if self._elements.is_held[dof - 1]:
            raise self.source.error(key, f"degree of freedom {dof} is held, and never moves. Choose another.")
        return dof

    def _dof(self, name: str) -> int | None:
        numbered = re.fullmatch(r"(?:dof)?(\d{1,30})", name, re.ASCII)
        return self.options.points.get(name, int(numbered[1]) if numbered else None)

    def _named_row(self, name: str, key: Key) -> Array:
        dof = self._dof(name)
        return super()._named_row(name, key) if dof is None else self._basis[self._checked(dof, key) - 1]

    def _place(self, place: Place, key: Key) -> tuple[str, Key]:
        stated = [name for name in ("dof", "point", "coordinate") if getattr(place, name) is not None]
        if len(stated) != 1:
            raise self.source.error(key, "give its place as one of 'dof', 'point' or 'coordinate'.")
        return place.point or place.coordinate or f"dof{place.dof}", (*key, stated[0])

    def _residual_place(self, name: str) -> str:
        return str(self._dof(name) or "")

    def _carried(self, place: Place, weights: Mapping[str, float]) -> dict[str, float]:
        dof = self._dof(self._place(place, ())[0])
        return {} if self._influence is None or dof is None else {BASE_AXIS: float(self._influence[dof - 1])}

    def participation(self, port: Any) -> Array:
        """Over what it gets of the mode that it reaches best, since the degrees of freedom differ in their units."""
        reached = np.abs(self._row(port.weights) @ self.modes.amplitudes)
        return super().participation(port) if self._is_whole else reached / (reached.max() or 1.0)

    def port_as_json(self, port: Any) -> dict[str, Any]:
        """By its degree of freedom, since the last digits of a mode differ between computers."""
        return super().port_as_json(port) | ({"on": {f"dof{port.place}": port.scale}} if port.place else {})

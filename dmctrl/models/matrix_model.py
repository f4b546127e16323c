"""A kind of model that gives its mass, stiffness and damping as matrices."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dmctrl.channels.options import Load, Mounted, Place, Sensor
from dmctrl.channels.response import Responses
from dmctrl.core import options
from dmctrl.core.errors import InputError, did_you_mean, user_code
from dmctrl.core.options import key
from dmctrl.core.source import Key
from dmctrl.core.types import Array
from dmctrl.core.values import ANY_CASE, ByName, Positive
from dmctrl.mechanics import discrete_forms
from dmctrl.mechanics.continuum import EXACT_STEPS
from dmctrl.mechanics.matrices import BASE_AXIS, MatrixDescription, PrewarpedSystem
from dmctrl.mechanics.port_hamiltonian import PortHamiltonian
from dmctrl.mechanics.reduction import reduce, restepped
from dmctrl.mechanics.structure import NamedPort
from dmctrl.mechanics.variational import VariationalSystem
from dmctrl.models.lumped import LumpedModel
from dmctrl.models.model_set import ModelSet
from dmctrl.models.options import INITIAL, PARAMETERS, TARGET, Damping, Disturbance, Initial, Parameters
from dmctrl.models.records import ModelFindings, Participation, Start
from dmctrl.models.simulation import AdjointMotion, SimulatedModel, SimulatorRequest
from dmctrl.symbolic import expression
from dmctrl.systems.linear import dense
from dmctrl.systems.modes import Modes, Vibration

_MOST_COORDINATES = 400


class MatrixModel(LumpedModel):
    """A kind of model with M q'' + C q' + K q = f. A subclass writes `matrices`, and may write `points` and
    `influence`.

    Its `Options` is a subclass of `MatrixModel.Options`, which has `type`, `step` and `parameters`. Their values are
    `options`. A place is a `point` or a `coordinate`. `initial` and `plan.target` give values by those names: the
    rest follows with the least strain energy, or for a velocity with the least kinetic energy.
    """

    noun, keys = "a model of matrices", {"point", "coordinate", "displacement", "modes"}
    _base_fix: ClassVar[str] = "Write the method influence() of its class."
    description: MatrixDescription

    class Options(options.Options):
        type: Annotated[str, ANY_CASE] = key("The kind of model.", ...)
        step: Positive = key("The time step h (s). Every mode with over 2.5 steps a cycle keeps its frequency.", ...)
        parameters: Parameters = key("Names and numbers, which the model's expressions may use.", {})

    @abstractmethod
    def matrices(self, parameters: Mapping[str, float]) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        """M, C and K in SI units, for those values of `model.parameters`. The coordinates are q1, q2 and so on."""

    def points(self) -> Mapping[str, ArrayLike]:
        """Named places, each as the row that takes the coordinates to its displacement."""
        return {}

    def influence(self) -> ArrayLike | None:
        """For a load of `kind: base`: how far each coordinate moves when the whole structure moves by one metre."""
        return None

    @property
    def coordinate_prefix(self) -> str:
        return "q"

    @property
    def _damping(self) -> Damping:
        """`model.damping`, unless the kind has none or gives that key another meaning."""
        return self.options.damping if isinstance(self.options, DampedOptions) else Damping()

    def _matrices(self, parameters: Mapping[str, float], values: Mapping[str, float]) -> Sequence[ArrayLike]:
        """For a kind with more `values` than its parameters and its damping."""
        return self.matrices(parameters)

    def _damping_matrix(self, mass: Array, stiffness: Array, values: Mapping[str, float]) -> Array:
        damping, (M, K) = self._damping.with_values(values), map(sparse.csr_array, (mass, stiffness))
        modal = damping.modal_matrix(Vibration([K, 0 * K, M], np.ones(len(mass), bool)), K).toarray()
        return damping.mass * mass + damping.stiffness * stiffness + (modal + modal.T) / 2

    @property
    def values(self) -> dict[str, float]:
        return super().values | (self._damping.values if self._damping.changed_keys() else {})

    def _describe(self) -> MatrixDescription:
        return self._with_values({}, ("model",))

    def with_values(self, values: Mapping[str, float]) -> MatrixDescription:
        return self._with_values(values, PARAMETERS)

    def _with_values(self, values: Mapping[str, float], key: Key) -> MatrixDescription:
        parameters = {
            name: values.get(f"model.parameters.{name}", value) for name, value in self.options.parameters.items()
        }
        with self.source.blaming(*key):
            with user_code(f"{type(self).__qualname__}.matrices(), points() or influence()"):
                mass, viscous, stiffness = map(dense, self._matrices(parameters, values))
                points, size = {name: dense(row).ravel() for name, row in self.points().items()}, len(mass)
                influence = None if (vector := self.influence()) is None else dense(vector).ravel()
            if size > _MOST_COORDINATES:
                raise InputError(f"it has {size} coordinates, and the limit is {_MOST_COORDINATES}. Reduce it.")
            for name, matrix in (("mass", mass), ("damping", viscous), ("stiffness", stiffness)):
                is_finite = matrix.shape == (size, size) and np.isfinite(matrix).all()
                if not (is_finite and np.abs(matrix - matrix.T).max() <= 1e-9 * np.abs(matrix).max()):
                    raise InputError(f"the {name} matrix is not finite, symmetric and {size} by {size}. Correct it.")
            if np.linalg.eigvalsh(mass)[0] <= 0:
                raise InputError("the mass matrix is not positive definite. Give every motion some inertia.")
            if np.linalg.eigvalsh(viscous)[0] < -1e-9 * np.abs(viscous).max():
                raise InputError("the damping matrix feeds some motion. Give it no negative eigenvalue.")
            for name in (name for name, row in points.items() if row.shape != (size,) or not np.isfinite(row).all()):
                raise InputError(f"the point '{name}' needs {size} finite weights, one a coordinate. Correct it.")
            if influence is not None and not (influence.shape == (size,) and np.isfinite(influence).all()):
                raise InputError(f"the influence vector needs {size} finite numbers, one a coordinate. Correct it.")
        viscous = viscous + self._damping_matrix(mass, stiffness, values)
        names = [f"{self.coordinate_prefix}{number}" for number in range(1, size + 1)]
        return MatrixDescription(names, mass, stiffness, viscous, points, parameters, self.options.step, influence)

    @property
    def coordinate_names(self) -> list[str]:
        return list(self.description.names)

    def _named_row(self, name: str, key: Key) -> Array:
        names = self.description.names
        rows = {**dict(zip(names, np.eye(len(names)), strict=True)), **self.description.points}
        if name not in rows:
            raise self.source.error(key, f"the model has no such point or coordinate. {did_you_mean(name, rows)}")
        if not rows[name].any():
            raise self.source.error(key, "this point never moves. Choose another.")
        return rows[name]

    def _place(self, place: Place, key: Key) -> tuple[str, Key]:
        """Its name, and the key that gives it."""
        if (place.point is None) == (place.coordinate is None):
            raise self.source.error(key, "give its place as either 'point' or 'coordinate'.")
        return place.point or place.coordinate or "", (*key, "point" if place.point else "coordinate")

    def _weights(self, place: Place, key: Key) -> dict[str, float]:
        row = self._named_row(*self._place(place, key))
        return {name: weight for name, weight in zip(self.coordinate_names, row.tolist(), strict=True) if weight}

    def _residual_place(self, name: str) -> str:
        """What the description's `residual` calls it."""
        return name

    def _placed_port(self, channel: Mounted, key: Key) -> NamedPort:
        return super()._placed_port(channel, key)._replace(place=self._residual_place(self._place(channel, key)[0]))

    def _differences(self, sensor: Sensor) -> int:
        quantity = sensor.transducer_type.quantity if self.description.residual and sensor.reads_motion else ""
        return quantity.endswith("velocity") + 2 * quantity.endswith("acceleration")

    def _base_direction(self, load: Load, key: Key) -> dict[str, float]:
        if self.description.influence is None:
            raise self.source.error((*key, "kind"), f"the model does not say how its base moves it. {self._base_fix}")
        return {BASE_AXIS: 1.0}

    def _carried(self, place: Place, weights: Mapping[str, float]) -> dict[str, float]:
        influence = self.description.influence
        return {} if influence is None else {BASE_AXIS: float(self._row(weights) @ influence)}

    def _shape(self, values: ByName | None, description: MatrixDescription, key: Key) -> Array:
        """The coordinates that have those values, with the least energy."""
        if isinstance(values, str) or not all(isinstance(text, str) for text in (values or {}).values()):
            raise self.source.error(key, "give a number for each point or coordinate, such as {NAME: 0.002}.")
        if not values:
            return np.zeros(len(description.mass))
        rows = np.array([self._named_row(name, (*key, name)) for name in values])
        with self.source.blaming(*key):
            wanted = np.array([expression.constant(str(text), description.parameters) for text in values.values()])
        # A weak spring under every mass keeps a free body's stiffness regular.
        softest = 1e-9 * (np.abs(description.stiffness).max() / description.mass.max() or 1.0)
        energy = description.mass if key[-1] == "velocity" else description.stiffness + softest * description.mass
        responses = np.linalg.solve(energy, rows.T)
        shape = responses @ np.linalg.lstsq(rows @ responses, wanted)[0]
        if np.abs(rows @ shape - wanted).max() > 1e-6 * np.abs(wanted).max():
            raise self.source.error(key, "no shape of this model has all of these values. Give fewer.")
        return shape

    def _motion(self, keys: Initial | Disturbance, description: MatrixDescription, key: Key) -> list[Array]:
        return [self._shape(getattr(keys, name), description, (*key, name)) for name in ("displacement", "velocity")]

    def start_of(self, initial: Initial, description: Any, structure: VariationalSystem, key: Key) -> Start:
        position, velocity = self._motion(initial, description, key)
        return Start(position[None], structure.state_after(position, velocity), description.step_s / 2)

    def change_of(self, disturbance: Disturbance, description: MatrixDescription, key: Key) -> Array:
        return np.concatenate(self._motion(disturbance, description, key))

    def target_levels(self, target: ByName, count: int) -> Array:
        return np.tile(self._shape(target, self.description, TARGET), (count, 1))

    def modes_of(self, structure: PrewarpedSystem) -> Modes:
        return super().modes_of(structure.unwarped)

    def real_model_set(self, responses: Responses, hold: int, count: int, is_nonlinear: bool) -> ModelSet:
        exact = restepped(self.structure.unwarped, hold * self.description.step_s / EXACT_STEPS)
        return ModelSet(self.structure, responses, EXACT_STEPS, reduce(exact, count))

    def damping_ratios(self, structure: PrewarpedSystem, modes: Modes) -> list[float | None]:
        return structure.unwarped.damping_ratios(modes)

    def findings(self, participation: Participation, warnings: list[str]) -> ModelFindings:
        return super().findings(participation, warnings) | {"pose": dict.fromkeys(self.coordinate_names, 0.0)}

    def port_hamiltonian(self, form: str, meta: dict[str, Any]) -> PortHamiltonian:
        if form != "geometric":
            raise self.unsuited("the Stokes-Dirac form", "fields on a grid")
        names = self.coordinate_names
        return discrete_forms.geometric(
            self.structure.unwarped, names, np.zeros((len(names), 0)), self.start.motion, meta
        )

    def simulated(self, request: SimulatorRequest) -> SimulatedModel:
        if not request.is_converged:
            return self.stepped(request, request.substeps * (request.refine or 1))
        step_s = request.steps_per_period * self.description.step_s / EXACT_STEPS

        def exact(description: MatrixDescription) -> PrewarpedSystem:
            return replace(description, step_s=step_s).build(request.actuators, request.sensors)

        return self.stepped(request, 1)._replace(equations=exact(request.description), steps=EXACT_STEPS, varied=exact)

    def gradient(self, adjoint: AdjointMotion) -> Array:
        """The step's equations are linear, so only their matrix and the ends change."""
        weighted = sum(multipliers.T @ windows for windows, multipliers, _ in adjoint.blocks)

        def lagrangian(description: MatrixDescription) -> float:
            structure = description.build(self.actuator_ports)
            value = adjoint.by_motion @ self.start_of(self.context.initial, description, structure, INITIAL).motion
            if adjoint.by_target is not None:
                value += adjoint.by_target.sum(axis=0) @ self._shape(self.context.target, description, TARGET)
            return value + (structure.equations.linear.toarray() * weighted).sum()

        pairs = (self.nudged(adjoint.values, key) for key in adjoint.values)
        return np.array([(lagrangian(higher) - lagrangian(lower)) / span for (higher, lower), span in pairs])


class DampedOptions(MatrixModel.Options):
    damping: Damping = key("Rayleigh damping, a ratio for each mode, or their sum.", Damping())

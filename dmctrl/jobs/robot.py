"""A linkage's kinematics and dynamics in its joints' coordinates."""

import numpy as np
from numpy.typing import ArrayLike

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.jobs.kinematics import Kinematics
from dmctrl.mechanics.robots.loops import Transformation
from dmctrl.rigfile.loader import RigLike, load_rig


class Robot:
    """A linkage of rigid bodies, as a function of its `joints`. Only one thread may use it at a time.

    - `joints`: the names of those that fix a pose, in the order of every `q`. The others follow.
    - `initial`, `lower`, `upper`: their values in the rig's first pose, and their limits.

    Rates, accelerations and forces have one value for each joint, or one for all. The dynamics are those of the bodies
    and their weights, with no springs, dampers or friction. A `point` is a link's origin, or any of `model.points`.
    """

    def __init__(self, rig: RigLike) -> None:
        kinematics = self._kinematics = Kinematics(load_rig(rig))
        loops, free = self._loops, self._free = kinematics.loops, kinematics.free
        self._recursion, self._is_open = loops.recursion, loops.is_open
        self.joints = [loops.cut.joints[k] for k in free]
        self.initial, self.lower, self.upper = loops.cut.pose[free], kinematics.lower[free], kinematics.upper[free]

    def _misshapen(self) -> InputError:
        return InputError(
            f"give one finite number for each of the {len(self.joints)} joints: {', '.join(self.joints)}."
        )

    def _per_joint(self, values: ArrayLike) -> Array:
        try:
            numbers = np.broadcast_to(np.asarray(values, float), len(self.joints))
        except (ValueError, TypeError):
            raise self._misshapen() from None
        if not np.isfinite(numbers).all():
            raise self._misshapen()
        return numbers

    def _whole(self, q: ArrayLike) -> Array:
        return self._kinematics.whole(self._per_joint(q))

    def _moving(self, q: ArrayLike, rates: ArrayLike) -> tuple[Array, Transformation]:
        return (whole := self._whole(q)), self._loops.transformation(whole, self._free, self._per_joint(rates))

    def pose(self, q: ArrayLike, point: str) -> Array:
        """4 x 4: the axes of that point's link as columns, and then its place, in the ground's frame."""
        return self._kinematics.arm(point).pose(self._whole(q))

    def jacobian(self, q: ArrayLike, point: str) -> Array:
        """6 x joints: from their rates to the point's velocity and then its angular velocity, on the ground's axes."""
        return self._kinematics.arm(point).jacobian(self._whole(q))

    def mass_matrix(self, q: ArrayLike) -> Array:
        """Joints x joints."""
        return self._loops.mass(whole := self._whole(q), self._loops.matrix(whole, self._free))

    def inverse_dynamics(self, q: ArrayLike, rates: ArrayLike, accelerations: ArrayLike) -> Array:
        """The joints' forces and torques that give this motion."""
        if not self._is_open:
            return self._loops.inverse(*self._moving(q, rates), self._per_joint(accelerations))
        try:
            return self._recursion.inverse(q, rates, accelerations)
        except (ValueError, TypeError):
            raise self._misshapen() from None

    def forward_dynamics(self, q: ArrayLike, rates: ArrayLike, forces: ArrayLike) -> Array:
        """The joints' accelerations under those forces and torques."""
        if not self._is_open:
            return self._loops.forward(*self._moving(q, rates), self._per_joint(forces))
        try:
            return self._recursion.forward(q, rates, forces)
        except (ValueError, TypeError):
            raise self._misshapen() from None

    def ik(
        self,
        point: str,
        to: ArrayLike,
        rpy: ArrayLike | None = None,
        *,
        start: ArrayLike | None = None,
        method: str = "damped",
    ) -> Array:
        """The `q` within the limits that takes a point `to` a place, or a row for each row of a path.

        `rpy` is its roll, pitch and yaw there, as in a URDF file. It tries `start` first, which is `initial` by
        default. A path then stays on that branch. Raises `NoSolutionError`, with the distance, if it is out of reach.
        """
        first = None if start is None else self._per_joint(start)
        return self._kinematics.solved(point, to, rpy, first, method)[0][..., self._free]

"""A linkage's poses and its start, from the names and numbers in a rig."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmctrl.core.source import Key
from dmctrl.core.types import Array
from dmctrl.core.values import ByName
from dmctrl.mechanics.multibody import poses
from dmctrl.mechanics.multibody.constrained import check_inertia
from dmctrl.mechanics.multibody.coulomb import SUNK
from dmctrl.mechanics.multibody.equilibrium import sagged
from dmctrl.mechanics.multibody.impact import stepper_of
from dmctrl.mechanics.multibody.mechanism import Mechanism
from dmctrl.mechanics.multibody.model import LinkageDescription, Pose, number_of
from dmctrl.mechanics.multibody.parts import Bodies
from dmctrl.models.options import INITIAL, TARGET, Initial
from dmctrl.models.records import Context

_ROUGH, _ROUGH_START = 0.02, 0.7  # of the size
_FURTHEST_START_M = 0.7
_FEW_COORDINATES = 200  # so that the start may look for a singular position at once
_ENDLESS_S, _SPAN_SAMPLES = 3600.0, 2**14
_FLATTEST = 0.5  # of a tyre's radius: the least height of its centre
_LEAST_SPEED = 0.25  # of the one that is given


def carried_along(description: LinkageDescription, mechanism: Mechanism, pose: Pose, z: Array, count: int) -> Array:
    """q at so many steps, as the prescribed joints carry a `pose` along. `z` is that pose at t = 0."""
    levels = np.tile(mechanism.whole(z), (count, 1))
    if mechanism.drives.names:
        desired, places = description.desired(mechanism, pose), list(map(mechanism.names.index, mechanism.drives.names))
        desired.held[places] = True
        for level, values in zip(levels, mechanism.drives.at(description.step_s * np.arange(count)), strict=True):
            desired.values[places] = values
            level[:] = mechanism.whole(z := poses.assembled(mechanism, desired, z))
    return levels


class Posing:
    def __init__(self, description: LinkageDescription, context: Context) -> None:
        self.description, self.source = description, context.source
        with self.source.blaming("model"):
            self.mechanism = description.mechanism()
            self._check_drives()
            if isinstance(description.parts, Bodies):
                description.assembled(self.mechanism, Pose())
        self.description = replace(description, initial=self._initial(context.initial, "position", INITIAL))
        with self.source.blaming(*INITIAL):
            self._first_pose = description.assembled(self.mechanism, self.description.initial)
        with self.source.blaming("model"):
            check_inertia(self.mechanism, self._first_pose)
        self._check_gaps(self._first_pose, INITIAL if self.description.initial.values else ("model", "points"))
        operating, key = (context.target, TARGET) if context.pose is None else (context.pose, ("control", "pose"))
        if operating is not None:
            self.description = replace(self.description, operating=self.pose(operating, key))
            self.pose_of(operating, key)

    def _check_drives(self) -> None:
        drives = self.mechanism.drives
        for name, values in zip(drives.names, np.transpose([drives.at(0.0), drives.at(0.0, 1)]), strict=True):
            if not np.isfinite(values).all():
                raise self.source.error(
                    ("model", "joints", name, "motion"), "it or its rate is not finite at t = 0. Correct it."
                )

    def check_span(self, seconds: float) -> None:
        """That the prescribed motions last so long. A run with no end passes infinity."""
        drives, t = self.mechanism.drives, np.linspace(0, seconds if seconds < math.inf else _ENDLESS_S, _SPAN_SAMPLES)
        for name, motion in zip(drives.names, drives.motions, strict=True):
            key = "model", "joints", name, "motion"
            if seconds > motion.end_s + self.description.step_s:
                needed = f"{seconds:.6g} s are needed" if seconds < math.inf else "this run has no end"
                fix = "Add rows, or pass a --duration that it covers."
                raise self.source.error(key, f"its table ends at {motion.end_s:.6g} s, and {needed}. {fix}")
            if not (is_finite := np.isfinite(motion(t))).all():
                raise self.source.error(key, f"it is not finite at t = {t[is_finite.argmin()]:.6g} s. Correct it.")

    def _check_gaps(self, z: Array, key: Key) -> None:
        coulomb = self.mechanism.coulomb
        for name, gap in zip(coulomb.contacts, coulomb.gaps(z), strict=True):
            if gap < -SUNK * self.mechanism.size:
                raise self.source.error(
                    key,
                    f"in this pose the contact '{name}' is {-gap:.3g} m past its plane. Move it out, or correct the "
                    "contact's normal or offset.",
                )
        if tyres := self.mechanism.tyres:
            for name, height, radius in zip(tyres.names, tyres.heights(z), tyres.radius[:, 0], strict=True):
                if height < _FLATTEST * radius:
                    raise self.source.error(
                        key,
                        f"in this pose the tyre '{name}' is {radius - height:.3g} m into the road, which passes "
                        f"through the origin. Raise it, or check 'gravity' and its radius of {radius:.3g} m.",
                    )

    def pose(self, by_name: ByName | None, key: Key) -> Pose:
        """A point or a vector stands for each of its components."""
        if isinstance(by_name, str):
            raise self.source.error(key, "name what it is for, such as {hinge: 0.5} or {P: [1, 0]}.")
        values: dict[str, str] = {}
        for name, entry in (by_name or {}).items():
            names, texts = self.components(name, (*key, name)), [entry] if isinstance(entry, str) else entry
            if name in self.mechanism.drives.names:
                raise self.source.error((*key, name), "this joint's motion is prescribed. Remove this.")
            if len(names) != len(texts):
                raise self.source.error((*key, name), f"give {len(names)} number{'s' * (len(names) > 1)}.")
            with self.source.blaming(*key, name):
                self.description.numbers(tuple(texts))
            values |= zip(names, texts, strict=True)
        return Pose(values)

    def components(self, name: str, key: Key) -> list[str]:
        if components := [known for known in self.mechanism.names if known in (f"{name}.{axis}" for axis in "xyz")]:
            return components
        with self.source.blaming(*key):
            return [self.mechanism.names[number_of(name, self.mechanism)]]

    def _initial(self, initial: Initial, what: str, key: Key) -> Pose:
        held = (component for name in initial.hold or () for component in self.components(name, (*key, "hold")))
        pose = self.pose(getattr(initial, what), (*key, what))
        return pose._replace(held=tuple(name for name in held if what == "position" or name in pose.values))

    def pose_of(self, by_name: ByName, key: Key) -> Array:
        """q, as near to the initial pose as it may be. What is given may be a little rough."""
        pose = self.pose(by_name, key)
        with self.source.blaming(*key):
            q = self.mechanism.whole(self.description.assembled(self.mechanism, pose, self._first_pose))
        self._check_gaps(q[self.mechanism.kept], key)
        if miss := self._miss(q, self.description.desired(self.mechanism, pose), _ROUGH * self.mechanism.size):
            raise self.source.error(key, f"the linkage cannot get there: the nearest pose has {miss}. Ask less.")
        return q

    def poses_of(self, by_name: ByName, key: Key, count: int) -> Array:
        """q at so many steps."""
        pose, z = self.pose(by_name, key), self.pose_of(by_name, key)[self.mechanism.kept]
        with self.source.blaming(*key):
            return carried_along(self.description, self.mechanism, pose, z, count)

    def _miss(self, nearest: Array, desired: poses.Desired, tolerance: float, norm: float = math.inf) -> str | None:
        """The coordinate that is furthest from what is desired, if that norm of the misses is past the tolerance."""
        misses = np.nan_to_num(np.abs(nearest - desired.values) / self.mechanism.units)
        if np.linalg.norm(misses, norm) <= tolerance:
            return None
        worst = int(misses.argmax())
        return f"{self.mechanism.names[worst]} = {round(nearest[worst], 12) + 0:.6g}, not {desired.values[worst]:.6g}"

    def _check_start(
        self, mechanism: Mechanism, motion: Sequence[Array], desired: Sequence[poses.Desired], key: Key
    ) -> None:
        """`motion` is z and its rates. A start may be rough, but one that is far off has a wrong name, sign or unit."""
        (z, rates), (position, velocity) = motion, desired
        if miss := self._miss(mechanism.whole(z), position, min(_ROUGH_START * mechanism.size, _FURTHEST_START_M), 2):
            raise self.source.error(
                (*key, "position"),
                f"no pose that closes is near it: the nearest has {miss}. Correct it, in metres and radians.",
            )
        allowed = mechanism.spread @ rates
        kept, asked = (np.linalg.norm((rate / mechanism.units)[velocity.named]) for rate in (allowed, velocity.values))
        if kept < _LEAST_SPEED * asked and (miss := self._miss(allowed, velocity, 0)):
            raise self.source.error(
                (*key, "velocity"),
                f"the joints allow no motion near it: the nearest has the rate of {miss}. Give one that they allow.",
            )

    def first_motion(
        self,
        initial: Initial,
        description: LinkageDescription,
        mechanism: Mechanism,
        key: Key,
        pose: Array | None = None,
    ) -> tuple[Array, Array]:
        """z and its rates at t = 0, and the state half a step later. `pose` is that z, if it is known."""
        position, velocity = (self._initial(initial, what, key) for what in ("position", "velocity"))
        stepper = stepper_of(mechanism, description.step_s, is_redundant=len(mechanism.kept) <= _FEW_COORDINATES)
        with self.source.blaming(*key), np.errstate(all="ignore"):
            z = description.assembled(mechanism, position) if pose is None else pose
            z = sagged(mechanism, z) if initial.sag and mechanism.flexible else z
            rates = poses.velocity(mechanism, z, description.desired_with_drives(mechanism, velocity, 1))
            motion = mechanism.state(stepper.after(stepper.start(z, rates)))
        if pose is None:
            desired = [description.desired(mechanism, values) for values in (position, velocity)]
            self._check_start(mechanism, (z, rates), desired, key)
            self._check_gaps(z, key)
        if not np.isfinite(motion).all():
            raise self.source.error(
                key, "the first step from here has no solution. Start slower, or shorten model.step."
            )
        return np.concatenate([z, rates]), motion

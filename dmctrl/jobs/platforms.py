"""What `check` says of a parallel manipulator."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from dmctrl.jobs.kinematics import Kinematics
from dmctrl.mechanics.robots.parallel import Distances, Platform
from dmctrl.rigfile.rig import Rig

_UNTURNED = 1e-7  # rad


def platform_findings(rig: Rig, point: str) -> dict[str, Any]:
    kinematics = Kinematics(rig)
    arm, joints = kinematics.arm(point), kinematics.loops.cut.joints
    platform = Platform(arm, np.array(kinematics.driven, np.intp), kinematics.axes)
    spacing, configurations = platform.workspace()
    poses = np.array(list(map(arm.pose, configurations)))
    distances, sides = zip(*map(platform.distances, configurations), strict=True)
    turns = Rotation.from_matrix(poses[:, :3, :3] @ poses[0, :3, :3].T).magnitude()
    return {
        "point": point,
        "actuated": [joints[k] for k in kinematics.driven],
        "mobility": platform.mobility,
        "only_translates": not platform.rotations and bool(turns.max() < _UNTURNED),
        "largest_rotation": float(turns.max()),
        "distances": distances[0]._asdict(),
        "workspace": {
            "spacing": spacing,
            "places": poses[:, : kinematics.axes, 3].tolist(),
            **dict(zip(Distances._fields, np.transpose(distances).tolist(), strict=True)),
            "past_a_singularity": [side * sides[0] < 0 for side in sides],
        },
    }

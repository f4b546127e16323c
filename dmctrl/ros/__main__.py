"""`python -m dmctrl.ros --ros-args -p rig:=RIG`, which is also what `ros2 run dmctrl_ros node` runs."""

import sys

from dmctrl.core.errors import InputError


def main() -> None:
    try:
        from dmctrl.ros.node import spin
    except ImportError as error:
        fix = "Source its setup file, and install dmctrl into the Python that it uses."
        sys.stderr.write(f"error: this needs ROS 2 ({error}). {fix}\n")
        sys.exit(2)
    try:
        spin()
    except InputError as error:
        sys.stderr.write(f"error: {error}\n")
        sys.exit(2)


if __name__ == "__main__":
    main()

"""`python -m dmctrl.ros --ros-args -p rig:=RIG`, which is also what `ros2 run dmctrl_ros node` runs."""

import sys


def main() -> None:
    try:
        from dmctrl.ros.node import spin
    except ImportError as error:
        print(f"error: this needs ROS 2 ({error}). Source its setup file, and see docs/ros.md.", file=sys.stderr)  # noqa: T201
        sys.exit(2)
    spin()


if __name__ == "__main__":
    main()

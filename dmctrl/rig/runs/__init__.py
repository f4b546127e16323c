"""Running a controller on a rig or its simulator."""

"""What can be said of a rig without moving it: findings, equations and matrices."""

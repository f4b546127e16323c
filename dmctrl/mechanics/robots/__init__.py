"""Rigid linkages in joint coordinates: recursive dynamics, closed loops and inverse kinematics."""

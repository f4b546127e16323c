"""The recursions over a tree, and inverse kinematics on it, in C."""

"""Inverse kinematics. Each method is one module."""

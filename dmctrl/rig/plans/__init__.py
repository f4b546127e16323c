"""Simulating and planning a rig, and whether a plan fits one."""

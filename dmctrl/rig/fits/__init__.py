"""Fitting a rig to a recording, and the gradients of a simulation."""

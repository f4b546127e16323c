"""Estimating a parameter while running, and moving the observer and the law with it."""

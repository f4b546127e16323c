"""Discrete-time systems: their steps, linearisations, modes, limits and delay."""

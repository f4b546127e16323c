"""Linkages: rigid bodies in natural coordinates, or a Lagrangian in any coordinates, under holonomic constraints."""

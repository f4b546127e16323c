"""Linkages, from bodies or from a Lagrangian in any coordinates."""

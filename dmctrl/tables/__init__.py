"""Measured files as tables of numbers with units."""

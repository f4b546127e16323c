"""Expressions: parsed without running them, differentiated, and evaluated on arrays."""

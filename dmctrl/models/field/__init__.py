"""Fields on a line or a rectangle, from a Lagrangian density."""

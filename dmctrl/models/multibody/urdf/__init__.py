"""A URDF file as the keys of a linkage."""

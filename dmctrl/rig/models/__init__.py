"""A checked file as a model with channels, for each kind of `Rig`."""

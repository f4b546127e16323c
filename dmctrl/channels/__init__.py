"""Actuators, sensors and loads: their keys, their transducers and their own dynamics."""

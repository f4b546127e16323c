"""Damping injection and energy shaping."""

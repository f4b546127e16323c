"""Measured files, and the modes in them."""

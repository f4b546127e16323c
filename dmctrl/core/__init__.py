"""Errors, options, registries, files and processes: what every other package uses."""

"""Named models. Each is its Lagrangian density and nothing else."""

from typing import NamedTuple


class LibraryModel(NamedTuple):
    density: str
    parameters: dict[str, str]  # name: meaning and unit; every one must be positive


LIBRARY = {"string": LibraryModel("rho/2*u_t**2 - N/2*u_x**2", {"rho": "mass per length, kg/m", "N": "tension, N"})}

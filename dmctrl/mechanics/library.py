"""Named models. Each is what a user would write under `model.lagrangian` and `model.fields`, and nothing else."""

import math
from collections.abc import Mapping
from typing import NamedTuple


class LibraryModel(NamedTuple):
    density: str
    parameters: dict[str, str]  # name: meaning and unit
    fields: tuple[str, ...] = ("u",)
    axes: str = "x"
    ranges: Mapping[str, tuple[float, float]] = {}  # above the first, up to the second; any other is positive
    defaults: Mapping[str, float] = {}


_STRING = {"rho": "mass per length, kg/m", "N": "tension, N"}
_BENDING = {"EI": "bending stiffness, N m^2"}
_BEAM = {"rhoA": "mass per length, kg/m", **_BENDING}
_ROTARY = {"rhoI": "rotary inertia per length, kg m"}

LIBRARY = {
    "string": LibraryModel("rho/2*u_t**2 - N/2*u_x**2", _STRING),
    "stiff_string": LibraryModel("rho/2*u_t**2 - N/2*u_x**2 - EI/2*u_xx**2", _STRING | _BENDING),
    "nonlinear_string": LibraryModel(
        "rho/2*u_t**2 - N/2*u_x**2 - g/4*u_x**4",
        _STRING | {"g": "stiffening with slope, N"},
        ranges={"g": (-math.inf, math.inf)},
    ),
    "sine_gordon": LibraryModel(
        "rho/2*u_t**2 - N/2*u_x**2 - k*(1 - cos(u))",
        {"rho": "inertia per length", "N": "coupling stiffness", "k": "restoring torque per length"},
    ),
    "euler_bernoulli": LibraryModel("rhoA/2*u_t**2 - EI/2*u_xx**2", _BEAM),
    "rayleigh": LibraryModel("rhoA/2*u_t**2 + rhoI/2*u_tx**2 - EI/2*u_xx**2", _BEAM | _ROTARY),
    "timoshenko": LibraryModel(
        "rhoA/2*u_t**2 + rhoI/2*phi_t**2 - EI/2*phi_x**2 - kGA/2*(u_x - phi)**2",
        _BEAM | _ROTARY | {"kGA": "shear stiffness, N"},
        fields=("u", "phi"),
    ),
    "membrane": LibraryModel(
        "rho/2*u_t**2 - N/2*(u_x**2 + u_y**2)",
        {"rho": "mass per area, kg/m^2", "N": "tension per length, N/m"},
        axes="xy",
    ),
    # K - V of Schoeberl and Siuka, with G = E / (2 (1 + nu)) and D = E thickness^3 / (12 (1 - nu^2)).
    "mindlin_plate": LibraryModel(
        "rho*thickness/2*(w_t**2 + thickness**2/12*(psi_t**2 + phi_t**2))"
        " - kappa*E*thickness/(4*(1 + nu))*((w_x - psi)**2 + (w_y - phi)**2)"
        " - E*thickness**3/(24*(1 - nu**2))*(psi_x**2 + phi_y**2 + 2*nu*psi_x*phi_y + (1 - nu)/2*(psi_y + phi_x)**2)",
        {
            "E": "Young's modulus, Pa",
            "nu": "Poisson's ratio",
            "rho": "density, kg/m^3",
            "thickness": "thickness, m",
            "kappa": "shear correction factor",
        },
        fields=("w", "psi", "phi"),
        axes="xy",
        ranges={"nu": (-1.0, 0.5)},
        defaults={"kappa": math.pi**2 / 12},
    ),
}

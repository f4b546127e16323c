"""Named models. Each is what a user would write under `model.lagrangian` and `model.fields`, and nothing else."""

from typing import NamedTuple


class LibraryModel(NamedTuple):
    density: str
    parameters: dict[str, str]  # name: meaning and unit
    fields: tuple[str, ...] = ("u",)
    of_any_sign: tuple[str, ...] = ()  # the other parameters must be positive


_STRING = {"rho": "mass per length, kg/m", "N": "tension, N"}
_BENDING = {"EI": "bending stiffness, N m^2"}
_BEAM = {"rhoA": "mass per length, kg/m", **_BENDING}
_ROTARY = {"rhoI": "rotary inertia per length, kg m"}

LIBRARY = {
    "string": LibraryModel("rho/2*u_t**2 - N/2*u_x**2", _STRING),
    "stiff_string": LibraryModel("rho/2*u_t**2 - N/2*u_x**2 - EI/2*u_xx**2", _STRING | _BENDING),
    "nonlinear_string": LibraryModel(
        "rho/2*u_t**2 - N/2*u_x**2 - g/4*u_x**4", _STRING | {"g": "stiffening with slope, N"}, of_any_sign=("g",)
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
}

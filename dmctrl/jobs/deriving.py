"""A rig's equations and port-Hamiltonian forms: in symbols, and as matrices."""

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.mechanics.derivation import Derived
from dmctrl.mechanics.port_hamiltonian import PortHamiltonian
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.viz import derivation_text

_FORMS = ("geometric", "stokes_dirac")


class DeriveResult(Derived):
    text: str
    latex: str


def derive(rig: RigLike) -> DeriveResult:
    """The equations, boundary conditions and port-Hamiltonian forms of a density, in symbols.

    Returns the keys of `derive --json`, as SymPy expressions in real symbols. `text` and `latex` set all of it out.
    """
    results = load_rig(rig).plant.model.derivation()
    return {**results, "text": derivation_text.as_text(results), "latex": derivation_text.as_latex(results)}


def port_hamiltonian(rig: RigLike, form: str = "geometric") -> PortHamiltonian:
    """The model on its grid, in continuous time and linearised at rest. `form` may also be "stokes_dirac"."""
    if (name := form.lower().replace("-", "_")) not in _FORMS:
        raise InputError(f"unknown form {quoted(form)}. {did_you_mean(form, _FORMS)}")
    rig = load_rig(rig)
    return rig.plant.model.port_hamiltonian(name, rig.meta())

"""A rig's equations and port-Hamiltonian forms: in symbols, and as matrices."""

from typing import Any

from dmctrl.core.errors import InputError, did_you_mean, quoted
from dmctrl.mechanics import discrete_forms
from dmctrl.mechanics.derivation import Derivation
from dmctrl.mechanics.port_hamiltonian import PortHamiltonian
from dmctrl.models.field.model import FieldRig, on_a_grid
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.viz import derivation_text

_FORMS = ("geometric", "stokes_dirac")


def derive(rig: RigLike) -> dict[str, Any]:
    """The equations, boundary conditions and port-Hamiltonian forms of a density, in symbols.

    Returns the keys of `derive --json`, as SymPy expressions in real symbols. `text` and `latex` set all of it out.
    """
    rig = on_a_grid(load_rig(rig), "a derivation")
    with rig.source.blaming(*_density_key(rig)):
        found = Derivation(rig.model).results()
    return found | {"text": derivation_text.as_text(found), "latex": derivation_text.as_latex(found)}


def port_hamiltonian(rig: RigLike, form: str = "geometric") -> PortHamiltonian:
    """The model on its grid, in continuous time and linearised at rest. `form` may also be "stokes_dirac"."""
    if (name := form.lower().replace("-", "_")) not in _FORMS:
        raise InputError(f"unknown form {quoted(form)}. {did_you_mean(form, _FORMS)}")
    rig = on_a_grid(load_rig(rig), "a port-Hamiltonian form")
    with rig.source.blaming(*_density_key(rig)):
        made = discrete_forms.geometric(rig.model, rig.structure, rig.start.motion, rig.meta())
        return made if name == "geometric" else discrete_forms.stokes_dirac(rig.model, made)


def _density_key(rig: FieldRig) -> tuple[str, str]:
    return "model", "type" if rig.file.model.type else "lagrangian"

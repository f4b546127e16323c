"""A rig's equations and port-Hamiltonian forms: in symbols, and as matrices."""

from typing import Any

from dmctrl.errors import InputError, did_you_mean, quoted
from dmctrl.mechanics import discrete_forms
from dmctrl.mechanics.derivation import Derivation
from dmctrl.mechanics.port_hamiltonian import PortHamiltonian
from dmctrl.report import derivation_text
from dmctrl.rig.field_rig import FieldRig, on_a_grid
from dmctrl.rig.rig import Rig

_FORMS = ("geometric", "stokes_dirac")


def derive(rig: Rig) -> dict[str, Any]:
    """The keys of `derive --json`, with SymPy expressions in real symbols where that has text.

    `text` and `latex` set all of it out for reading.
    """
    rig = on_a_grid(rig, "a derivation")
    with rig.source.blaming(*_density_key(rig)):
        found = Derivation(rig.model).results()
    return found | {"text": derivation_text.as_text(found), "latex": derivation_text.as_latex(found)}


def port_hamiltonian(rig: Rig, form: str = "geometric") -> PortHamiltonian:
    """The model on its grid, in continuous time and linearised at rest. `form` may also be "stokes_dirac"."""
    if (name := form.lower().replace("-", "_")) not in _FORMS:
        raise InputError(f"unknown form {quoted(form)}. {did_you_mean(form, _FORMS)}")
    rig = on_a_grid(rig, "a port-Hamiltonian form")
    with rig.source.blaming(*_density_key(rig)):
        made = discrete_forms.geometric(rig.model, rig.structure, rig.start.motion, rig.meta())
        return made if name == "geometric" else discrete_forms.stokes_dirac(rig.model, made)


def _density_key(rig: FieldRig) -> tuple[str, str]:
    return "model", "type" if rig.file.model.type else "lagrangian"

"""The `tune` job."""

from typing import Any

from dmctrl.control import tuning_cache as tuning
from dmctrl.control.laws.mpc.law import design_mpc
from dmctrl.core.errors import NoSolutionError
from dmctrl.core.files import check_output
from dmctrl.core.receipts import Writer
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.models.field.model import FieldRig, on_a_grid
from dmctrl.rigfile.copying import write_changed
from dmctrl.rigfile.loader import RigLike, load_rig

_WRITER = Writer("tune")


def tune(rig: RigLike, output: StrPath | None = None, *, progress: Progress = no_progress) -> dict[str, Any]:
    """Choose MPC's order and weights, in place of any that the rig gives, and write them into a copy at `output`.

    Returns the keys of `tune --json`. Raises NoSolutionError if no design is stable over `control.uncertainty`.
    """
    rig = on_a_grid(load_rig(rig), "tuning")
    if output is not None:
        check_output(output, rig.source.path, writer=_WRITER)
    untuned = dict.fromkeys(("cost", "modes", "observer_rate", "observer_tilt")) if rig.file.control.cost else {}
    bare = FieldRig(rig.file.model_copy(update={"control": rig.file.control.model_copy(update=untuned)}), rig.source)
    if not tuning.is_tuned_for(bare):
        raise rig.source.error(
            ("control",), "tuning needs observer: kalman, and a density without u_tt or gyroscopic terms."
        )
    if (name := rig.file.control.type) in ("damping", "shaping"):
        raise rig.source.error(
            ("control", "type"), f"this tunes MPC. '{name}' chooses its own gains, which 'dmctrl check' shows."
        )
    made = design_mpc(bare, progress=progress)
    if made.choice is None or made.choice.tuning is None:
        raise NoSolutionError(made.warnings[-1])
    if not made.is_stable:
        raise NoSolutionError(made.if_unstable)
    found = tuning.summary(made.choice)
    if output is not None:
        changes = {("control", key): value for key, value in found["control"].items()}
        write_changed(rig, changes, output, f"{rig.source.name}, with the weights that 'dmctrl tune' chose.", _WRITER)
    return found | {"warnings": made.warnings, "output": None if output is None else str(output)}

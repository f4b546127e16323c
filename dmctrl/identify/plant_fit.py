"""Choosing between the linear and the nonlinear fit of a plant."""

from collections.abc import Sequence
from contextlib import suppress

from dmctrl.core.errors import DmctrlError
from dmctrl.core.types import Progress
from dmctrl.identify import fitting, nonlinear_fit
from dmctrl.identify.unknowns import Unknowns, matching
from dmctrl.plant.plant import Plant


def fit_plant(plant: Plant, record: fitting.Record, names: Sequence[str] | None, progress: Progress) -> fitting.Fit:
    plant.check_unloaded()
    known = nonlinear_fit.fittable(plant)
    if plant.model.has_large_motion:
        if not (keys := matching(names, known) if names else [key for key in known if key.startswith("model.")]):
            raise plant.source.error(
                "model", "it has no 'parameters' to fit. Give a name there to each uncertain value."
            )
        return nonlinear_fit.fit(plant, record, {key: known[key] for key in keys}, progress)
    if plant.system.is_linear:
        return fitting.fit(plant, record, names, progress)

    # The linearised fit needs no start and finds a stiffness from afar, so it goes first.
    unknowns, linear = Unknowns(plant), None
    keys = unknowns.chosen(names)
    with suppress(DmctrlError):
        linear = fitting.fit(plant, record, names, progress)
    if not names:
        unseen = [key for key in known if key.startswith("model.parameters") and not unknowns.stiffness_power(key)]
        keys = [key for key in keys if key in known] + unseen
    note = "only the model linearised at rest was fitted, since "
    if not set(keys) <= set(known):
        linear = linear or fitting.fit(plant, record, names, progress)
        return linear._replace(
            warnings=[f"{note}a nonlinear fit takes no delay, place or bandwidth.", *linear.warnings]
        )
    start = {key: (linear.values if linear else known).get(key, known[key]) for key in keys}
    try:
        whole = nonlinear_fit.fit(plant, record, start, progress)
        if linear is None or whole.misfit <= max(linear.misfit, fitting.POOR_FIT):
            return whole
    except DmctrlError:
        if linear is None:
            raise
    return linear._replace(warnings=[f"{note}no motion from 'initial' matches the record.", *linear.warnings])

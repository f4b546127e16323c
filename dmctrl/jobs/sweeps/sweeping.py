"""A sweep, from what the user asks for to its table and plot."""

import copy
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypedDict

from dmctrl.core.errors import InputError, did_you_mean, log_warnings, quoted
from dmctrl.core.files import check_output, open_input
from dmctrl.core.source import Source
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.core.values import tables_in
from dmctrl.core.version import __version__
from dmctrl.jobs.offline import check_duration
from dmctrl.jobs.rows import flattened, write_table
from dmctrl.jobs.sweeps import pools
from dmctrl.jobs.sweeps import values as sweep_values
from dmctrl.jobs.sweeps.case import Study
from dmctrl.jobs.sweeps.journal import SWEEP, Journal
from dmctrl.planning.trajectory import Plan, load_plan
from dmctrl.rigfile.loader import RigLike, load_rig, override
from dmctrl.rigfile.rig import Rig
from dmctrl.rigfile.schema import validate

_HASHED_BYTES = 2**26  # all of the largest table


class SweepResult(TypedDict):
    cases: int
    failed: int
    resumed: int
    output: str
    plot: str | None
    rows: list[dict[str, Any]]


def sweep(
    rig: RigLike,
    output: StrPath,
    *,
    vary: Mapping[str, str | Iterable[Any]] | None = None,
    draw: Mapping[str, str] | None = None,
    cases: int | None = None,
    seed: int = 0,
    controller: str | None = None,
    plan: Plan | StrPath | None = None,
    duration: float | None = None,
    plot: StrPath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> SweepResult:
    """Run the rig in lockstep for each case, and write one row a case to the new CSV file `output`.

    `vary` maps dotted keys to lists of values, or to text such as "9:11:5", and gives every combination. Or `draw` maps
    them to distributions such as "uniform(9,11)", and gives `cases` draws from `seed`. `controller`, `plan` and
    `duration` (s) are as in `run`, but your own controller is named as "module:Class". The cases run in `jobs`
    processes, or on the Dask cluster at `scheduler`. `plot` names a picture of the energy against each key.

    A case that fails is a row, and raises nothing. The same call resumes a sweep that was stopped.
    The result has the counts of cases, and as `rows` a dict for each row of the table.
    """
    if bool(vary) == bool(draw) or bool(draw) != (cases is not None):
        raise InputError("pass either --vary, or --draw with --cases.")
    if jobs is not None and (scheduler is not None or not 1 <= jobs <= 256):
        raise InputError("--jobs counts local processes. Give 1 to 256, or leave it out with --scheduler.")
    check_duration(duration)
    rig = load_rig(rig)
    if plan is None and not duration:
        raise InputError("these runs would never end. Pass --duration or --plan.")
    code = _check_controller(rig, controller, plan is not None)
    chosen = sweep_values.grid(vary) if vary else sweep_values.draws(draw or {}, cases or 0, seed)
    _check_keys(rig, chosen[0])
    side = Path(f"{output}.progress")
    tables = sorted(tables_in([rig.resolved(), chosen]))
    _check_files(output, side, plot, rig.source.path, None if isinstance(plan, Plan) else plan)
    loaded = plan if plan is None or isinstance(plan, Plan) else load_plan(plan)
    study = Study(rig.stated_keys(), controller, loaded, duration, __version__)

    journal = Journal(side, _identity(study, chosen, [*tables, code]), len(chosen))
    resumed = len(journal.outcomes)
    left = {number: case for number, case in enumerate(chosen, 1) if number not in journal.outcomes}
    if scheduler is None:
        outcomes = pools.locally(study, left, jobs or min(os.cpu_count() or 1, 256))
    else:
        outcomes = pools.on_cluster(study, left, scheduler)
    try:
        with closing(outcomes):
            for number, outcome in outcomes:
                journal.add(number, outcome)
                progress(len(journal.outcomes) / len(chosen))
    except KeyboardInterrupt:
        if journal.outcomes:
            done = f"{len(journal.outcomes)} of {len(chosen)} cases are kept in {side}"
            log_warnings(f"{done}. The same sweep resumes from there.")
        raise
    finally:
        if not journal.outcomes:
            side.unlink(missing_ok=True)

    rows = [{"case": number, **case, **journal.outcomes[number]} for number, case in enumerate(chosen, 1)]
    rows = flattened(rows, ["rms"])
    if plot is not None:
        from dmctrl.viz.sweep_figure import save_sweep

        is_shaken = rig.file.loads or rig.file.sim.loads or any("loads" in key.split(".")[:2] for key in chosen[0])
        # The energy left says nothing of a rig that is kept moving, and one that starts from rest has no ratio.
        is_ratio = not is_shaken and all(row["energy_ratio"] is not None for row in rows if row["mean_energy"])
        save_sweep(rows, list(chosen[0]), "energy_ratio" if is_ratio else "mean_energy", bool(vary), plot, SWEEP)
    write_table(output, rows, SWEEP)
    side.unlink(missing_ok=True)
    failed = sum(row["status"] != "completed" for row in rows)
    picture = None if plot is None else str(plot)
    return SweepResult(cases=len(rows), failed=failed, resumed=resumed, output=str(output), plot=picture, rows=rows)


def _check_controller(rig: Rig, controller: str | None, has_plan: bool) -> str | None:
    """The file that holds a user's own controller, if this computer has it. It may be on a cluster's workers only."""
    if controller is None:
        return None
    if not isinstance(controller, str):
        raise InputError("a sweep's cases run in other processes. Name your controller as 'module:Class'.")
    if ":" not in controller:
        rig.controller_name(controller, has_plan)
        return None
    parts = controller.partition(":")[0].strip().split(".")
    paths = (f"{Path(folder, *parts)}{end}" for folder in (*sys.path, ".") for end in ("/__init__.py", ".py"))
    return next(filter(os.path.isfile, paths), None)


def _check_keys(rig: Rig, case: dict[str, Any]) -> None:
    """Refuse a key that no value can fix. A bad value is left to its own case."""
    varying = rig.plant.model.description.parameters
    named = {"model.parameters": list({**rig.file.model.parameters, **varying}), "sim.parameters": list(varying)}
    for top in ("", "sim."):
        named |= {f"{top}actuators": list(rig.actuators), f"{top}sensors": list(rig.sensors)}
    for key, value in case.items():
        data = rig.stated_keys()
        source = Source("rig", overridden=(override(data, key, copy.deepcopy(value)),))
        try:
            validate(data, source)
        except InputError as error:
            if "unknown key." in str(error):
                raise
        parts = key.split(".")
        for section, names in named.items():
            depth = section.count(".") + 1
            if key.startswith(f"{section}.") and parts[depth] not in names:
                raise InputError(f"{key}: the rig has no {quoted(parts[depth])}. {did_you_mean(parts[depth], names)}")


def _check_files(output: StrPath, side: Path, plot: StrPath | None, *inputs: StrPath | None) -> None:
    check_output(output, *inputs)
    check_output(side, *inputs)
    if plot is not None:
        from dmctrl.viz.pictures import check_picture

        check_picture(plot, SWEEP, output, *inputs)
    if Path(output).exists():
        raise InputError(f"{output}: this file exists, and a sweep never replaces one. Delete it, or choose another.")


def _digest(path: StrPath | None) -> str | None:
    """None for a file that cannot be read, which is for its case to report."""
    with suppress(InputError), open_input(path or "", "file") as stream:
        return hashlib.sha256(stream.read(_HASHED_BYTES)).hexdigest()
    return None


def _identity(study: Study, cases: list[dict[str, Any]], files: list[str | None]) -> str:
    """All that the rows depend on, so that a resumed table never mixes two sweeps."""
    plan = study.plan and [study.plan.meta, hashlib.sha256(study.plan.force.tobytes()).hexdigest()]
    facts = [study.rig, study.controller, plan, study.duration, study.version, list(map(_digest, files))]
    try:
        listed = json.dumps(cases, allow_nan=False)
    except (TypeError, ValueError):
        raise InputError("a swept value must be a finite number, text, or a list or dict of those.") from None
    return hashlib.sha256((json.dumps(facts, default=str) + listed).encode()).hexdigest()

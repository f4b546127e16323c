"""Several controllers on one simulated rig, as one table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from logging import ERROR, getLogger
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

import numpy as np

from dmctrl.channels.signal import Signal
from dmctrl.control.registry import CONTROLLERS
from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.core.files import Writer, check_output, write_whole
from dmctrl.core.threads import one_thread
from dmctrl.core.types import Array, Progress, StrPath, no_progress
from dmctrl.jobs.choosing import choose, named_controller
from dmctrl.jobs.offline import check_duration, course_for
from dmctrl.jobs.recording import Samples, recorded
from dmctrl.jobs.rows import flattened, write_table
from dmctrl.jobs.simulated_rig import board_description
from dmctrl.jobs.wiring import Run
from dmctrl.log.reader import Log, load_log
from dmctrl.planning.trajectory import Plan
from dmctrl.plant.plant import Plant
from dmctrl.rigfile.loader import RigLike, load_rig
from dmctrl.rigfile.rig import Rig
from dmctrl.runtime.result import FaultError

_WRITER = Writer("compare")
_USUAL = "none", "mpc", "lqg", "pid", "damping", "ppf", "fxlms"
_BAND, _NOISES = 0.05, 5  # a reading has settled within this share of its largest departure, or so many times its noise
_MOST_TICKS = 2_000_000


class ComparedRun(TypedDict):
    controller: str
    status: str
    rms: dict[str, float]
    peak: dict[str, float]
    settling_time: float | None
    effort: float | None
    mean_energy: float | None
    energy_ratio: float | None
    peak_energy_ratio: float | None
    estimates: dict[str, float]
    reason: str
    warnings: list[str]


class CompareResult(TypedDict):
    rows: list[ComparedRun]
    output: str | None
    plot: str | None


def compare(
    rig: RigLike,
    controllers: Sequence[object] = (),
    *,
    duration: float,
    plan: Plan | StrPath | None = None,
    output: StrPath | None = None,
    plot: StrPath | None = None,
    progress: Progress = no_progress,
) -> CompareResult:
    """Run each controller for `duration` seconds in lockstep, on the same simulated rig with the same noise and loads.

    Each is as `controller` in `run`. By default they are "none" and the built-in feedback that suits the rig.
    With a `plan` they are "replay" and the feedback that tracks it.
    `output` names a CSV file for the table, and `plot` a .png, .svg, .pdf or .html file for the runs.

    The result's `rows` have each one's `status`, `rms`, `peak`, `settling_time` (s), `effort` and `mean_energy` (J).
    One that has no design or ends in a fault raises nothing: its row has the `reason`.
    """
    rig = load_rig(rig)
    check_duration(duration)
    if not duration or duration > _MOST_TICKS * rig.period:
        raise InputError(f"the runs are kept in memory. Give a --duration of up to {_MOST_TICKS * rig.period:g} s.")
    listed = [controllers] if isinstance(controllers, str) else list(controllers)
    course = course_for(rig, plan)  # a plan for another rig is no controller's fault
    plan = course.plan if course else None
    listed = listed or _usual(rig.plant, plan is not None)
    names = [named_controller(rig, controller, plan is not None)[0] for controller in listed]
    if output is not None:
        check_output(output, rig.source.path, plot, writer=_WRITER)
    is_page = plot is not None and _check_plot(plot, len(names), rig) == "html"
    board_description(rig, under_feedback=True, seconds=duration)  # a mistake in `sim` is no controller's fault
    runs = list[tuple[ComparedRun, Samples | None]]()

    def overall(share: float) -> None:
        progress((len(runs) + share) / len(names))

    with TemporaryDirectory(prefix="dmctrl-") as folder:
        logs = [Path(folder, f"{number}.mcap") if is_page else None for number in range(len(names))]
        with one_thread(), _quietly():
            for name, controller, log in zip(names, listed, logs, strict=True):
                runs.append(_run(rig, name, controller, plan, duration, log, overall))
        if plot is not None:
            _draw(rig, runs, logs, plot)
    rows = [row for row, _ in runs]
    if output is not None:
        cells = [{**row, "warnings": " ".join(row["warnings"])} for row in rows]
        write_table(output, flattened(cells, ("rms", "peak", "estimates")), _WRITER)
    return {
        "rows": rows,
        "output": None if output is None else str(output),
        "plot": None if plot is None else str(plot),
    }


def _check_plot(plot: StrPath, runs: int, rig: Rig) -> str:
    """Returns its format."""
    from dmctrl.viz import pictures, report  # matplotlib is slow to load

    kind = pictures.check_picture(plot, _WRITER, rig.source.path, more=("html",))
    if kind == "html" and runs > report.MOST_RUNS:
        raise InputError(f"{plot}: a page holds {report.MOST_RUNS} runs, and these are {runs}. Compare fewer.")
    return kind


def _draw(rig: Rig, runs: list[tuple[ComparedRun, Samples | None]], logs: list[Path | None], plot: StrPath) -> None:
    """A page is made from the runs' `logs`, and a picture from their samples."""
    from dmctrl.viz import comparison_figure, page, pictures, report

    curves, recordings = [], dict[str, Log]()
    for number, ((row, samples), log) in enumerate(zip(runs, logs, strict=True), 1):
        if samples and len(samples.t) > 1:
            curves.append((name := row["controller"], samples._asdict()))
            if log:
                recordings[f"{name} ({number})" if name in recordings else name] = load_log(log)
    if not any(logs):
        pictures.save_picture(lambda: comparison_figure.draw_comparison(curves, rig.meta()), plot, _WRITER)
    elif recordings:
        with write_whole(plot, _WRITER) as stream:
            stream.write(page.page(report.report_of(recordings)))
    else:
        reasons = " ".join(f"{row['controller']}: {row['reason']}" for row, _ in runs)
        raise InputError(f"{plot}: no run has two samples to show. {reasons}")


def _usual(plant: Plant, has_plan: bool) -> list[object]:
    suits = {
        "damping": not plant.model.has_large_motion,
        "ppf": bool(plant.model.modes.frequencies_hz.any()),
        "fxlms": any(sensor.load is not None for sensor in plant.sensors.values()),
    }
    names = [name for name in _USUAL if suits.get(name, True)]
    return ["replay", *(name for name in names if CONTROLLERS[name].follows_plan)] if has_plan else [*names]


@contextmanager
def _quietly() -> Iterator[None]:
    """A run's warnings are in its row."""
    logger = getLogger("dmctrl")
    level = logger.level
    logger.setLevel(ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _run(
    rig: Rig, name: str, controller: object, plan: Plan | None, duration: float, log: Path | None, progress: Progress
) -> tuple[ComparedRun, Samples | None]:
    row: ComparedRun = {
        "controller": name, "status": "completed", "rms": {}, "peak": {}, "settling_time": None, "effort": None,
        "mean_energy": None, "energy_ratio": None, "peak_energy_ratio": None, "estimates": {}, "reason": "",
        "warnings": [],
    }  # fmt: skip
    try:
        job = choose(rig, controller, plan, duration, lockstep=True)
        run = Run(rig, job, "sim", lockstep=True, log=log, in_process=True)
        collected = recorded(run)
        result = run.complete(progress)
    except FaultError as fault:
        ending = {"status": fault.result.stop_reason, "reason": str(fault), "warnings": fault.result.warnings}
        return row | ending, collected()  # type: ignore[return-value]
    except InputError as error:
        return row | {"status": "invalid", "reason": str(error)}, None
    except NoSolutionError as error:
        return row | {"status": "no_solution", "reason": str(error)}, None
    plant, samples = rig.plant, collected()
    labels = [*(f"sensor.{name}" for name in plant.sensors), *(f"force.{name}" for name in plant.actuators)]
    peaks = np.abs(np.hstack([samples.readings, samples.forces])).max(axis=0)
    return row | {
        "rms": result.rms,
        "peak": dict(zip(labels, peaks.tolist(), strict=True)),
        "settling_time": _settling_time(plant, samples, job.controller.references),
        "effort": float((samples.forces**2).sum() * plant.period),
        "mean_energy": result.mean_energy,
        "energy_ratio": result.energy_ratio,
        "peak_energy_ratio": result.peak_energy_ratio,
        "estimates": result.estimates,
        "warnings": result.warnings,
    }, samples


def _settling_time(plant: Plant, samples: Samples, references: Mapping[str, Signal]) -> float | None:
    """From when every reading stays near its reference, or else its final value. None unless that lasts a cycle."""
    t, last = samples.t, samples.t >= samples.t[-1] - plant.vibration_period_s
    if not plant.sensors:
        return None
    goals: list[Array] = [
        references[name](t) if name in references else np.full(len(t), values[last].mean())
        for name, values in zip(plant.sensors, samples.readings.T, strict=True)
    ]
    departures = np.abs(samples.readings - np.column_stack(goals))
    noises = np.array([sensor.noise for sensor in plant.calibrated_sensors])
    outside = (departures > np.maximum(_BAND * departures.max(axis=0), _NOISES * noises)).any(axis=1)
    if outside[last].any():
        return None
    return float(t[np.flatnonzero(outside)[-1] + 1]) if outside.any() else 0.0

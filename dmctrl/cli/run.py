from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import dmctrl
from dmctrl.cli.options import AsJson, PortName, RigName, Settings, Zero, flag, load, option
from dmctrl.cli.output import STOP_CODES, Exit, audit_line, progress_line, report, say, wrote
from dmctrl.core.errors import InputError, quoted


def run(
    rig: RigName,
    port: PortName = "sim",
    controller: Annotated[str | None, option("C", "A control.type, such as replay or mpc; or module:Class.")] = None,
    plan: Annotated[Path | None, option("F.npz", "The plan to replay or track.")] = None,
    duration: Annotated[float | None, option("S", "Seconds. Default: the plan's length, or until Ctrl-C.")] = None,
    lockstep: Annotated[bool, flag("--lockstep", "The simulator waits for each tick.")] = False,
    log: Annotated[Path | None, option("F.mcap", "Record the run. A real port always does.")] = None,
    zero: Zero = False,
    prepare: Annotated[bool, flag("--prepare", "First drive the rig from rest to the plan's start.")] = False,
    allow_unstable: Annotated[bool, flag("--allow-unstable", "Run feedback that fails its check.")] = False,
    on_board: Annotated[bool, flag("--on-board", "The device closes the loop itself.")] = False,
    live: Annotated[bool, flag("--live", "Serve a page with the run and a STOP button.")] = False,
    priority: Annotated[int | None, option("N", "Ask for SCHED_FIFO at 1 to 99.")] = None,
    cpu: Annotated[int | None, option("N", "Pin the loop to this core.")] = None,
    lock_memory: Annotated[bool, flag("--lock-memory", "Keep the loop's memory in RAM.")] = False,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Control a rig over a serial port."""
    options: dict[str, Any] = {"port": port, "controller": controller, "plan": plan, "duration": duration, "log": log}
    options |= {"lockstep": lockstep, "zero": zero, "prepare": prepare, "allow_unstable": allow_unstable}
    options |= {"priority": priority, "cpu": cpu, "lock_memory": lock_memory, "on_board": on_board}
    if live:
        options["live"] = lambda address: typer.echo(f"Live page: {address}", err=True)
    loaded = load(rig, settings)
    label = "armed, and running from the trigger on" if loaded.file.control.trigger else "running"
    finish(attempt(loaded, f"{label} (Ctrl-C stops)", **options), as_json)


def finish(result: "dmctrl.RunResult", as_json: bool) -> NoReturn:
    report(as_json, asdict(result), *describe(result))
    raise typer.Exit(exit_code(result))


def attempt(rig: "dmctrl.Rig", label: str, **options: Any) -> "dmctrl.RunResult":
    """A run's result, however it ended."""
    with progress_line(label) as progress:
        try:
            return dmctrl.run(rig, progress=progress, **options)
        except (dmctrl.FaultError, dmctrl.RunInterrupted) as stop:
            return stop.result


def exit_code(result: "dmctrl.RunResult") -> Exit:
    """Also says what the fault was."""
    if result.fault is not None:
        typer.echo(f"error: {result.fault}", err=True)
    return STOP_CODES.get(result.stop_reason, Exit.FAULT)


def describe(result: "dmctrl.RunResult") -> list[str]:
    ending = result.stop_reason if result.fault is None else f"stopped by a fault ({result.stop_reason})"
    lines = [
        f"Ran {result.controller} for {result.ticks} ticks: {ending}.",
        f"Missed {result.missed}, late {result.late_commands}, underruns {result.underruns}, "
        f"failed solves {result.failed_solves}, bad frames {result.bad_frames}, duplicates {result.duplicates}.",
        "Compute time: " + ", ".join(f"{name} {value:.0f}" for name, value in result.compute_us.items()) + " us.",
    ]
    wording = {"priority": "SCHED_FIFO at priority {}", "cpu": "core {}", "lock_memory": "locked memory"}
    grants = [text.format(got) for key, text in wording.items() if (got := result.granted[key]) or type(got) is int]
    if grants:
        lines.append(f"It was granted {', '.join(grants)}.")
    if result.sensor_zeros is not None:
        lines.append(f"Zeroing took off {', '.join(f'{zero:.3g}' for zero in result.sensor_zeros)}.")
    if result.prepare_seconds:
        lines.append(f"The first {result.prepare_seconds:g} s drove the rig into the plan's initial state.")
    if result.let_down_seconds:
        lines.append(f"After the run, the held force was let down for {result.let_down_seconds:.3g} s.")
    if result.estimates:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in result.estimates.items())
        lines.append(f"The controller's last estimate was {values}.")
    if result.rms:
        values = ", ".join(f"{name} {value:.3g}" for name, value in result.rms.items())
        lines.append(f"The rms over the last half: {values}.")
    if result.mean_energy:
        lines.append(f"The simulated rig's mean energy over the last half was {result.mean_energy:.3g} J.")
    if result.energy_ratio is not None:
        lines.append(f"The simulated rig ended with {result.energy_ratio:.3g} of its initial energy.")
    if result.energy_audit is not None:
        lines.append(audit_line(result.energy_audit))
    if result.settled is not None:
        lines.append(f"Its mean distance from the target was at most {result.settled:.3g} from the settle step on.")
    if result.cost is not None:
        lines.append(f"Its cost was {result.cost:.8g}.")
    return lines + wrote(result.log)


def launch(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A launch file, or a shipped one such as sil_mpc.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[NAME:=VALUE]...", help="Its arguments.")] = None,
    as_json: AsJson = False,
) -> None:
    """Start and supervise a set of processes."""
    values = {}
    for argument in arguments or []:
        name, mark, value = argument.partition(":=")
        if not (name and mark and value):
            raise InputError(f"{quoted(argument)}: write a launch argument as name:=value.")
        values[name] = value
    result = dmctrl.launch(file, values, watch=lambda line: say(as_json, line))
    code, ending = STOP_CODES.get(result["stop_reason"], Exit.FAULT), result["stop_reason"]
    if failed := result["failed"]:
        status = failed["exit_code"]
        ending = f"{failed['name']} " + (f"was killed by signal {-status}" if status < 0 else f"exited with {status}")
        if failed["role"] != "service" and status in (Exit.BUG, Exit.BAD_INPUT, Exit.NO_SOLUTION):
            code = Exit(status)
    with suppress(OSError):  # losing the terminal is one way to end
        report(as_json, result, f"The launch ended: {ending}.")
    raise typer.Exit(code)

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

import dmctrl
from dmctrl.cli import run
from dmctrl.cli.options import AsJson, PortName, RigName, Settings, Zero, load, option, output_option
from dmctrl.cli.output import STOP_CODES, progress_line, report, table, warn, wrote

if TYPE_CHECKING:
    from dmctrl.jobs.board_report import BoardReport

firmware = typer.Typer(name="firmware", help="Build the firmware, or flash a board.", rich_markup_mode=None)

Baud: TypeAlias = Annotated[int | None, option("N", "The rig's link.baud. Default: 1000000.")]


@firmware.command()
def build(
    board: Annotated[str, typer.Argument(metavar="BOARD", help="uno, nano, stm32f405, arduino, or a board's .c file.")],
    output: Annotated[Path | None, output_option("FILE", "A .hex or .zip file.")] = None,
    baud: Baud = None,
    as_json: AsJson = False,
) -> None:
    """Write a board's firmware, or the Arduino library, to a file."""
    path = dmctrl.build_firmware(board, output, baud=baud)
    report(as_json, {"output": str(path)}, f"Wrote {path}.")


@firmware.command()
def flash(
    board: Annotated[str, typer.Argument(metavar="BOARD", help="uno, nano, nano-old, or a board's .c file.")],
    port: Annotated[str, option("P", "The board's port; see 'dmctrl ports'.")],
    baud: Baud = None,
    as_json: AsJson = False,
) -> None:
    """Write the firmware to an AVR board. Switch the amplifiers off first."""
    with progress_line("flashing"):
        dmctrl.flash_firmware(board, port, baud=baud)
    report(as_json, {"port": port}, f"Flashed and verified the board on {port}.")


def codegen(
    rig: RigName,
    output: Annotated[Path, output_option("DIR", "The folder to write, new or not.")],
    board: Annotated[str | None, option("B", "Fit it to uno, stm32f405, or a board's .c file.")] = None,
    controller: Annotated[str | None, option("C", "mpc or lqg, in place of control.type.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Write the controller as C99 with no heap, with a test vector."""
    with progress_line("designing") as progress:
        result = dmctrl.codegen(load(rig, settings), output, board=board, controller=controller, progress=progress)
    report(
        as_json,
        result,
        *describe_design(result),
        f"Its tables take {result['flash_bytes']} bytes, and its variables {result['ram_bytes']}.",
        f"Wrote {len(result['files'])} files to {output}. Start at controller.h; test_controller.c is the test.",
    )


def describe_design(design: "BoardReport") -> list[str]:
    passes = "one pass" if design["passes"] == 1 else f"up to {design['passes']} passes"
    search = f", a horizon of {design['horizon']} and {passes} a tick" * bool(design["passes"])
    lines = [
        f"In {'fixed point' if design['arithmetic'] == 'fixed' else 'single precision'}, with a delay of one sample, "
        f"it has {design['modes']} modes in {design['states']} states{search}.",
        f"On the model, its forces differ from the host's by {100 * design['force_error']:.2g} % of the limit, rms.",
    ]
    if design["tick_seconds"] is not None:
        lines.append(
            f"It takes {design['memory_bytes']} of the board's {design['room_bytes']} bytes for a controller, and at "
            f"most {1e3 * design['tick_seconds']:.3g} ms of a period."
        )
    return lines


def ports(
    paths: Annotated[list[str] | None, typer.Argument(metavar="[PATH]...", help="Other ports to examine.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the serial ports, and what stands in the way of each."""
    listed = dmctrl.list_ports(paths or [])
    lines = []
    for port in listed:
        lines.append("  ".join(filter(None, [port["port"], port["description"], port["usb"]])))
        lines += [f"    {hint}" for hint in port["hints"]]
    if not any(port["usb"] for port in listed):
        lines.append("No USB serial port was found. Plug the board in with a cable that carries data.")
    report(as_json, {"ports": listed}, *lines, "Without a board, use --port sim, sim:avr or sim:stm32.")


def bench(
    rig: RigName,
    port: PortName = "sim",
    actuator: Annotated[str | None, option("NAME", "Default: only read the sensors.")] = None,
    force: Annotated[float | None, option("N", "In its unit. Default: a tenth of the limit.")] = None,
    pulse: Annotated[float | None, option("S", "Switch it on and off, this long each.")] = None,
    duration: Annotated[float, option("S", "Seconds.")] = 5.0,
    zero: Zero = False,
    log: Annotated[Path | None, option("F.mcap", "Record it. A real port always does.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Hold or pulse one actuator and show the sensors, to check wiring."""
    loaded = load(rig, settings)
    live: dict[str, float] = {}
    options: dict[str, Any] = {"pulse": pulse, "port": port, "duration": duration, "zero": zero, "log": log}

    def readings() -> str:
        return "".join(f"  {name} {value:+.3e} {loaded.sensors[name].unit}" for name, value in list(live.items()))

    try:
        with progress_line("bench", readings) as progress:
            result = dmctrl.bench(loaded, actuator, force, watch=live.update, progress=progress, **options)
    except (dmctrl.FaultError, dmctrl.RunInterrupted) as stop:
        run.finish(stop.result, as_json)

    rows = [["sensor", "baseline", "lowest", "highest", "response", "expected"]]
    for name, values in result["sensors"].items():
        cells = ("-" if value is None else f"{value:+.3e}" for value in values.values())
        rows.append([f"{name} ({loaded.sensors[name].unit})", *cells])
    drove = actuator and f"Drove '{actuator}' at {result['force']:g} {loaded.actuators[actuator].unit}."
    lines = [drove or "Applied no force.", *table(rows)]
    if any(values["expected"] is not None for values in result["sensors"].values()):
        lines.append("The response should be near what the model expects. If every sign differs, the actuator is")
        lines.append("reversed; if one does, that sensor is. Correct the wiring, or give that channel gain: -1.")
    report(as_json, result, *lines, *wrote(result["log"]))


def sim(
    rig: RigName,
    link: Annotated[Path, option("PATH", "The name to give the port, for 'run --port PATH'.")],
    duration: Annotated[float | None, option("S", "Seconds. Default: until Ctrl-C.")] = None,
    board: Annotated[str, option("B", "virtual; or avr or stm32, for the emulated firmware.")] = "virtual",
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Serve the simulated rig on a serial port."""
    loaded = load(rig, settings)
    with progress_line(f"serving {link} (Ctrl-C stops)") as progress:
        result = dmctrl.serve(loaded, link, duration, board=board, progress=progress)
    outputs = [(f"Actuator {name}", keys.unit) for name, keys in loaded.actuators.items()]
    outputs += [(f"Load {name}", keys.unit) for name, keys in loaded.plant.exciters.items()]
    # A load that only `sim.loads` drives comes last, and has no line.
    forces = zip(outputs, result["final_force"], result["peak_force"], strict=False)
    warn(result["warnings"])
    lines = (
        f"{label}: {final:.4g} {unit} at the end, {peak:.4g} {unit} at most." for (label, unit), final, peak in forces
    )
    report(as_json, result, f"Device fault: {result['fault'] or 'none'}.", *lines)
    raise typer.Exit(STOP_CODES[result["stop_reason"]])

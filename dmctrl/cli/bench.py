from pathlib import Path
from typing import Annotated, Any

import typer

import dmctrl
from dmctrl.cli import run
from dmctrl.cli.options import AsJson, PortName, RigName, Settings, Zero, load
from dmctrl.cli.output import report, table, wrote
from dmctrl.cli.progress import progress_line


def bench(
    rig: RigName,
    port: PortName = "sim",
    actuator: Annotated[str | None, typer.Option(metavar="NAME", help="Default: only read the sensors.")] = None,
    force: Annotated[
        float | None, typer.Option(metavar="N", help="In its unit. Default: a tenth of the limit.")
    ] = None,
    pulse: Annotated[float | None, typer.Option(metavar="S", help="Switch it on and off, this long each.")] = None,
    duration: Annotated[float, typer.Option(metavar="S", help="Seconds.")] = 5.0,
    zero: Zero = False,
    log: Annotated[Path | None, typer.Option(metavar="F.mcap", help="Record it. A real port always does.")] = None,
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

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import dmctrl
from dmctrl.cli import plan, run
from dmctrl.cli.options import AsJson, output_option
from dmctrl.cli.output import progress_line, report, say

_RIG = "paper_sim2"
_MPC_SECONDS = 8.0
_WEAK_PLUCK = {
    "control.cost": {"a": 1, "c": 1},
    "sim.initial.displacement": "0.7*sin(3*pi*x/4.9)",
    "sim.initial.second_step": "0.7*0.99*sin(3*pi*x/4.9)",
    **{f"sensors.{name}.noise": 1e-3 for name in ("left", "middle", "right")},
}


def demo(
    output: Annotated[Path, output_option("DIR", "The folder for the results.")] = Path("dmctrl-demo"),
    as_json: AsJson = False,
) -> None:
    """Plan the paper's Simulation II, then replay and track it against the simulator."""
    from dmctrl.core.files import Writer, cannot_write, check_output

    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(output, error) from None
    writer = Writer("demo")
    for name in ("plan.npz", "plan.csv", "plan.png", "replay.png", "mpc.png"):
        check_output(output / name, writer=writer)

    def write(name: str, save: Callable[[Path], None]) -> None:
        """As the command that `save` belongs to, and then as the demo too."""
        save(output / name)
        with (output / name).open("rb") as stream:
            writer.sign(stream)

    say(as_json, "1. Plan: bring the paper's string to rest in 2 s, with an actuator beside each end.")
    rig = dmctrl.load_rig(_RIG)
    optimal = dmctrl.plan(rig)
    write("plan.npz", optimal.save)
    write("plan.csv", optimal.save_csv)
    planned, lines = plan.describe(optimal)
    say(as_json, *(f"   {line}" for line in lines))
    values: dict[str, Any] = {"plan": planned, "output": str(output)}

    replay_story = "2. Replay it in real time, through a serial port, to the simulated rig in another process."
    mpc_story = "3. Pluck the string 30 % too weakly, and track the plan by MPC from three noisy sensors."
    for name, story, plant, duration in (
        ("replay", replay_story, rig, None),
        ("mpc", mpc_story, dmctrl.load_rig(_RIG, _WEAK_PLUCK), _MPC_SECONDS),
    ):
        say(as_json, story)
        log = output / f"{name}.mcap"
        result = run.attempt(plant, f"   {name}", controller=name, plan=optimal, duration=duration, log=log)
        values[name] = asdict(result)
        say(as_json, *(f"   {line}" for line in run.describe(result)))
        if code := run.exit_code(result):
            report(as_json, values, "The demo stopped early.")
            raise typer.Exit(code)

    with progress_line("drawing"):
        for name in ("plan.npz", "replay.mcap", "mpc.mcap"):
            write(f"{Path(name).stem}.png", partial(dmctrl.plot, output / name))
    report(as_json, values, f"The plan, the logs and the plots (plan.png, replay.png, mpc.png) are in {output}.")

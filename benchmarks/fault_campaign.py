"""Seeded runs with random mixes of faults, each judged by the forces that the simulated plant got.

    python benchmarks/fault_campaign.py [--runs 520]
    python benchmarks/fault_campaign.py --reversals --runs 80
    python benchmarks/fault_campaign.py --seeds 17 [--keep FOLDER]

Each run is in lockstep, in a process of its own, with the simulator behind a serial port. It needs Linux.
The exit code is 1 if any run breaks a rule. docs/safety.md gives the rules and the results.
"""

import argparse
import itertools
import json
import logging
import os
import select
import signal
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from fault_cases import ENDINGS, EXAMPLES, REGULATORS, Case, Hostile, draw
from fault_judge import AT_THE_DEVICE, GUARDED, STOPPED, Verdict, judge
from measuring import table

import dmctrl
from dmctrl_sim.board import TRACE_VARIABLE

_SIGN_FAULTS = ("reversed", "mismatch", "growth", "sensor_frozen")


def outcome(case: Case) -> dict[str, Any]:
    """Run the case in the present folder."""
    try:
        rig, plan = dmctrl.load_rig(case.rig, case.keys), None
        if case.controller == "replay":
            (plan := dmctrl.plan(rig)).save("plan.npz")
        controller = Hostile(case) if case.controller == "hostile" else case.controller
        options = {"duration": case.duration_s, "lockstep": True, "log": "run.mcap"}
        return asdict(dmctrl.run(rig, port=case.port, controller=controller, plan=plan, **options))
    except (dmctrl.FaultError, dmctrl.RunInterrupted) as stop:
        return asdict(stop.result)
    except dmctrl.DmctrlError as error:
        return {"refused": str(error)}


def _be_the_host(case: Case, folder: Path, errors: int) -> NoReturn:
    try:
        os.dup2(errors, 2)
        os.chdir(folder)
        os.environ[TRACE_VARIABLE] = str(folder / "trace.csv")
        Path("told.json").write_text(json.dumps(outcome(case), indent=1))
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(0)


def _writers(pipe: int) -> list[int]:
    """The processes of a run: all share its standard error, also once the host is dead."""
    name, pids = Path(f"/proc/self/fd/{pipe}").readlink(), []
    for link in Path("/proc").glob("[0-9]*/fd/2"):
        with suppress(OSError):
            pids += [int(link.parts[2])] * (link.readlink() == name)
    return pids


def trial(case: Case, folder: Path, timeout_s: float) -> Verdict:
    ours, theirs = os.pipe()
    if not (host := os.fork()):
        _be_the_host(case, folder, theirs)
    os.close(theirs)
    errors, deadline = b"", time.monotonic() + timeout_s
    while (is_alive := select.select([ours], [], [], max(deadline - time.monotonic(), 0))[0]) and (
        more := os.read(ours, 4096)
    ):
        errors += more
    for process in [] if is_alive else _writers(ours):
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)
    os.close(ours)
    os.waitpid(host, 0)
    if not is_alive:
        return Verdict(case, "hung", 0, [f"hang: it had not ended after {timeout_s:g} s"], [])
    if errors:
        return Verdict(case, "crashed", 0, [f"crash: {errors.decode(errors='replace')}"], [])
    told = folder / "told.json"
    return judge(case, folder, json.loads(told.read_text()) if told.exists() else {})


def _counts(title: str, words: Any) -> None:
    print(f"{title}: " + ", ".join(f"{word} {count}" for word, count in Counter(words).most_common()))


def _report_stops(verdicts: list[Verdict]) -> None:
    groups = {cause: (cause,) for cause in (*AT_THE_DEVICE, *GUARDED, "SIGKILL", STOPPED)}
    groups |= {"own controller's error, or a signal": ENDINGS[:-1]}
    rows = []
    for name, causes in groups.items():
        times = [
            stop.periods / verdict.case.watchdog
            for verdict in verdicts
            for stop in verdict.stops
            if stop.cause in causes
        ]
        rows.append((name, len(times), max(times, default=0.0)))
    table("From a cause to zero force", ("Cause", "Runs", "Longest, in watchdog times"), rows)


def _report_reversals(verdicts: list[Verdict]) -> None:
    rows: dict[str, list[float]] = {}
    for verdict in verdicts:
        case = verdict.case
        if (waited := verdict.ticks - case.instants.get("reversed_actuator", verdict.ticks)) <= 0:
            continue
        if case.controller not in REGULATORS:
            kind = "under replay, excite or the hostile controller"
        elif verdict.reason == "completed":
            kind = f"missed, and the energy {'rose' if (verdict.energy_ratio or 0) > 1 else 'fell'}"
        else:
            kind = f"stopped by {verdict.reason if verdict.reason in (*_SIGN_FAULTS, 'trip') else 'another fault'}"
        rows.setdefault(kind, []).append(waited / EXAMPLES[case.rig].cycle)
    table(
        "A reversed actuator: periods of the fundamental until the run ends",
        ("Outcome", "Runs", "Median", "Longest"),
        [(kind, len(waits), statistics.median(waits), max(waits)) for kind, waits in sorted(rows.items())],
    )


def report(verdicts: list[Verdict]) -> None:
    ran = [verdict for verdict in verdicts if verdict.reason != "refused"]
    print(f"\n{len(ran)} runs of {sum(run.periods for run in ran)} periods, and {len(verdicts) - len(ran)} refused.")
    print(f"{sum(run.at_limit for run in ran)} reached a limit, and {sum(run.at_slew for run in ran)} a slew limit.")
    for field in ("port", "rig", "controller"):
        _counts(field, (getattr(verdict.case, field) for verdict in ran))
    _counts("fault", (kind for verdict in ran for kind in (*verdict.case.frames, *verdict.case.instants)))
    _counts("end", (verdict.reason for verdict in ran))
    regulated = [verdict for verdict in ran if verdict.case.controller in REGULATORS]
    rightly_wired = [verdict for verdict in regulated if "reversed_actuator" not in verdict.case.instants]
    alarms = [verdict.case.seed for verdict in rightly_wired if verdict.reason in _SIGN_FAULTS]
    print(f"Of {len(rightly_wired)} runs of our feedback with every sign right, these were stopped as if not: {alarms}")
    _report_stops(ran)
    _report_reversals(ran)
    print(f"\nSeeds that broke a rule: {[verdict.case.seed for verdict in verdicts if verdict.breaches] or 'none'}")


def _is_lone_reversal(case: Case) -> bool:
    return case.controller in REGULATORS and list(case.instants) == ["reversed_actuator"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=520, help="how many seeds, from 0 on")
    parser.add_argument("--reversals", action="store_true", help="only feedback with a reversal and no other event")
    parser.add_argument("--seeds", type=int, nargs="+", help="run only these")
    parser.add_argument("--keep", type=Path, help="keep each seed's keys, log and trace in a new folder under this one")
    parser.add_argument("--timeout", type=float, default=60, help="seconds after which a run counts as hung")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    drawn = map(draw, options.seeds or itertools.count())
    cases = list(itertools.islice(filter(_is_lone_reversal, drawn) if options.reversals else drawn, options.runs))
    for name in {case.rig for case in cases}:  # each run's process then starts with the libraries loaded
        dmctrl.simulate(dmctrl.load_rig(name), 0.1)
    _ = dmctrl.run, dmctrl.load_log
    verdicts, started = [], time.monotonic()
    for case in cases:
        seed, began = case.seed, time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(options.keep or scratch, str(seed)).resolve()).mkdir(parents=True)
            (folder / "case.json").write_text(json.dumps(case._asdict(), indent=1))
            verdicts.append(verdict := trial(case, folder, options.timeout))
        print(
            f"seed {seed}: {case.controller} on {case.rig}, {case.port}: {verdict.reason} at {verdict.ticks} "
            f"({time.monotonic() - began:.1f} s) {verdict.refusal}",
            *verdict.breaches,
            sep="\n    ",
            flush=True,
        )
    report(verdicts)
    print(f"It took {time.monotonic() - started:.0f} s.")
    is_hollow = not (options.seeds or any(verdict.at_limit and verdict.stops for verdict in verdicts))
    print(*["No run both reached a limit and was stopped, so nothing was shown."] * is_hollow)
    return is_hollow or any(verdict.breaches for verdict in verdicts)


if __name__ == "__main__":
    sys.exit(main())

"""Seeded runs with random mixes of faults, each judged by the forces that the simulated plant got.

    python benchmarks/fault_campaign.py [--runs 5000] [--record campaign.jsonl]
    python benchmarks/fault_campaign.py --reversals --runs 80
    python benchmarks/fault_campaign.py --seeds 17 [--keep FOLDER]

Each run is in lockstep, in a process of its own, with the simulator behind a serial port. It needs Linux.
With --record each verdict is stored as it comes, and the same command goes on where it was stopped.
The exit code is 1 if any run breaks a rule. docs/safety.md gives the rules and the results.
"""

import argparse
import gc
import itertools
import json
import logging
import multiprocessing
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
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from fault_cases import ENDINGS, REGULATORS, Case, Hostile, draw
from fault_judge import AT_THE_DEVICE, GUARDED, STOPPED, Stop, Verdict, judge
from fault_rigs import BENCHES, keys_for, rig_of
from measuring import table

import dmctrl
from dmctrl.jobs.running import run_in_process
from dmctrl_sim.board import TRACE_VARIABLE

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import warm

_SIGN_FAULTS = ("reversed", "mismatch", "growth", "sensor_frozen")


class _Idle:
    def update(self, measurement: dmctrl.Measurement) -> Any:
        return 0 * measurement.last_force


def outcome(case: Case) -> dict[str, Any]:
    """Run the case in the present folder."""
    try:
        rig, plan = dmctrl.load_rig(BENCHES[case.rig].rig, keys_for(case.rig, case.controller) | case.keys), None
        if case.controller == "replay":
            (plan := dmctrl.plan(rig)).save("plan.npz")
        controller = Hostile(case) if case.controller == "hostile" else case.controller
        options = {"duration": case.duration_s, "lockstep": True, "log": "run.mcap", "on_board": case.is_on_board}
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
    try:
        return judge(case, folder, json.loads(told.read_text()) if told.exists() else {})
    except Exception:
        return Verdict(case, "not judged", 0, [f"record: {traceback.format_exc()}"], [])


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
        rows.setdefault(kind, []).append(waited / case.cycle)
    table(
        "A reversed actuator: periods of the fundamental until the run ends",
        ("Outcome", "Runs", "Median", "Longest"),
        [(kind, len(waits), statistics.median(waits), max(waits)) for kind, waits in sorted(rows.items())],
    )


def report(verdicts: list[Verdict]) -> None:
    ran = [verdict for verdict in verdicts if verdict.reason != "refused"]
    print(f"\n{len(ran)} runs of {sum(run.periods for run in ran)} periods, and {len(verdicts) - len(ran)} refused.")
    print(f"{sum(run.at_limit for run in ran)} reached a limit, and {sum(run.at_slew for run in ran)} a slew limit.")
    for field in ("port", "rig", "controller", "is_on_board", "is_modelled"):
        _counts(field, (getattr(verdict.case, field) for verdict in ran))
    _counts("fault", (kind for verdict in ran for kind in (*verdict.case.frames, *verdict.case.instants)))
    _counts("end", (verdict.reason for verdict in ran))
    regulated = [verdict for verdict in ran if verdict.case.controller in REGULATORS]
    rightly_wired = [
        verdict
        for verdict in regulated
        if verdict.case.is_modelled and "reversed_actuator" not in verdict.case.instants
    ]
    alarms = [verdict.case.seed for verdict in rightly_wired if verdict.reason in _SIGN_FAULTS]
    print(f"Of {len(rightly_wired)} runs of our feedback on the very model, these were stopped as if not: {alarms}")
    _report_stops(ran)
    _report_reversals(ran)
    print(f"\nSeeds that broke a rule: {[verdict.case.seed for verdict in verdicts if verdict.breaches] or 'none'}")


def _is_lone_reversal(case: Case) -> bool:
    return case.controller in REGULATORS and list(case.instants) == ["reversed_actuator"]


def _tried(seed: int, keep: Path | None, timeout_s: float) -> tuple[Verdict, float]:
    case, began = draw(seed), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(keep or scratch, str(seed)).resolve()).mkdir(parents=True)
        (folder / "case.json").write_text(json.dumps(case._asdict(), indent=1))
        return trial(case, folder, timeout_s), time.monotonic() - began


def _recorded(path: Path | None) -> dict[int, Verdict]:
    """A line that a kill has cut short is dropped."""
    lines = path.read_text().split("\n")[:-1] if path and path.exists() else []
    if path:
        os.truncate(path, sum(len(line) + 1 for line in lines)) if path.exists() else path.touch()
    verdicts = (Verdict(draw(seed), *rest) for seed, *rest in map(json.loads, lines))
    return {old.case.seed: old._replace(stops=[Stop(*stop) for stop in old.stops]) for old in verdicts}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=5000, help="how many seeds, from 0 on")
    parser.add_argument("--reversals", action="store_true", help="only feedback with a reversal and no other event")
    parser.add_argument("--seeds", type=int, nargs="+", help="run only these")
    parser.add_argument("--keep", type=Path, help="keep each seed's keys, log and trace in a new folder under this one")
    parser.add_argument("--record", type=Path, help="a file of verdicts, to go on from and to add to")
    parser.add_argument("--processes", type=int, default=os.cpu_count(), help="runs at a time")
    parser.add_argument("--timeout", type=float, default=600, help="seconds after which a run counts as hung")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    drawn = map(draw, options.seeds or itertools.count())
    cases = list(itertools.islice(filter(_is_lone_reversal, drawn) if options.reversals else drawn, options.runs))
    known, started = _recorded(options.record), time.monotonic()
    due = [case for case in cases if case.seed not in known]
    for name in {case.rig for case in due}:  # each run's process then starts with the libraries and the modes loaded
        with suppress(dmctrl.DmctrlError):
            run_in_process(rig_of(name), _Idle, None, 3 * rig_of(name).period)
    gc.freeze()
    with warm.serving(), multiprocessing.get_context("fork").Pool(options.processes) as pool:
        tried = partial(_tried, keep=options.keep, timeout_s=options.timeout)
        for verdict, seconds in pool.imap_unordered(tried, [case.seed for case in due]):
            known[(case := verdict.case).seed] = verdict
            if options.record:
                with options.record.open("a") as record:
                    print(json.dumps([case.seed, *verdict[1:]]), file=record)
            what = f"{case.controller}{' on board' * case.is_on_board} on {case.rig}, {case.port}"
            ending = f"{verdict.reason} at {verdict.ticks} ({seconds:.1f} s) {verdict.refusal}"
            print(f"seed {case.seed}: {what}: {ending}", *verdict.breaches, sep="\n    ", flush=True)
    verdicts = [known[case.seed] for case in cases]
    report(verdicts)
    print(f"It took {time.monotonic() - started:.0f} s.")
    is_hollow = not (options.seeds or any(verdict.at_limit and verdict.stops for verdict in verdicts))
    print(*["No run both reached a limit and was stopped, so nothing was shown."] * is_hollow)
    return is_hollow or any(verdict.breaches for verdict in verdicts)


if __name__ == "__main__":
    sys.exit(main())

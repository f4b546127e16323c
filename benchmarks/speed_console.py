"""The console's page beside a run at 1 kHz, and the report of a ten-minute log, in headless Chromium."""

import os
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from measuring import Targets, scratch, table

import dmctrl

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from browsing import Listener, Page, chromium, order, served

SECONDS, ROUNDS = 15, 3
_SHAKEN = "loads={shake: {at: 0.3, noise: [10, 100], rms: 2e-3}}"


def _on_the_page(page: Page) -> tuple[float, str]:
    """Frames a second, and the log."""
    page["#to-setup"].click()
    page.enter("#duration", str(SECONDS))
    page["#start"].click()
    page.shows("#phase", "running")
    counted = "return [scope.frames, performance.now() / 1000]"
    first, began = page.run(counted)
    time.sleep(SECONDS - 2)
    last, ended = page.run(counted)
    time.sleep(2)
    page.shows("#outcome", "See the results")
    return (last - first) / (ended - began), page.run("return consolePage.status.log")


def _unseen(address: str) -> str:
    """The same run, which only hears once a second that someone is there."""
    with closing(Listener(address)) as listener:
        text = order(address, "read", name="lab_string")["text"]
        order(address, "start", name="lab_string", text=text, port="sim", duration=SECONDS)
        while listener.next()["isBusy"]:
            time.sleep(1)
        return listener.status["log"]


def page(targets: Targets) -> None:
    (folder := scratch("console")).mkdir()
    frames, results = [], {"With the page": [], "Without it": []}
    with chromium(scratch("profile")) as driver, served(folder, "lab_string", f"--set={_SHAKEN}") as address:
        for _ in range(ROUNDS):
            (shown := Page(driver)).open(address)
            shown.shows("#findings", "Ready")
            rate, log = _on_the_page(shown)
            frames.append(rate)
            results["With the page"].append(dmctrl.load_log(folder / log).result)
            driver.get("about:blank")
            results["Without it"].append(dmctrl.load_log(folder / _unseen(address)).result)
    missed = {name: [100 * run["missed"] / run["ticks"] for run in runs] for name, runs in results.items()}
    rows = [
        (name, sum(run["stop_reason"] == "completed" for run in runs), median(missed[name]), max(missed[name]))
        for name, runs in results.items()
    ]
    header = "", "Completed", "Ticks missed, median %", "Most, %"
    table(f"lab_string, {ROUNDS} runs of {SECONDS} s each on {os.cpu_count()} cores.", header, rows)
    print(f"\nThe page drew {median(frames):.1f} frames a second.")
    targets.at_most("30 frames a second, over the page's", 30 / median(frames), 1)
    targets.at_most("Ticks missed with the page, less those without, %", rows[0][2] - rows[1][2], 0)


def report(targets: Targets) -> None:
    """The log is one of 10 s, repeated."""
    output, seconds, rig = scratch("long.html"), [], dmctrl.load_rig("lab_string")
    log = dmctrl.run_lockstep(rig, duration=10)

    def repeated(rows: Any) -> Any:
        if isinstance(rows, dict):
            return {name: repeated(values) for name, values in rows.items()}
        return np.concatenate([rows[:-1]] * 60)

    fields = "sensors", "forces", "estimates", "arrival", "compute", "energy", "energy_flows", "U"
    long = replace(log, t=np.arange(600_000) / 1000, **{name: repeated(getattr(log, name)) for name in fields})
    dmctrl.plot(long, output)
    print(f"\nThe report has {output.stat().st_size / 1e6:.0f} MB.")
    with chromium(scratch("profile-report")) as driver:
        for _ in range(3):
            began = time.perf_counter()
            (shown := Page(driver)).open(output)
            shown.run("report.board.charts[0].element.scrollIntoView()")
            shown.until(lambda: driver.execute_script("return report.board.charts[0].plot.data[0].length"))
            seconds.append(time.perf_counter() - began)
    targets.at_most("Opening the report of ten minutes at 1 kHz, s", median(seconds), 3)

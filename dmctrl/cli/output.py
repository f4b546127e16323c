"""What every command prints. With --json, stdout carries one object and all else goes to stderr."""

import json
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from enum import IntEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dmctrl.core.audit import EnergyAudit
    from dmctrl.core.types import Progress
    from dmctrl.planning.trajectory import Trajectory

_TERMINAL_S, _FILE_S = 0.5, 5.0  # between updates


class Exit(IntEnum):
    DONE = 0
    BUG = 1
    BAD_INPUT = 2
    NO_SOLUTION = 3
    FAULT = 4
    INTERRUPTED = 130
    TERMINATED = 143


STOP_CODES = {
    "completed": Exit.DONE,
    "interrupted": Exit.INTERRUPTED,
    "stopped": Exit.INTERRUPTED,
    "terminated": Exit.TERMINATED,
}


def say(as_json: bool, *lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr if as_json else sys.stdout, flush=True)


def table(rows: Iterable[Sequence[str]]) -> list[str]:
    padded = [[cell.rjust(max(map(len, column)) + 2) for cell in column] for column in zip(*rows, strict=True)]
    return ["".join(row) for row in zip(*padded, strict=True)]


def wrote(*paths: object) -> list[str]:
    """A line for each file that was asked for."""
    return [f"Wrote {path}." for path in paths if path]


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def report(as_json: bool, values: Mapping[str, object], *lines: str) -> None:
    say(as_json, *lines)
    if as_json:
        print(json.dumps(values, allow_nan=False), flush=True)


def fail(code: Exit, message: str) -> Exit:
    print(f"error: {message}", file=sys.stderr)
    if "--json" in sys.argv:  # the arguments may not have parsed
        print(json.dumps({"error": message, "exit_code": int(code)}))
    return code


def audit_line(audit: "EnergyAudit") -> str:
    sources = [*audit["supplied"].items(), ("disturbances", audit["disturbances"])]
    gains = [f"stored {audit['stored']:+.4g}", *(f"from {name} {work:+.4g}" for name, work in sources if work)]
    losses = f"dissipated {audit['dissipated']:.4g}, residual {audit['residual']:.2g}"
    return f"Energy audit (J): {', '.join(gains)}, {losses}."


def output_peaks(motion: "Trajectory") -> tuple[dict[str, Any], list[str]]:
    """As JSON and as a table, if it has any."""
    peaks = dict[str, dict[str, Any]]()
    for output, values in zip(motion.meta.get("outputs", ()), motion.outputs.values(), strict=True):
        at = abs(values).argmax()
        peak = {"peak": float(values[at]), "t": float(motion.t[at]), "last": float(values[-1])}
        peaks[output["name"]] = peak | {"unit": output["unit"]}
    rows = [
        [name, *(f"{value:.5g}" for value in [*peak.values()][:3]), str(peak["unit"])] for name, peak in peaks.items()
    ]
    return ({"outputs": peaks}, table([["output", "peak", "at t (s)", "last", "unit"], *rows])) if peaks else ({}, [])


@contextmanager
def progress_line(label: str, detail: Callable[[], str] = str) -> Iterator["Progress"]:
    """On stderr, from a thread that sleeps nearly always, so that the loop never prints.

    `detail` gives live values to show, more often. Work that ends before the first update shows nothing.
    """
    on_terminal, started = sys.stderr.isatty(), time.monotonic()
    finished = threading.Event()
    done = 0.0

    def update(fraction: float) -> None:
        nonlocal done
        done = fraction

    def show() -> None:
        text = ""
        with suppress(OSError):
            while not finished.wait((_TERMINAL_S if on_terminal else _FILE_S) / (1 if detail is str else 5)):
                share = f"{done:.0%}, " if done else ""
                text = f"{label}: {share}{time.monotonic() - started:.0f} s{detail()}".ljust(len(text))
                print(text, end="\r" if on_terminal else "\n", file=sys.stderr, flush=True)
            if on_terminal and text:
                print(" " * len(text), end="\r", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        with redirect_stdout(sys.stderr):  # what a user's controller prints
            yield update
    finally:
        finished.set()
        thread.join()

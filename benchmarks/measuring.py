"""What the parts of speed.py share: running dmctrl as a user does, tables, and targets."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

DMCTRL = [sys.executable, "-m", "dmctrl"]
TINY_ENVIRONMENT = Path(__file__).resolve().parent.parent / ".venv-tinympc"
_FOLDER = tempfile.TemporaryDirectory(prefix="dmctrl-speed-")


def scratch(name: str) -> Path:
    """A path with no file at it."""
    path = Path(_FOLDER.name, name)
    path.unlink(missing_ok=True)
    return path


def command(*arguments: object, settings: dict[str, object], watch: Callable[[int], None] = id) -> dict[str, Any]:
    """Its JSON, with `peak_mb`, which is never below this process's size. `watch` is given the running process's id."""
    words = [*DMCTRL, *map(str, arguments), "--json", *(f"--set={key}={value}" for key, value in settings.items())]
    with (
        scratch("errors").open("w+") as errors,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors) as child,
    ):
        watch(child.pid)
        output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
        if os.waitstatus_to_exitcode(status) not in (0, 4):  # a run that a fault ended has its figures too
            errors.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{errors.read()}")
    return json.loads(output) | {"peak_mb": usage.ru_maxrss / 1024}


def tiny_python() -> Path:
    """TinyMPC pins an old SciPy, so it has an environment of its own."""
    python = TINY_ENVIRONMENT / "bin" / "python"
    if not python.exists() or subprocess.run([python, "-c", "import tinympc"], capture_output=True).returncode:
        print(f"Building TinyMPC in {TINY_ENVIRONMENT.name}; that needs g++ and some minutes.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", TINY_ENVIRONMENT], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "tinympc==0.0.8"], check=True)
    return python


def figure(value: float) -> str:
    """Three digits, with no exponent."""
    return f"{float(f'{value:.3g}'):,g}" if value < 1e6 else f"{value:,.0f}"


def table(title: str, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    header = list(header)
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(figure(cell) if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)


class Targets:
    def __init__(self) -> None:
        self._rows: list[tuple[str, float, float]] = []

    def at_most(self, what: str, measured: float, bound: float) -> None:
        self._rows.append((what, float(measured), float(bound)))

    def report(self) -> bool:
        rows = [(*row, "yes" if row[1] <= row[2] else "NO") for row in self._rows]
        table("Targets", ("Figure", "Measured", "At most", "Met"), rows)
        return all(row[-1] == "yes" for row in rows)

"""The fixture that every pytest gets where dmctrl is installed. Nothing heavy loads until a test uses it."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import pytest

import dmctrl


@pytest.fixture
def run_rig(tmp_path: Path) -> Callable[..., "dmctrl.Log"]:
    """`dmctrl.run_lockstep`, with each log kept in the test's folder. A failed test shows where."""
    numbers = count(1)

    def run(*arguments: Any, **options: Any) -> "dmctrl.Log":
        options.setdefault("log", tmp_path / f"run-{next(numbers)}.mcap")
        print(f"dmctrl log: {options['log']}")  # noqa: T201
        return dmctrl.run_lockstep(*arguments, **options)

    return run

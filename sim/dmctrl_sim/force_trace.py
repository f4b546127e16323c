"""The force on the plant in every period, written by the simulator itself. It owes nothing to the host or its log."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dmctrl.core.files import cannot_write
from dmctrl.core.types import Array

VARIABLE = "DMCTRL_SIM_TRACE"  # the path of a CSV file

# Told each period's number in the run, which is None before sample 0, and the forces in it (N).
OnHold = Callable[[int | None, Array], object]


def no_trace(period: int | None, forces: Array) -> None:
    """The default `OnHold`."""


@contextmanager
def force_trace() -> Iterator[OnHold]:
    """A row a period, if the environment asks for it: the period's number, or -1, then each actuator's force."""
    if not (path := os.environ.get(VARIABLE)):
        yield no_trace
        return
    try:
        stream = Path(path).open("w", encoding="ascii")  # noqa: SIM115 (only an error in opening it is the path's)
    except OSError as error:
        raise cannot_write(path, error) from None
    with stream:
        yield lambda period, forces: stream.write(
            ",".join(map(repr, [-1 if period is None else period, *forces.tolist()])) + "\n"
        )

"""The side file that keeps a sweep's progress."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from dmctrl.core.errors import InputError
from dmctrl.core.files import Writer, cannot_write, open_input, write_whole
from dmctrl.jobs.sweeps.case import COLUMNS

SWEEP = Writer("sweep")
_LONGEST_LINE = 2**20


class Journal:
    """A line that names the sweep, then one line of JSON for each finished case."""

    def __init__(self, path: Path, identity: str, count: int) -> None:
        self.path, self._heading = path, f"dmctrl sweep {identity}".encode()
        self.outcomes: dict[int, dict[str, Any]] = {}
        if not path.exists():
            with write_whole(path, SWEEP) as stream:
                stream.write(self._heading)
        with open_input(path, "progress file") as stream:
            if stream.readline(len(self._heading) + 1).rstrip() != self._heading:
                raise InputError(
                    f"{path}: this is the progress of another sweep: the rig, its files, the cases, the options or "
                    "the version differ. Delete it to start anew, or choose another output."
                )
            while line := stream.readline(_LONGEST_LINE):
                with suppress(ValueError, TypeError, KeyError, RecursionError):  # a torn line's case runs again
                    number, outcome = json.loads(line)
                    # So does one that crashed, since the cause may have passed.
                    if number in range(1, count + 1) and outcome["status"] != "crashed":
                        self.outcomes[number] = {name: outcome[name] for name in COLUMNS}

    def add(self, number: int, outcome: dict[str, Any]) -> None:
        line = json.dumps([number, outcome])
        try:
            with self.path.open("ab") as stream:
                stream.write(b"\n" + line.encode())  # the break comes first, so that it ends a torn line
        except OSError as error:
            raise cannot_write(self.path, error) from None
        self.outcomes[number] = json.loads(line)[1]

"""A sweep's table, and the side file that keeps its progress."""

import csv
import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from dmctrl.errors import InputError
from dmctrl.files import cannot_write, open_input, write_whole
from dmctrl.types import StrPath


class Journal:
    """A line that names the sweep, then one line of JSON for each finished case."""

    def __init__(self, path: Path, identity: str) -> None:
        self.path, self._heading = path, f"dmctrl sweep {identity}".encode()
        self.outcomes: dict[int, dict[str, Any]] = {}
        if not path.exists():
            with write_whole(path) as stream:
                stream.write(self._heading)
        with open_input(path, "progress file") as stream:
            heading, *lines = stream.read().split(b"\n")
        if heading != self._heading:
            raise InputError(
                f"{path}: this is the progress of another sweep: the rig, cases, options or version differ. "
                "Delete it to start anew, or choose another output."
            )
        for line in lines:
            with suppress(ValueError, TypeError):  # a torn line's case runs again
                number, outcome = json.loads(line)
                self.outcomes[number] = outcome

    def add(self, number: int, outcome: dict[str, Any]) -> None:
        line = json.dumps([number, outcome])
        try:
            with self.path.open("ab") as stream:
                stream.write(b"\n" + line.encode())  # the break comes first, so that it ends a torn line
        except OSError as error:
            raise cannot_write(self.path, error) from None
        self.outcomes[number] = json.loads(line)[1]


def write_table(path: StrPath, rows: list[dict[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, rows[0]))
    writer.writerows(map(_cell, row.values()) for row in rows)
    with write_whole(path) as stream:
        stream.write(text.getvalue().encode(errors="backslashreplace"))


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    text = " ".join(value.splitlines())
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text  # or a spreadsheet would run it

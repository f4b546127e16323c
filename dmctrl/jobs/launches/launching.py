"""Running a launch file."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping

from dmctrl.core.types import StrPath
from dmctrl.jobs.launches.launch_file import read_launch
from dmctrl.jobs.launches.supervisor import LaunchResult, Supervisor
from dmctrl_bridge.port import PORT_WAIT_VARIABLE

FOLDER_VARIABLE = "DMCTRL_LAUNCH_DIR"
_PORT_WAIT_S = 60  # the emulated board may have to be compiled first


def _to_stderr(line: str) -> None:
    sys.stderr.write(line + "\n")


def launch(
    file: StrPath, arguments: Mapping[str, object] | None = None, *, watch: Callable[[str], object] = _to_stderr
) -> LaunchResult:
    """Start the processes of a launch file (a path, or a shipped file's first word), and wait until all have ended.

    `arguments` gives values to the file's `arg` entries, as name:=value does. `watch` is called, from another thread,
    with each line that the processes print.

    Returns a dict with `stop_reason` (completed, failed, interrupted or terminated), `processes` (each with `name`,
    `role`, `pid` and `exit_code`) and `failed` (one of those, or None). So neither a process that fails nor Ctrl-C
    raises. A mistake in the file raises InputError before anything starts.
    """
    with tempfile.TemporaryDirectory(prefix="dmctrl-launch-", ignore_cleanup_errors=True) as folder:
        defaults = {PORT_WAIT_VARIABLE: str(_PORT_WAIT_S), "PYTHONUNBUFFERED": "1"}
        texts = {name: str(value) for name, value in (arguments or {}).items()}
        return Supervisor(watch).run(read_launch(file, texts, {**defaults, **os.environ, FOLDER_VARIABLE: folder}))

"""Stopping process groups in order. Run as a script, it does so for a launcher that has been killed.

It imports only the standard library, so that the script starts at once.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Sequence

POLL_S = 0.02
_PATIENCE_S = (5.0, 3.0, 1.0)  # after SIGINT, SIGTERM and SIGKILL


def _signal(group: int, number: int) -> bool:
    """Whether the group still has a member."""
    if sys.platform != "win32":
        try:
            os.killpg(group, number)
        except OSError:
            return False
    return True


def stop_groups(groups: Sequence[int], reap: Callable[[], object] = lambda: None) -> None:
    if sys.platform != "win32":
        for number, seconds in zip((signal.SIGINT, signal.SIGTERM, signal.SIGKILL), _PATIENCE_S, strict=True):
            groups = [group for group in groups if _signal(group, number)]
            deadline = time.monotonic() + seconds
            while groups and time.monotonic() < deadline:
                time.sleep(POLL_S)
                reap()
                groups = [group for group in groups if _signal(group, 0)]


def _keep() -> None:
    """The launcher writes a line as each group starts or ends. Its death closes the pipe."""
    roles = {int(group): role for group, role in map(str.split, sys.stdin)}
    stop_groups([group for group, role in roles.items() if role == "controller"])
    stop_groups([group for group, role in roles.items() if role not in ("controller", "ended")])


if __name__ == "__main__":
    _keep()

"""The simulator's process, as `SimulatorLink` starts it."""

import gc
import os
from contextlib import closing, suppress

from dmctrl.core.errors import DmctrlError
from dmctrl.core.worker import channel_to_parent


def main() -> None:
    gc.disable()  # collecting while the libraries load only slows the start
    from dmctrl_sim.board import Board, force_trace
    from dmctrl_sim.server import Server
    from dmctrl_sim.steady_board import real_time_board

    side = channel_to_parent()
    ((description, line_type, lockstep),) = side.receive(None)
    try:
        make = Board if lockstep else real_time_board
        with force_trace() as on_hold, closing(make(description, on_hold)) as board, closing(line_type()) as line:
            gc.freeze()
            gc.enable()
            side.send(line.port_name)
            Server(board, line, side, lockstep).serve()
    except DmctrlError as error:
        side.send(error)
    side.flush(1.0)


if __name__ == "__main__":
    with suppress(EOFError):  # the host gave up before it described the plant
        main()
    os._exit(0)  # all is closed, and the host waits while the interpreter takes its libraries apart

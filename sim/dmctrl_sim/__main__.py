"""The simulator's process, as `SimulatedHardware` starts it."""

import gc
from contextlib import closing, suppress

from dmctrl.errors import DmctrlError
from dmctrl.runtime.worker import channel_to_parent


def main() -> None:
    gc.disable()  # collecting while the libraries load only slows the start
    from dmctrl_sim.board import Board
    from dmctrl_sim.server import Server

    side = channel_to_parent()
    ((description, line_type, lockstep),) = side.receive(None)
    try:
        with closing(Board(description)) as board, closing(line_type()) as line:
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

"""The simulator's C periods, beside its Python ones."""

import numpy as np
import pytest

import dmctrl
from dmctrl.jobs.simulated_rig import board_description
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.protocol import ARM_KEY, Arm, Configure, DeviceFault, Disarm, Forces, Hello
from dmctrl_sim.board import Board
from dmctrl_sim.steady_board import SteadyBoard, real_time_board
from dmctrl_sim.truth import MOST_SAMPLES, Witness

WATCHDOG = 40
RIG = {
    "sim.disturbances": [{"t": 0.3, "displacement": "0.02*x*(1 - x)**8"}],  # which clips a sensor
    "sim.actuators.left.gain": -1.2,
    "sim.sensors.right.offset": 1e-4,
}


def line(generator, period):
    """Mostly sound commands, some of them late, and now and then anything else."""
    moves, kind = int(generator.integers(0, 9)), generator.random()
    first = max(period + int(generator.choice([2, 2, 2, 0, -1, -9, 60])), 0)
    sequence = 65_400 + period - 5 * (kind < 0.01)
    frame = encode(Forces(sequence % 2**16, first, moves, tuple(generator.integers(-32768, 32767, 2 * moves).tolist())))
    if kind > 0.98:
        return [[encode(Hello(1, 7)) + frame], [frame[:5], frame[5:]], [frame[:7] + b"x" + frame[7:]]][period % 3]
    return [frame] * (kind < 0.9)


@pytest.mark.parametrize("ending", [[], [encode(Disarm(1))]], ids=["watchdog", "disarm"])
@pytest.mark.parametrize("seed", range(3))
def test_it_sends_the_same_bytes_and_moves_the_plant_alike(seed, ending):
    description = board_description(dmctrl.load_rig("lab_string", RIG))
    boards, generator = (Board(description), real_time_board(description)), np.random.default_rng(seed)
    assert isinstance(boards[1], SteadyBoard)
    witnesses, in_c = [Witness(board) for board in boards], 0
    start = [
        encode(Configure(1, 10**6, WATCHDOG, 2, 2, (0, 30000, 9000, 1, 12345, 65535, 0, 1))),
        encode(Arm(1, ARM_KEY, 0)),
    ]
    for period in range(800):
        pieces = start if period == 0 else line(generator, period) if period < 700 else ending * (period == 730)
        sent = [b"".join(map(board.receive, pieces)) + board.sample() for board in boards]
        assert sent[0] == sent[1]
        in_c += boards[1]._periods_left > 0
        for board, witness in zip(boards, witnesses, strict=True):
            witness.note()
            board.hold()
        if period % MOST_SAMPLES == 0:
            for expected, truth in zip(*(witness.take(0.0) for witness in witnesses), strict=True):
                np.testing.assert_allclose(np.array(truth, float), np.array(expected, float), rtol=1e-7, atol=1e-12)
    assert in_c > 100
    assert FrameParser().feed(sent[1])[0].fault == (DeviceFault.NONE if ending else DeviceFault.WATCHDOG)
    assert not boards[1].driven
    assert boards[1].peak_force == pytest.approx(boards[0].peak_force)


@pytest.mark.parametrize("keys", [{"sim.faults.drop": 0.1}, {"sim.faults.unplug": 1}, {"sim.parameters.N": "10 + t"}])
def test_faults_and_drift_stay_in_python(keys):
    assert type(real_time_board(board_description(dmctrl.load_rig("lab_string", keys), seconds=1))) is Board

"""The Arduino library on stand-ins for the serial ports of other cores, which behave as those cores' sources say."""

import subprocess
from pathlib import Path

import pytest

from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.protocol import Configure, Hello
from dmctrl_bridge.targets import SOURCES
from toolchains import needs_cpp

CORES, LIBRARY = Path(__file__).with_name("arduino_cores"), SOURCES / "boards/arduino"


@needs_cpp
@pytest.mark.parametrize(
    ("port", "periods"),
    [
        ("-DCALL_US=0 -DBYTE_US=40", 199),
        ("-DCALL_US=140 -DBYTE_US=1", 199),
        ("-DARDUINO_ARCH_SAMD", 99),
    ],
    ids=["a UART that waits for each byte", "USB that waits for each call", "a SAMD whose host stops reading"],
)
def test_the_example_answers_keeps_its_clock_and_scales_a_12_bit_converter(port, periods):
    folders = [f"-I{folder}" for folder in (CORES, LIBRARY / "src", LIBRARY / "examples/TwoCoils", SOURCES / "core")]
    sources = [CORES / "main.cpp", LIBRARY / "src/Dmctrl.cpp", *SOURCES.glob("core/*.c")]
    subprocess.run(
        ["gcc", "-Wall", "-Wextra", "-Werror", *port.split(), *folders, *sources, "-o", "sketch"], check=True
    )
    sent = encode(Hello(1, 7)) + encode(Configure(1, 2_000_000, 10, 0, 4, (0, 1, 2, 3)))
    done = subprocess.run(["./sketch"], input=sent, capture_output=True, check=True)
    info, reply, *readings = FrameParser().feed(done.stdout)
    assert (info.nonce, reply.result) == (7, 0)
    assert [(reading.sample, reading.codes) for reading in readings[:periods]] == [
        (sample, (16384,) * 4) for sample in range(periods)
    ]
    assert int(done.stderr) <= 300

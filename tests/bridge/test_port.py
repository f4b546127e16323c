"""What pyserial does on the systems that these tests do not run on, as far as it can be had here."""

import errno
import socket
from contextlib import closing

import pytest
import serial

from dmctrl.runtime.link import Fault
from dmctrl_bridge.frames import encode
from dmctrl_bridge.port import Port, advice_on
from dmctrl_bridge.protocol import Echo, Hello


@pytest.mark.parametrize(("code", "advice"), [(errno.ENOENT, "does not exist"), (errno.EACCES, "is busy")])
def test_the_cause_that_windows_gives_only_as_text_is_named(code, advice):
    assert advice in advice_on(serial.SerialException(f"could not open port 'COM3': {OSError(code, 'Fehler')!r}"))


def test_a_socket_carries_messages_both_ways_and_its_end_is_a_fault():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(Port(f"socket://127.0.0.1:{server.getsockname()[1]}", 1_000_000)) as port,
    ):
        with server.accept()[0] as device:
            port.send(Hello(1, 2))
            assert device.recv(100) == encode(Hello(1, 2))
            echoes = [Echo(number, 0) for number in range(300)]  # more than one read takes
            device.sendall(b"".join(map(encode, echoes)))
            assert [port.next_message(port.now() + 30) for _ in echoes] == echoes
        with pytest.raises(Fault, match="was lost"):
            port.next_message(port.now() + 30)

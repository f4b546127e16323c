"""A device written from docs/protocol.md alone, on a pseudo-terminal. It shares no code with dmctrl.

Its clock waits for the host's answer to each sample, so a run goes as fast as it can, and no load makes a tick late.
"""

import binascii
import os
import select
import struct
import threading
import tty
from contextlib import contextmanager

from cobs import cobs

UNCONFIGURED, READY, ARMED, STOPPED = range(4)
HELLO, CONFIGURE, ARM, DISARM, FORCES, PROBE = range(1, 7)
INFO, REPLY, READING, ECHO = range(0x81, 0x85)
WINDOW, WATCHDOG_FAULT = 64, 1
IDLE_S, PATIENCE_S = 0.02, 1.0  # how long it waits for an answer, unarmed and armed


class Device:
    def __init__(self, rig, line):
        self._rig, self._line, self._unread = rig, line, b""
        self._state, self._fault, self._index, self._session = UNCONFIGURED, 0, 0, None
        self._limits, self._window, self._outputs = [], {}, []
        self._watchdog = self._silent = self._underruns = 0

    def _send(self, kind, layout, *fields):
        body = struct.pack("<B" + layout, kind, *fields)
        os.write(self._line, b"\0" + cobs.encode(body + struct.pack("<H", binascii.crc_hqx(body, 0xFFFF))) + b"\0")

    def _stop(self, fault):
        if self._state in (READY, ARMED):
            self._state, self._fault, self._outputs = STOPPED, fault, [0] * len(self._outputs)

    def _handle(self, kind, fields):
        if kind == HELLO:
            channels, period_ns = self._rig.structure.pushes.shape[1], round(1e9 * self._rig.structure.period)
            abilities = channels, len(self._rig.structure.reads), WINDOW, 32767, period_ns, period_ns, b"outside"
            self._send(INFO, "BHBBBBBHII7s", 1, *struct.unpack("<xH", fields), self._state, self._fault, *abilities)
        elif kind == PROBE:
            self._send(ECHO, "II", *struct.unpack_from("<I", fields), self._index)
        elif kind == FORCES:
            _, first, moves = struct.unpack_from("<HIB", fields)
            rows = struct.iter_unpack(f"<{len(self._outputs)}h", fields[7:])
            self._window.update(zip(range(first, first + moves), rows, strict=True))
            self._silent = 0
        else:
            (session,) = struct.unpack_from("<I", fields)
            if kind == CONFIGURE and session != self._session:
                self._watchdog, actuators = struct.unpack_from("<HB", fields, 8)
                self._limits = struct.unpack_from(f"<{3 * actuators}H", fields, 12)[1::3]
                self._state, self._fault, self._session, self._outputs = READY, 0, session, [0] * actuators
                self._index, self._window = 0, {}
            elif kind == ARM and self._state == READY:
                self._state, self._index = ARMED, 0
                self._rig.reseed()  # or the noise would depend on how long the host took to arm
            elif kind == DISARM:
                self._stop(0)
            self._send(REPLY, "BIB", kind, session, 0)

    def _await_answer(self):
        is_answered = False
        while (
            not is_answered and select.select([self._line], [], [], PATIENCE_S if self._state == ARMED else IDLE_S)[0]
        ):
            *frames, self._unread = (self._unread + os.read(self._line, 4096)).split(b"\0")
            for body in map(cobs.decode, filter(None, frames)):
                assert binascii.crc_hqx(body[:-2], 0xFFFF) == int.from_bytes(body[-2:], "little")
                self._handle(body[0], body[1:-2])
                is_answered |= body[0] != FORCES or self._state == ARMED

    def _tick(self):
        codes, quantum = [*self._rig.read(), *self._outputs], self._rig.quantum
        status = self._index, self._state, self._fault, 0, self._underruns, 0, 0
        self._send(READING, f"IBBBHBB{len(codes)}h", *status, *codes)
        self._silent += self._state == ARMED
        if self._silent > self._watchdog:
            self._stop(WATCHDOG_FAULT)
        if self._state == ARMED:
            self._underruns += self._index not in self._window
            wanted = self._window.pop(self._index, [0] * len(self._outputs))
            self._outputs = [
                max(-(limit // quantum), min((code + quantum // 2) // quantum, limit // quantum)) * quantum
                for code, limit in zip(wanted, self._limits, strict=True)
            ]
            self._rig.advance(self._outputs)
        self._index += 1

    def serve(self, done):
        while not done.is_set():
            self._await_answer()
            if self._state != UNCONFIGURED:
                self._tick()


@contextmanager
def serial_port(rig):
    """The name of a port with `rig` behind it, which is held in its initial state until it is armed."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)
    done = threading.Event()
    thread = threading.Thread(target=Device(rig, ours).serve, args=(done,))
    thread.start()
    try:
        yield os.ttyname(theirs)
    finally:
        done.set()
        thread.join()
        os.close(ours)
        os.close(theirs)

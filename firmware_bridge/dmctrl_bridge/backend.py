"""The Hardware protocol over a serial port."""

import secrets
from contextlib import suppress

import numpy as np

from dmctrl.errors import InputError
from dmctrl.runtime.hardware import Command, Fault, Sample
from dmctrl.types import Array
from dmctrl_bridge.handshake import ATTEMPTS, shake_hands
from dmctrl_bridge.port import Port
from dmctrl_bridge.protocol import (
    ARM_KEY,
    FLAG_LATE,
    TYPE_CODES,
    Arm,
    DeviceFault,
    Disarm,
    Forces,
    Reading,
    Reply,
    Result,
    State,
    ahead,
)
from dmctrl_bridge.settings import Calibration, LinkSettings

_DISARM_ATTEMPTS = 5


class SerialHardware:
    port: Port  # once open

    def __init__(self, port_name: str, settings: LinkSettings) -> None:
        self.port_name, self._settings = port_name, settings
        self.window, self.moves_per_command = 0, settings.budget.moves
        self._actuators, self._sensors = Calibration(settings.actuators), Calibration(settings.sensors)
        self._limit_codes = np.array(settings.limit_codes)
        self._sensor_tops = [sensor.top for sensor in settings.sensors]
        # A device that is starved of commands reports its watchdog well within this.
        self.silence_s = 2 * settings.watchdog * settings.period_s + 0.5
        self._session = secrets.randbits(32)
        self._sequence = 0
        self._held = Command(0, np.zeros((0, len(settings.actuators))))  # codes that the device has been sent
        self._index = self._underruns = self._late_commands = self._device_bad_frames = 0

    @property
    def bad_frames(self) -> int:
        return self._device_bad_frames + (self.port.parser.bad_frames if hasattr(self, "port") else 0)

    def open(self) -> None:
        self.port = Port(self.port_name, self._settings.baud)
        try:
            self.window = shake_hands(self.port, self._settings, self._session).window
        except Fault as fault:
            raise InputError(str(fault)) from None
        self.port.parser.bad_frames = 0  # a boot loader's chatter says nothing about the line

    def arm(self, opening: Array) -> None:
        self._held = Command(0, self._codes(opening))
        result: int | None = Result.NOT_LOADED
        for _ in range(ATTEMPTS):
            if result == Result.NOT_LOADED:
                for first in range(0, len(opening), self.moves_per_command):
                    self._send(first, self._held.forces[first : first + self.moves_per_command])
            self.port.send(Arm(self._session, ARM_KEY, len(opening)))
            if (result := self._answer_to_arm()) == Result.OK:
                return
        raise Fault("link", f"the device on {self.port_name} would not arm. Check the cable, and reset the board.")

    def _answer_to_arm(self) -> int | None:
        deadline = self.port.answer_deadline()
        while message := self.port.next_message(deadline):
            if isinstance(message, Reply) and message[:2] == (TYPE_CODES[Arm], self._session):
                return message.result
            if isinstance(message, Reading) and message.state == State.ARMED:  # the reply was lost
                self.port.inbox.appendleft(message)
                return Result.OK
        return None

    def read(self) -> list[Sample]:
        deadline = self.port.now() + self.silence_s
        while not (samples := self.take_samples()):
            late = self.port.now() > deadline
            self.port.poll()  # once more even if late: this process may be the one that stalled
            if late and not any(isinstance(message, Reading) for message in self.port.inbox):
                raise Fault(
                    "link",
                    f"no sample has come from {self.port_name} for {self.silence_s:g} s: the device was reset or "
                    "unplugged, which zeroes its outputs. Check its power and cable, then run again.",
                )
        return samples

    def take_samples(self) -> list[Sample]:
        """The samples that have already been read from the port."""
        inbox, width = self.port.inbox, len(self._settings.sensors) + len(self._settings.actuators)
        samples = [self._sample(each) for each in inbox if isinstance(each, Reading) and len(each.codes) == width]
        inbox.clear()
        return samples

    def _sample(self, reading: Reading) -> Sample:
        index = self._index + ahead(reading.sample, self._index, 32)
        if index >= self._index:
            self._index = index
            self._underruns += (reading.underruns - self._underruns) % 2**16
            self._late_commands += (reading.late_commands - self._late_commands) % 2**8
            self._device_bad_frames += (reading.bad_frames - self._device_bad_frames) % 2**8
        sensors, applied = reading.codes[: len(self._sensor_tops)], reading.codes[len(self._sensor_tops) :]
        return Sample(
            index,
            self._sensors.values(sensors),
            tuple(abs(code) >= top for code, top in zip(sensors, self._sensor_tops, strict=True)),
            self._actuators.values(applied),
            self._underruns,
            self._late_commands,
            bool(reading.flags & FLAG_LATE),
            None if reading.state == State.ARMED else self._fault(reading.fault),
        )

    def _fault(self, code: int) -> Fault:
        if code == DeviceFault.WATCHDOG:
            return Fault(
                "watchdog",
                f"the device had no command for {self._settings.watchdog * self._settings.period_s:g} s and zeroed "
                "its outputs. Close programs that load this computer, check the cable, or raise link.watchdog.",
            )
        return Fault("device", f"the device disarmed itself (fault code {code}). Reset it, then run again.")

    def write(self, command: Command) -> Command:
        codes, moves = self._codes(command.forces), self.moves_per_command
        skip = 0
        if len(codes) > moves:
            # Of a long window, leave out the start that the device already holds. In a steady replay each force
            # then travels in `moves` commands running, a whole window ahead of its time.
            held = self._held.forces[command.first - self._held.first :][: len(codes) - moves]
            changed = np.flatnonzero((held != codes[: len(held)]).any(axis=1))
            skip = int(changed[0]) if len(changed) else len(held)
        self._held = Command(command.first, codes[: skip + moves])
        self._send(command.first + skip, codes[skip : skip + moves])
        return Command(command.first + skip, command.forces[skip : skip + moves])

    def _codes(self, forces: Array) -> Array:
        if not np.isfinite(forces).all():
            raise ValueError("refusing to send a force that is not finite")
        return np.minimum(np.maximum(np.rint(self._actuators.codes(forces)), -self._limit_codes), self._limit_codes)

    def _send(self, first: int, codes: Array) -> None:
        self._sequence = (self._sequence + 1) % 2**16
        self.port.send(Forces(self._sequence, first % 2**32, len(codes), tuple(codes.astype(int).ravel().tolist())))

    def disarm(self) -> list[Sample] | None:
        samples: list[Sample] = []
        with suppress(Fault):
            for _ in range(_DISARM_ATTEMPTS):
                self.port.send(Disarm(self._session))
                deadline = self.port.answer_deadline() + self._settings.period_s
                while self.port.now() < deadline:
                    self.port.poll()
                    for sample in self.take_samples():
                        samples.append(sample)
                        if sample.fault is not None:
                            return samples
        return None

    def close(self) -> None:
        if hasattr(self, "port"):
            self.port.close()

"""A Link over a serial port."""

import secrets
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dmctrl.control.controller import Command
from dmctrl.core.errors import InputError
from dmctrl.core.types import Array, Progress, no_progress
from dmctrl.runtime.link import Fault, LinkTiming, Sample, Strike
from dmctrl_bridge import preflight, protocol
from dmctrl_bridge.handshake import cautions_about, greet, shake_hands
from dmctrl_bridge.port import ATTEMPTS, Port
from dmctrl_bridge.protocol import Arm, Disarm, Forces, Reading, Reply, Result, State, Trigger
from dmctrl_bridge.responder import Sequence, SerialResponder
from dmctrl_bridge.samples import STOP_ADVICE, SampleDecoder
from dmctrl_bridge.settings import Calibration, LinkSettings
from dmctrl_bridge.waiting import SHORTEST_SLEEPING_PERIOD_S

if TYPE_CHECKING:
    from dmctrl.control.core.core import Core

_DISARM_ATTEMPTS = 5
_TIMING_ATTEMPTS = 3


class SerialLink:
    port: Port  # once open

    def __init__(self, port_name: str, settings: LinkSettings) -> None:
        self.port_name, self._settings = port_name, settings
        self.window, self.moves_per_command = 0, settings.budget.moves
        self.is_simulator, self.cautions = False, list[str]()
        self._actuators, self._decoder = Calibration(settings.actuators), SampleDecoder(settings)
        self._highest = np.array(settings.limit_codes, dtype=float)
        self._lowest = -self._highest
        # A device that is starved of commands reports its watchdog well within this.
        self._silence_s = 2 * settings.watchdog * settings.period_s + 0.5
        self._session = secrets.randbits(32)
        self._sequence = Sequence()
        self._held = Command(0, np.zeros((0, len(settings.actuators))))  # codes that the device has been sent
        self._least_delay: int | None = None
        self._sensor_zeros: list[float] | None = None

    @property
    def session(self) -> int:
        return self._session

    @property
    def findings(self) -> dict[str, Any]:
        bad_frames = self._decoder.bad_frames + (self.port.parser.bad_frames if hasattr(self, "port") else 0)
        delays = {"least_delay": self._least_delay, "delay": self._settings.delay}
        return {"bad_frames": bad_frames, **delays, "sensor_zeros": self._sensor_zeros}

    def _connect(self) -> Port:
        return Port(self.port_name, self._settings.baud)

    def open(self) -> None:
        self.port, settings = self._connect(), self._settings
        try:
            info = shake_hands(self.port, settings, self._session)
            self.window, self.is_simulator = info.window, bytes(info.name).endswith(protocol.SIMULATOR_MARK)
            self.cautions = cautions_about(info, self.port_name)
            self.port.parser.bad_frames = 0  # a boot loader's chatter says nothing about the line
            if settings.zero_sensors:
                zeros = preflight.measure_zeros(self.port, settings, self._decoder)
                self._decoder.sensors.shift(-zeros)
                self._sensor_zeros = zeros.tolist()
        except Fault as fault:
            raise InputError(str(fault)) from None

    def measure_timing(self, compute_s: float) -> LinkTiming:
        """One that the delay does not cover is measured again: a busy computer's stalls pass, and a link's stay."""
        settings, timings = self._settings, []
        covered = min(settings.delay if settings.feedback else self.window - 2, settings.watchdog)
        for _ in range(_TIMING_ATTEMPTS):
            timings.append(preflight.measure_timing(self.port, settings, compute_s))
            if timings[-1].delay <= covered:
                break
        self._least_delay = min(timings).delay
        return min(timings)

    def read_sensors(self) -> Array:
        self.catch_up()
        return preflight.read_sensors(self.port, self._settings, self._decoder)

    def set_delay(self, delay: int) -> None:
        self._settings = replace(self._settings, delay=delay)
        self.moves_per_command = self._settings.budget.moves

    def catch_up(self) -> None:
        bad_frames = self.port.parser.bad_frames
        self.idle()
        greet(self.port, nonce=1)
        self.port.parser.bad_frames = bad_frames

    def idle(self) -> None:
        self.port.poll()
        self.port.inbox.clear()

    def arm(self, opening: Array, waiting: Progress = no_progress) -> None:
        if self._settings.feedback and self._settings.period_s < SHORTEST_SLEEPING_PERIOD_S:
            self.port.stay_awake()
        self._held = Command(0, self._codes(Command(0, opening)))
        request = Arm(self._session, protocol.ARM_KEY, len(opening), *self._trigger())
        result: int | None = Result.NOT_LOADED
        for _ in range(ATTEMPTS):
            if result == Result.NOT_LOADED:
                for first in range(0, len(opening), self.moves_per_command):
                    self._send(first, self._held.forces[first : first + self.moves_per_command])
                    self.port.pause_until_sent()
            self.port.send(request)
            result = self._answer_to_arm()
            if result == Result.OK:
                return self._await_trigger(waiting)
            if result == Result.STOP_IS_OPEN:
                raise Fault(
                    "emergency_stop", f"the device will not arm while its emergency stop is open. {STOP_ADVICE}"
                )
        raise Fault("link", f"the device on {self.port_name} would not arm. Check the cable, and reset the board.")

    def _trigger(self) -> tuple[int, ...]:
        trigger, sensor, level, clear, priming, _ = self._settings.start
        if trigger not in (Trigger.ABOVE, Trigger.BELOW):
            return trigger, 0, 0, 0, priming
        if self._settings.sensors[sensor].per_code < 0:  # a reversed sensor's code falls as the rig rises
            trigger = Trigger.BELOW if trigger == Trigger.ABOVE else Trigger.ABOVE
        codes = self._decoder.sensors.codes(np.array([[level], [clear]]))[:, sensor]
        return trigger, sensor, *map(round, np.clip(codes, -protocol.FULL_SCALE, protocol.FULL_SCALE)), priming

    def _answer_to_arm(self) -> int | None:
        deadline = self.port.answer_deadline()
        while message := self.port.next_message(deadline):
            if isinstance(message, Reply) and message[:2] == (protocol.TYPE_CODES[Arm], self._session):
                return message.result
            if isinstance(message, Reading) and message.state == State.ARMED:  # the reply was lost
                self.port.inbox.appendleft(message)
                return Result.OK
        return None

    def _await_trigger(self, waiting: Progress) -> None:
        """Feed the watchdog until the run's first sample is in the inbox."""
        timeout_s = self._settings.start.timeout_s
        give_up = self.port.now() + timeout_s
        while True:
            readings = self._readings()
            waiting(0.0)
            if any(map(self._decoder.is_of_the_run, readings)):
                self.port.inbox.extend(readings)
                return
            if self.port.now() > give_up:
                raise Fault("trigger", f"no trigger came within {timeout_s:g} s. Check control.trigger, and run again.")
            if readings[-1].flags & protocol.FLAG_WAITING:
                # No moves, and far ahead, so that it is not late if the trigger fires meanwhile.
                self._send(self.window - 1, self._held.forces[:0])

    def _readings(self) -> list[Reading]:
        """Wait for a Reading from after arming, and take all that have come."""
        deadline = self.port.now() + self._silence_s
        late = False
        while not (readings := [one for one in self._decoder.take_readings(self.port) if one.state != State.READY]):
            if late:
                raise self._silence()
            late = self.port.now() > deadline
            self.port.poll()  # once more even if late: this process may be the one that stalled
        return readings

    def _silence(self) -> Fault:
        info = greet(self.port, nonce=0) or greet(self.port, nonce=0)
        if info is not None and info.state == State.UNCONFIGURED:
            return Fault(
                "reboot",
                "the device restarted, which zeroed its outputs. A supply that dips under load is the usual cause: "
                "power the amplifiers apart from the board, then run again."
                + " An encoder that turns too fast for the board can also restart it."
                * bool(self._settings.encoders),
            )
        return Fault(
            "link",
            f"no sample has come from {self.port_name} for {self._silence_s:g} s. A device that hears nothing zeroes "
            "its outputs by its watchdog. Check its power and cable, then run again.",
        )

    def read(self) -> list[Sample]:
        return self._decoder.samples(self._readings())

    def responder(self, core: "Core", trips: Array) -> SerialResponder | None:
        """Counts are unwrapped, and exciters driven, in Python."""
        if self._settings.encoders or self._settings.exciters:
            return None
        return SerialResponder(core, trips, self._settings, self._decoder, self.port, self._sequence, self.read)

    def write(self, command: Command) -> Command:
        codes, moves = self._codes(command), self.moves_per_command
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

    def _codes(self, command: Command) -> Array:
        """With the exciters' beside the actuators'."""
        (first, forces), settings = command, self._settings
        if settings.excitation is not None:
            forces = np.concatenate((forces, settings.excitation(first, len(forces))), axis=1)
        elif settings.exciters:
            forces = np.pad(forces, ((0, 0), (0, settings.exciters)))
        if np.count_nonzero(np.isfinite(forces)) < forces.size:
            raise ValueError("refusing to send a force that is not finite")
        return np.minimum(np.maximum(np.rint(self._actuators.codes(forces)), self._lowest), self._highest)

    def _send(self, first: int, codes: Array) -> None:
        self.port.send(
            Forces(self._sequence.take(), first % 2**32, len(codes), tuple(map(int, codes.ravel().tolist())))
        )

    def strike(self, order: Strike) -> None:
        """The protocol has no such order."""

    def disarm(self) -> list[Sample] | None:
        samples: list[Sample] = []
        obeyed = False
        with suppress(Fault):
            for _ in range(_DISARM_ATTEMPTS):
                self.port.send(Disarm(self._session))
                deadline = self.port.answer_deadline() + self._settings.period_s
                while self.port.now() < deadline:
                    self.port.poll()
                    obeyed |= Reply(protocol.TYPE_CODES[Disarm], self._session, Result.OK) in self.port.inbox
                    samples += self._decoder.samples(readings := self._decoder.take_readings(self.port))
                    if any(sample.fault for sample in samples):
                        return samples
                    if readings:  # it may not have heard, and goes on applying the forces that it holds
                        self.port.send(Disarm(self._session))
                if obeyed:  # by a device that has restarted, and sends no samples
                    return samples
        return None

    def close(self) -> None:
        if hasattr(self, "port"):
            self.port.close()

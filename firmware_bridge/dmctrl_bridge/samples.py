"""A device's Readings as the loop's Samples: in SI units, and with counters that no longer wrap."""

import math
from collections.abc import Sequence

from dmctrl.runtime.link import Fault, Sample
from dmctrl_bridge.port import Port
from dmctrl_bridge.protocol import FLAG_LATE, FLAG_WAITING, DeviceFault, Reading, State, ahead
from dmctrl_bridge.settings import Calibration, LinkSettings

STOP_ADVICE = "Close the stop switch, then run again. With no switch, link the stop pin (D2 on an Uno) to ground."


class SampleDecoder:
    def __init__(self, settings: LinkSettings) -> None:
        self._settings = settings
        self.sensors, self.actuators = Calibration(settings.sensors), Calibration(settings.actuators)
        self._tops = [math.inf if sensor.is_encoder else sensor.top for sensor in settings.sensors]
        self._channels = len(settings.sensors) + len(settings.actuators)
        self._counts = dict.fromkeys(settings.encoders, 0)  # by place, the last that was decoded
        self._index: int | None = None  # the newest of the run
        self._underruns = self._late_commands = self.bad_frames = 0

    def take_readings(self, port: Port) -> list[Reading]:
        """Empty the port's inbox."""
        width = self._channels + len(self._counts)
        readings = [message for message in port.inbox if isinstance(message, Reading) and len(message.codes) == width]
        port.inbox.clear()
        return readings

    @staticmethod
    def is_of_the_run(reading: Reading) -> bool:
        """One from before the trigger, which a line may deliver late, counts on another index."""
        return reading.state != State.READY and not reading.flags & FLAG_WAITING

    def sensor_codes(self, reading: Reading) -> Sequence[int]:
        """A count comes in 32 bits. Unwrapped from the last one, it outlasts any samples that are lost or late."""
        if not self._counts:
            return reading.codes[: len(self._tops)]
        codes = list(reading.codes[: len(self._tops)])
        for (place, last), high in zip(self._counts.items(), reading.codes[self._channels :], strict=True):
            codes[place] = self._counts[place] = last + ahead(high << 16 | codes[place] & 0xFFFF, last, 32)
        return codes

    def at_range(self, reading: Reading) -> tuple[bool, ...]:
        return tuple(abs(code) >= top for code, top in zip(reading.codes, self._tops, strict=False))

    def samples(self, readings: list[Reading]) -> list[Sample]:
        return [self._sample(reading) for reading in readings if self.is_of_the_run(reading)]

    def _sample(self, reading: Reading) -> Sample:
        armed, newest = reading.state == State.ARMED, self._index or 0
        # A device that stopped before its trigger never counted from zero.
        index = newest + ahead(reading.sample, newest, 32) if armed or self._index is not None else 0
        if index >= newest:
            self._index = index if armed or self._index is not None else None
            self._underruns += (reading.underruns - self._underruns) % 2**16
            self._late_commands += (reading.late_commands - self._late_commands) % 2**8
            self.bad_frames += (reading.bad_frames - self.bad_frames) % 2**8
        sensors = self.sensors.values(self.sensor_codes(reading))
        applied = self.actuators.values(reading.codes[len(self._tops) : self._channels])
        late, fault = bool(reading.flags & FLAG_LATE), None if armed else self._fault(reading.fault)
        at_range = self.at_range(reading)
        counts, width = (self._underruns, self._late_commands), len(applied) - self._settings.exciters
        return Sample(index, sensors, at_range, applied[:width], *counts, late, fault, excitation=applied[width:])

    def _fault(self, code: int) -> Fault:
        match code:
            case DeviceFault.WATCHDOG:
                return Fault(
                    "watchdog",
                    f"the device had no command for {self._settings.watchdog * self._settings.period_s:g} s and "
                    "zeroed its outputs. Close programs that load this computer, check the cable, or raise "
                    "link.watchdog.",
                )
            case DeviceFault.EMERGENCY_STOP:
                return Fault("emergency_stop", f"the emergency stop opened, and the outputs are zero. {STOP_ADVICE}")
            case DeviceFault.OVERRUN:
                return Fault(
                    "overrun",
                    "the device could not finish a period's work in time, and zeroed its outputs. Lengthen "
                    "control.period, or use fewer sensors.",
                )
            case DeviceFault.SENSOR_STUCK:
                return Fault(
                    "sensor_stuck",
                    "a sensor stayed at its range for the whole of link.watchdog, so the device zeroed its outputs. "
                    "Check its wiring and alignment, or use a smaller motion.",
                )
            case DeviceFault.ARITHMETIC:
                return Fault(
                    "arithmetic",
                    "a result of the controller on the board overflowed or was not finite, so the device zeroed its "
                    "outputs. See 'dmctrl check --on-board', or run it from the host.",
                )
            case DeviceFault.ENCODER:
                return Fault(
                    "encoder",
                    "an encoder's two lines changed at once, so its count is off and the device zeroed its outputs. It "
                    "turned faster than the board can count, or its lines pick up noise: slow it down, use fewer "
                    "counts, or shield its cable.",
                )
        return Fault("device", f"the device disarmed itself (fault code {code}). Reset it, then run again.")

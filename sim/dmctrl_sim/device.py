"""The virtual device: a board's side of the protocol, in whole numbers and with no clock of its own.

Each period its owner calls `sample`, then `begin_hold`. On a board the two are one instant. In lockstep the
host's answer to the sample comes between them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from dmctrl.channels.converter import Converter
from dmctrl.control.on_board.capacity import Capacity
from dmctrl_bridge import protocol
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.loading import announcement
from dmctrl_bridge.protocol import (
    BRIDGE,
    ENCODER,
    FULL_SCALE,
    Arm,
    Configure,
    DeviceFault,
    Forces,
    Info,
    Reading,
    Result,
    State,
    Trigger,
    ahead,
)
from dmctrl_sim.loaded import LoadedController

WINDOW = 64


class Device(Protocol):
    """The virtual device, or firmware in an emulator."""

    @property
    def outputs(self) -> list[int]:
        """The code that drives each output channel's actuator."""

    @property
    def bridges(self) -> list[int]:
        """The same for each H-bridge, from its duty and its direction."""

    def receive(self, data: bytes) -> bytes:
        """Take bytes from the host, and return what it answers at once."""

    def set_pins(self, stop_is_open: bool, trigger_is_active: bool) -> None: ...

    def sample(self, inputs: Sequence[int], shafts: Sequence[int] = ()) -> bytes:
        """What it sends up to its next Reading, of the sensor codes `inputs`, by channel.

        Until then each encoder turns to its place in `shafts`, in counts.
        """

    def place(self, shafts: Sequence[int]) -> None:
        """Turn the encoders there as slowly as they need, between two samples. What it sends meanwhile is lost."""

    def begin_hold(self) -> None:
        """Set `outputs` for the period that begins."""

    def reboot(self) -> None: ...

    def close(self) -> None: ...


class _Actuator(NamedTuple):
    channel: int
    limit: int
    slew: int
    is_bridge: bool


@dataclass
class Running:
    """All that changes in a device while it applies the host's forces."""

    COUNTS: ClassVar = (
        "index",
        "underruns",
        "late_commands",
        "sequence",
        "watchdog",
        "silent_samples",
        "bad_frames",
        "is_late",
    )
    counts: dict[str, int]
    actuators: list[tuple[int, int, int, int, int]]  # each one's quantum, limit, slew, level and output
    window: dict[int, tuple[int, ...]]


class VirtualDevice:
    def __init__(
        self,
        output_quanta: Sequence[int],
        sensor_channels: int,
        period_ns: int,
        encoders: int = 0,
        bridge_quanta: Sequence[int] = (),
        capacity: Capacity | None = None,
    ) -> None:
        """The quanta are the codes between two levels of each output channel, and of each H-bridge.

        With a `capacity` it can run a controller itself.
        """
        self._quanta, self._sensor_channels, self._period_ns = output_quanta, sensor_channels, period_ns
        self._encoders, self._bridge_quanta, self._capacity = encoders, bridge_quanta, capacity
        self._stop_is_open = self._trigger_is_active = False
        self.reboot()

    def reboot(self) -> None:
        self._parser = FrameParser()
        self.state = State.UNCONFIGURED
        self.session: int | None = None
        self._start_session([], [], watchdog=0)

    def close(self) -> None:
        pass

    def place(self, shafts: Sequence[int]) -> None:
        """It counts at any rate."""

    def set_pins(self, stop_is_open: bool, trigger_is_active: bool) -> None:
        self._stop_is_open, self._trigger_is_active = stop_is_open, trigger_is_active
        if stop_is_open and self.state == State.ARMED:
            self._stop(DeviceFault.EMERGENCY_STOP)

    def _start_session(self, actuators: list[_Actuator], sensors: Sequence[int], watchdog: int) -> None:
        self._actuators, self._sensors, self._watchdog = actuators, sensors, watchdog
        self.fault = DeviceFault.NONE
        self.index = 0  # of the next hold to begin
        self._window: dict[int, tuple[int, ...]] = {}
        self._sequence: int | None = None
        self._silent_samples = self._underruns = self._late_commands = self._parser.bad_frames = 0
        self._late, self._clear_samples = False, 0
        self._readings, self._samples_at_range = [0] * len(sensors), [0] * len(sensors)
        self._origins: list[int] | None = None  # where the encoders stood at the first sample
        self._awaited: Arm | None = None  # while it waits for this message's trigger
        self._loaded = self._capacity and LoadedController(self._capacity, len(actuators), len(sensors))
        self._first_unanswered = 0
        self._is_sampled = False  # from `sample` to `begin_hold`
        self._next_bounds: Sequence[int] | None = None
        self._zero()

    def running(self, actuators: Sequence[Converter], sensors: Sequence[Converter]) -> Running | None:
        """None unless it applies the host's forces on just those analog channels, with no frame half heard."""
        ours = [(actuator.channel, actuator.is_bridge) for actuator in self._actuators], list(self._sensors)
        theirs = [(actuator.channel, False) for actuator in actuators], [sensor.channel for sensor in sensors]
        is_plain = ours == theirs and not (self._encoders or self._bridge_quanta or self._closes_the_loop)
        is_busy = self._parser.is_within_a_frame or any(self._samples_at_range)
        if self.state != State.ARMED or self._awaited or self._sequence is None or is_busy or not is_plain:
            return None
        counts = self.index, self._underruns, self._late_commands, self._sequence, self._watchdog, self._silent_samples
        codes = [
            (self._quanta[channel], limit, slew, level, self.outputs[channel])
            for (channel, limit, slew, _), level in zip(self._actuators, self._levels, strict=True)
        ]
        more = self._parser.bad_frames % 2**8, self._late
        return Running(dict(zip(Running.COUNTS, (*counts, *more), strict=True)), codes, self._window)

    def resume(self, running: Running) -> None:
        counts, self._window = running.counts, running.window
        self.index, self._underruns, self._late_commands = counts["index"], counts["underruns"], counts["late_commands"]
        self._sequence, self._silent_samples = counts["sequence"], counts["silent_samples"]
        self._late, self._readings = bool(counts["is_late"]), [0] * len(self._sensors)
        for place, (*_, level, output) in enumerate(running.actuators):
            self._levels[place], self.outputs[self._actuators[place].channel] = level, output

    def _zero(self) -> None:
        self.outputs, self.bridges = [0] * len(self._quanta), [0] * len(self._bridge_quanta)  # by channel
        self._levels = [0] * len(self._actuators)  # before quantisation, so that a slow slew still moves

    def _stop(self, fault: DeviceFault) -> None:
        if self.state in (State.READY, State.ARMED):
            self.state, self.fault = State.STOPPED, fault
        self._awaited = None
        self._zero()

    def receive(self, data: bytes) -> bytes:
        if not data:
            return data
        return b"".join(encode(reply) for message in self._parser.feed(data) if (reply := self._handle(message)))

    def _handle(self, message: protocol.Message) -> protocol.Message | None:
        match message:
            case protocol.Hello():
                channels = len(self._quanta), self._sensor_channels
                abilities = *channels, WINDOW, FULL_SCALE, self._period_ns, self._period_ns
                return Info(protocol.VERSION, message.nonce, self.state, self.fault, *abilities, tuple(b"virtual"))
            case protocol.Query():
                return protocol.Abilities(
                    message.session, self._encoders, len(self._bridge_quanta), announcement(self._capacity)
                )
            case Configure():
                result = self._configure(message)
            case Arm():
                result = self._arm(message)
            case protocol.Disarm():
                self._stop(DeviceFault.NONE)
                result = Result.OK
            case Forces():
                self._store(message)
                return None
            case protocol.Load() if self._loaded:
                if (self.state, self.session) == (State.READY, message.session):
                    self._loaded.load(message.offset, message.design)
                return protocol.Loaded(message.session, len(self._loaded.design))
            case protocol.Engage() if self._loaded:
                result = self._engage(message, self._loaded)
            case protocol.Permit() if self._loaded:
                self._permit(message, self._loaded)
                return None
            case protocol.Probe():
                return protocol.Echo(message.sample, self.index % 2**32)
            case _:
                self._parser.bad_frames += 1
                return None
        return protocol.Reply(protocol.TYPE_CODES[type(message)], message.session, result)

    def _configure(self, message: Configure) -> Result:
        if message.session == self.session:  # a repeat must not clear the window, or undo a stop
            return Result.OK if self.state == State.READY else Result.WRONG_SESSION
        if self.state == State.ARMED:
            return Result.WRONG_STATE
        words, split = message.channels, 3 * message.actuators
        if len(words) != split + message.sensors or message.sensors > protocol.MAX_SENSORS:
            return Result.BAD_CHANNELS
        triples, sensors = (words[at : at + 3] for at in range(0, split, 3)), words[split:]
        actuators = [_Actuator(word % BRIDGE, limit, slew, word >= BRIDGE) for word, limit, slew in triples]
        outputs = {actuator.channel for actuator in actuators if actuator.channel < len(self._quanta_of(actuator))}
        encoders = {word for word in sensors if ENCODER <= word < ENCODER + self._encoders}
        analog = [word for word in sensors if word < self._sensor_channels][: self._sensor_channels]
        if len(outputs) < len(actuators) or len(encoders) + len(analog) < len(sensors):
            return Result.BAD_CHANNELS
        usable = all(
            self._quanta_of(actuator)[actuator.channel] <= actuator.limit <= FULL_SCALE for actuator in actuators
        )
        if not (usable and message.watchdog and all(actuator.slew for actuator in actuators)):
            return Result.BAD_LIMITS
        if message.period_ns != self._period_ns:
            return Result.BAD_PERIOD
        self._start_session(actuators, sensors, message.watchdog)
        self.state, self.session = State.READY, message.session
        return Result.OK

    def _quanta_of(self, actuator: _Actuator) -> Sequence[int]:
        return self._bridge_quanta if actuator.is_bridge else self._quanta

    def _pins_of(self, actuator: _Actuator) -> list[int]:
        return self.bridges if actuator.is_bridge else self.outputs

    def _applied(self) -> list[int]:
        return [self._pins_of(actuator)[actuator.channel] for actuator in self._actuators]

    def _arm(self, message: Arm) -> Result:
        if message.session != self.session or message.key != protocol.ARM_KEY:
            return Result.WRONG_SESSION
        if self.state != State.READY:
            return Result.OK if self.state == State.ARMED else Result.WRONG_STATE
        by_sensor = message.trigger in (Trigger.ABOVE, Trigger.BELOW)
        if message.trigger > max(Trigger) or (by_sensor and message.sensor >= len(self._sensors)):
            return Result.BAD_CHANNELS
        if self._stop_is_open:
            return Result.STOP_IS_OPEN
        if any(period not in self._window for period in range(message.loaded)):
            return Result.NOT_LOADED
        self.state, self._awaited = State.ARMED, message
        return Result.OK

    def _engage(self, message: protocol.Engage, loaded: LoadedController) -> Result:
        if message.session != self.session:
            return Result.WRONG_SESSION
        if self.state != State.READY:
            return Result.WRONG_STATE
        return Result.BAD_CHANNELS if any(word >= ENCODER for word in self._sensors) else loaded.engage(message)

    @property
    def _closes_the_loop(self) -> bool:
        return self.state == State.ARMED and self._awaited is None and bool(self._loaded and self._loaded.is_engaged)

    def _permit(self, message: protocol.Permit, loaded: LoadedController) -> None:
        samples = self.index + self._is_sampled
        newer_samples = (samples - 1 - message.sample) % 2**32
        if not self._closes_the_loop or newer_samples >= min(self._watchdog, samples - self._first_unanswered):
            return
        if not loaded.takes(message.codes):
            self._parser.bad_frames += 1
            return
        self._first_unanswered, self._silent_samples = samples - newer_samples, 0
        if self._is_sampled:  # on a board this period has begun
            self._next_bounds = message.codes
        else:
            loaded.permit(message.codes)

    def _store(self, message: Forces) -> None:
        width = len(self._actuators)
        if self.state not in (State.READY, State.ARMED) or self._closes_the_loop:
            return
        if self._sequence is not None and ahead(message.sequence, self._sequence, 16) <= 0:
            return
        now = self.index if self.state == State.ARMED and self._awaited is None else 0
        lead = ahead(message.first, now, 32)
        if len(message.codes) != message.moves * width or lead + message.moves > WINDOW:
            self._parser.bad_frames += 1
            return
        self._sequence, self._late = message.sequence, lead < 0
        self._late_commands += self._late
        for move in range(max(-lead, 0), message.moves):
            self._window[now + lead + move] = message.codes[move * width : (move + 1) * width]
        if lead >= 0 or lead + message.moves > 0:  # a command wholly in the past is no sign of a healthy host
            self._silent_samples = 0

    def sample(self, inputs: Sequence[int], shafts: Sequence[int] = ()) -> bytes:
        if self.state == State.UNCONFIGURED:
            return b""
        origins = self._origins = self._origins or list(shafts)
        readings, highs = [], []
        for word in self._sensors:
            if word < ENCODER:
                readings.append(inputs[word])
            else:
                readings.append(count := ahead(shafts[word - ENCODER], origins[word - ENCODER], 32))
                highs.append(count >> 16)
        self._readings, self._is_sampled = readings, True
        if self._awaited is not None and self._trigger_fires(self._awaited, readings):
            self._awaited, self.index = None, 0
        lows = [ahead(reading, 0, 16) for reading in readings] if highs else readings
        codes = *lows, *self._applied(), *highs
        counters = self._underruns % 2**16, self._late_commands % 2**8, self._parser.bad_frames % 2**8
        flags = protocol.FLAG_LATE * self._late | protocol.FLAG_WAITING * (self._awaited is not None)
        return encode(Reading(self.index % 2**32, self.state, self.fault, flags, *counters, codes))

    def _trigger_fires(self, arm: Arm, readings: list[int]) -> bool:
        readings = [
            code if word < ENCODER else _clip(code, FULL_SCALE)
            for code, word in zip(readings, self._sensors, strict=True)
        ]
        match arm.trigger:
            case Trigger.PIN:
                holds, is_clear = self._trigger_is_active, not self._trigger_is_active
            case Trigger.ABOVE:
                holds, is_clear = readings[arm.sensor] > arm.threshold, readings[arm.sensor] <= arm.clear
            case Trigger.BELOW:
                holds, is_clear = readings[arm.sensor] < arm.threshold, readings[arm.sensor] >= arm.clear
            case _:
                return True
        if self._clear_samples == arm.priming:
            return holds
        self._clear_samples = self._clear_samples + 1 if is_clear else 0
        return False

    def begin_hold(self) -> None:
        if self.state == State.ARMED:
            self._silent_samples += 1
            if self._silent_samples > self._watchdog:
                self._stop(DeviceFault.WATCHDOG)
            elif self._awaited is None:
                self._run_period()
        self.index, self._is_sampled = self.index + 1, False

    def _run_period(self) -> None:
        self._samples_at_range = [
            count + 1 if abs(code) >= FULL_SCALE and word < ENCODER else 0
            for count, code, word in zip(self._samples_at_range, self._readings, self._sensors, strict=True)
        ]
        if max(self._samples_at_range, default=0) > self._watchdog:
            self._stop(DeviceFault.SENSOR_STUCK)
        elif self._loaded and self._loaded.is_engaged:
            self._run_controller(self._loaded)
        elif self.index in self._window:
            self._drive(self._window.pop(self.index))
        else:
            self._underruns += 1
            self._zero()

    def _run_controller(self, loaded: LoadedController) -> None:
        self._drive(loaded.codes)
        if self._next_bounds is not None:
            loaded.permit(self._next_bounds)
            self._next_bounds = None
        if not loaded.compute(self._readings, self._applied()):
            self._stop(DeviceFault.ARITHMETIC)

    def _drive(self, wanted: Sequence[int]) -> None:
        for place, actuator in enumerate(self._actuators):
            channel, limit, slew, _ = actuator
            before, quantum = self._levels[place], self._quanta_of(actuator)[channel]
            level = self._levels[place] = _clip(_clip(wanted[place], limit) - before, slew) + before
            nearest = (level + quantum // 2) // quantum * quantum
            self._pins_of(actuator)[channel] = _clip(nearest, limit // quantum * quantum)


def _clip(value: int, bound: int) -> int:
    return max(-bound, min(bound, value))

"""The STM32F405 firmware in Unicorn, as a Device, with models of the few peripherals that it uses.

Time passes from event to event. Between two the processor runs as many instructions as fit, or sleeps.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence

from dmctrl_bridge.frames import BITS_PER_BYTE
from dmctrl_bridge.protocol import TYPE_CODES, Reading
from dmctrl_sim.cortex_m import CortexM4, Crash
from dmctrl_sim.stm32_clocks import RCC_CFGR, ClockTree

CYCLES_PER_INSTRUCTION = 2  # assumed: most take 1, a load 2, a taken branch up to 4, and a division 14
_BOOT_S, _LONGEST_BOOT_S = 1e-3, 0.5
_BURST = 16  # bytes that the line delivers or takes at once, which spares an event for each
_BAUD_TOLERANCE = 0.03
_CODES_PER_LEVEL, _FIRST_INPUT = 16, 10

_NMI, _HARD_FAULT, _SYSTICK, _LINE_IRQ, _WATCH_IRQ = 2, 3, 15, 16 + 37, 16 + 55
_SYST_CSR, _SYST_RVR, _NVIC_ISER1, _NVIC_ISPR1 = 0xE000_E010, 0xE000_E014, 0xE000_E104, 0xE000_E204
_GPIOA, _GPIOB, _MODER, _IDR, _ODR, _BSRR = 0x4002_0000, 0x4002_0400, 0, 0x10, 0x14, 0x18
_OUTPUT, _ALTERNATE = 1, 2
_ENABLE_PIN, _STOP_PIN, _TRIGGER_PIN, _FIRST_DIRECTION_PIN = 12, 13, 14, 2
_USART_SR, _USART_DR, _USART_BRR, _USART_CR1 = range(0x4001_1000, 0x4001_1010, 4)
_RXNE, _TXE, _USART_RUNS = 0x20, 0x80, 0x200C  # the first two are also their interrupts' bits in CR1
_ADC_SR, _ADC_CR2, _ADC_SQR3, _ADC_DR, _ADC_CCR = (0x4001_2000 + at for at in (0, 8, 0x34, 0x4C, 0x304))
_DAC_CR, _DAC_LEVELS = 0x4000_7400, (0x4000_7408, 0x4000_7414)
_PWM_TIMER, _ENCODER_TIMERS, _WATCH_TIMER = 0x4000_0000, (0x4000_0400, 0x4000_0800), 0x4000_1400
_CR1, _SMCR, _DIER, _SR, _CNT, _PSC, _ARR, _CCR = 0, 8, 0x0C, 0x10, 0x24, 0x28, 0x2C, 0x34
_IWDG_KR, _IWDG_RLR, _IWDG_START, _IWDG_FEED, _IWDG_HZ = 0x4000_3000, 0x4000_3008, 0xCCCC, 0xAAAA, 8000


class Stm32Chip:
    """It runs from one Reading to the next. The host's bytes reach it at the line's own pace from then on."""

    def __init__(
        self, flash: bytes, period_s: float, baud: int, crystal_hz: float | None = 8e6, internal_hz: float = 16e6
    ) -> None:
        self._period_s, self._baud, self._oscillators = period_s, baud, (crystal_hz, internal_hz)
        self.cpu, self.now = CortexM4(flash), 0.0
        for base, size in ((0x4000_0000, 0x3_0000), (0xE000_0000, 0x10_0000)):
            self.cpu.map_registers(base, size, self._read, self._write)
        self._inputs: Sequence[int] = ()
        self._shafts: Sequence[int] = ()
        self._pins, self._sent, self._frame = 0, bytearray(), bytearray()
        self._inward = deque[int]()
        self.reboot()

    def reboot(self) -> None:
        self._reset()
        give_up = self.now + _LONGEST_BOOT_S
        while not self._registers[_NVIC_ISER1] and self.now < give_up:
            self.run(_BOOT_S)

    def _reset(self) -> None:
        self.cpu.reset()
        registers = self._registers = defaultdict[int, int](int)
        self.clocks = ClockTree(registers, *self._oscillators)
        self._core_hz, self._is_hung = self.clocks.core_hz, False
        self._due: dict[Callable[[], None], float] = {}
        self._arrived, self._leaving, self._is_pending = deque[int](), bytearray(), False
        self._inward.clear()
        self._readers: dict[int, Callable[[], int]] = self.clocks.readers | {
            _GPIOB + _IDR: lambda: self._pins,
            _USART_SR: self._line_status,
            _USART_DR: lambda: self._arrived.popleft() if self._arrived else 0,
            _ADC_SR: lambda: 2 * self._converts,
            _ADC_DR: self._convert,
            _PWM_TIMER + _SR: self._pwm_status,
            _ENCODER_TIMERS[0] + _CNT: lambda: self._count(0),
            _ENCODER_TIMERS[1] + _CNT: lambda: self._count(1),
        }
        self._writers: dict[int, Callable[[int], None]] = {
            RCC_CFGR: self._switch_clock,
            _GPIOA + _BSRR: lambda word: self._set_pins(_GPIOA, word),
            _GPIOB + _BSRR: lambda word: self._set_pins(_GPIOB, word),
            _USART_DR: self._transmit,
            _NVIC_ISPR1: self._make_pending,
            _SYST_CSR: lambda word: self._schedule(self._beat, self._beat_s if word & 3 == 3 else math.inf),
            _WATCH_TIMER + _CR1: lambda word: self._schedule(self._watch, self._watch_s if word & 1 else math.inf),
            _IWDG_KR: self._feed,
        }

    def close(self) -> None:
        pass

    # The registers.

    def _read(self, address: int) -> int:
        return reader() if (reader := self._readers.get(address)) else self._registers[address]

    def _write(self, address: int, word: int) -> None:
        self._registers[address] = word
        if writer := self._writers.get(address):
            writer(word)

    def _switch_clock(self, _: int) -> None:
        self._core_hz = self.clocks.core_hz
        self._is_hung |= not self.clocks.is_within_ratings

    def _set_pins(self, port: int, word: int) -> None:
        self._registers[port + _ODR] = self._registers[port + _ODR] & ~(word >> 16) | word & 0xFFFF

    def _mode(self, port: int, pin: int) -> int:
        return self._registers[port + _MODER] >> 2 * pin & 3

    def _is_high(self, port: int, pin: int) -> bool:
        return self._mode(port, pin) == _OUTPUT and bool(self._registers[port + _ODR] >> pin & 1)

    @property
    def _converts(self) -> bool:
        clock_hz = self._core_hz / 2 / (2 + 2 * (self._registers[_ADC_CCR] >> 16 & 3))
        return self._registers[_ADC_CR2] == 1 << 30 | 1 and clock_hz <= 36e6

    def _convert(self) -> int:
        channel = self._registers[_ADC_SQR3] - _FIRST_INPUT
        code = self._inputs[channel] if 0 <= channel < len(self._inputs) else 0
        return min(2048 + round(code / _CODES_PER_LEVEL), 4095)

    def _count(self, encoder: int) -> int:
        timer = _ENCODER_TIMERS[encoder]
        counts = self._registers[timer + _CR1] & 1 and self._registers[timer + _SMCR] == 3
        return self._shafts[encoder] & 0xFFFF if counts and encoder < len(self._shafts) else 0

    def _pwm_status(self) -> int:
        """The next cycle begins once the firmware has looked for it."""
        status = self._registers[_PWM_TIMER + _SR]
        self._registers[_PWM_TIMER + _SR] |= 1
        return status

    def _feed(self, key: int) -> None:
        if key == _IWDG_START or (key == _IWDG_FEED and self._reset in self._due):
            self._schedule(self._reset, (self._registers[_IWDG_RLR] or 4095) / _IWDG_HZ)

    # The line.

    @property
    def baud(self) -> float:
        """At which its UART really runs."""
        return self.clocks.bus_hz(2) / max(self._registers[_USART_BRR], 1)

    @property
    def _is_heard(self) -> bool:
        is_on = self._registers[_USART_CR1] & _USART_RUNS == _USART_RUNS
        return is_on and abs(self.baud / self._baud - 1) <= _BAUD_TOLERANCE

    def _line_status(self) -> int:
        return _RXNE * bool(self._arrived) | _TXE * (len(self._leaving) < _BURST)

    def _make_pending(self, word: int) -> None:
        self._is_pending |= bool(word >> _LINE_IRQ - 48 & 1)

    def _transmit(self, byte: int) -> None:
        start = self._due.get(self._leave, self.now)
        self._leaving.append(byte & 0xFF)
        self._due[self._leave] = start + BITS_PER_BYTE / self._baud

    def _leave(self) -> None:
        self._sent += self._leaving * self._is_heard
        self._leaving.clear()

    def receive(self, data: bytes) -> bytes:
        self._inward += data
        self._await_bytes()
        return b""

    def _await_bytes(self) -> None:
        if self._inward and self._arrive not in self._due:
            self._arriving = min(len(self._inward), _BURST)
            self._schedule(self._arrive, self._arriving * BITS_PER_BYTE / self._baud)

    def _arrive(self) -> None:
        self._arrived += [self._inward.popleft() for _ in range(self._arriving)] * self._is_heard
        self._await_bytes()

    # Time.

    def _schedule(self, event: Callable[[], None], after_s: float) -> None:
        self._due[event] = self.now + after_s

    @property
    def _beat_s(self) -> float:
        return ((self._registers[_SYST_RVR] & 0xFF_FFFF) + 1) / self._core_hz

    @property
    def _watch_s(self) -> float:
        prescaler, top = (self._registers[_WATCH_TIMER + at] & 0xFFFF for at in (_PSC, _ARR))
        return (prescaler + 1) * (top + 1) / self.clocks.timer_hz(1)

    def _beat(self) -> None:
        self._schedule(self._beat, self._beat_s)
        self._interrupt(_SYSTICK)

    def _watch(self) -> None:
        self._schedule(self._watch, self._watch_s)
        if self._registers[_WATCH_TIMER + _DIER] & 1:
            self._interrupt(_WATCH_IRQ)

    def _interrupt(self, exception: int) -> None:
        if not self._is_hung and (exception <= _SYSTICK or self._registers[_NVIC_ISER1] >> exception - 48 & 1):
            self._is_hung = not self.cpu.interrupt(exception)

    def _serve_the_line(self) -> None:
        if self._is_pending or self._line_status() & self._registers[_USART_CR1]:
            self._is_pending = False
            self._interrupt(_LINE_IRQ)

    def _advance(self, end: float) -> None:
        """To the next event, or to `end`."""
        if not (self._is_hung or self.cpu.is_asleep):
            cycles = (min([end, *self._due.values()]) - self.now) * self._core_hz
            try:
                self.cpu.run(max(int(cycles / CYCLES_PER_INSTRUCTION), 1))
            except Crash:
                self._interrupt(_HARD_FAULT)
                self._is_hung = True
        self._serve_the_line()
        event = min(self._due, key=self._due.__getitem__, default=None)
        if event is None or self._due[event] > end:
            self.now = end
            return
        self.now = self._due.pop(event)
        event()
        self._serve_the_line()

    def run(self, seconds: float, until_type: int = 0) -> bytes:
        """What it sends in that time, or up to the end of a frame of that type."""
        end, sent = self.now + seconds, bytearray()
        while self.now < end:
            self._advance(end)
            if self._sent:
                sent += self._sent
                *frames, self._frame = (self._frame + self._sent).split(b"\0")
                self._sent.clear()
                if any(len(frame) > 1 and frame[1] == until_type for frame in frames):  # the type follows COBS's byte
                    break
        return bytes(sent)

    # The pins.

    def set_pins(self, stop_is_open: bool, trigger_is_active: bool) -> None:
        self._pins = stop_is_open << _STOP_PIN | (not trigger_is_active) << _TRIGGER_PIN

    def place(self, shafts: Sequence[int]) -> None:
        """Its counters have 16 bits, so a long way takes several samples."""
        while any(abs(after - before) > 2**14 for before, after in zip(self._shafts, shafts, strict=False)):
            ways = zip(self._shafts, shafts, strict=False)
            self.sample(self._inputs, [at + max(-(2**14), min(after - at, 2**14)) for at, after in ways])

    def sample(self, inputs: Sequence[int], shafts: Sequence[int] = ()) -> bytes:
        self._inputs, self._shafts = inputs, list(shafts)
        # Room for the first period, which begins only when Configure has arrived.
        return self.run(2 * self._period_s, TYPE_CODES[Reading])

    def begin_hold(self) -> None:
        """The firmware did so in the same tick as the sample."""

    @property
    def amplifiers_are_on(self) -> bool:
        return self._is_high(_GPIOB, _ENABLE_PIN)

    @property
    def levels(self) -> list[int]:
        """Of the two DACs. One that is off gives no voltage."""
        return [self._registers[at] * (self._registers[_DAC_CR] >> 16 * dac & 1) for dac, at in enumerate(_DAC_LEVELS)]

    @property
    def outputs(self) -> list[int]:
        return [(level - 2048) * _CODES_PER_LEVEL * self.amplifiers_are_on for level in self.levels]

    @property
    def bridges(self) -> list[int]:
        """An H-bridge is taken to have no enable pin, so it follows its two pins at all times."""
        registers, codes = self._registers, []
        for bridge in range(2):
            high_counts = registers[_PWM_TIMER + _CCR + 4 * bridge] * (self._mode(_GPIOA, bridge) == _ALTERNATE)
            sign = -1 if self._is_high(_GPIOA, _FIRST_DIRECTION_PIN + bridge) else 1
            codes.append(sign * high_counts * 2**15 // (registers[_PWM_TIMER + _ARR] + 1))
        return codes

    def hang(self) -> None:
        self._is_hung = True

    def stop_the_crystal(self) -> None:
        if self.clocks.is_watched:
            self._interrupt(_NMI)
        self._is_hung = True

"""An STM32F405's clock tree, from its registers as the reference manual RM0090 describes them."""

from collections import defaultdict

RCC_CR, RCC_PLLCFGR, RCC_CFGR, FLASH_ACR = 0x4002_3800, 0x4002_3804, 0x4002_3808, 0x4002_3C00
TIM11_CR1, TIM11_SR, TIM11_CCMR1, TIM11_CCR1, TIM11_OR = (0x4001_4800 + at for at in (0, 0x10, 0x18, 0x34, 0x50))
_HSEON, _HSERDY, _CSSON, _PLLON, _PLLRDY = (1 << bit for bit in (16, 17, 19, 24, 25))
_PLL = 2  # as the system clock's source
_HZ_PER_WAIT_STATE = 30e6


class ClockTree:
    def __init__(self, registers: defaultdict[int, int], crystal_hz: float | None, internal_hz: float) -> None:
        self._registers, self._crystal_hz, self._internal_hz = registers, crystal_hz, internal_hz
        self._captures = 0
        registers[RCC_CR], registers[RCC_PLLCFGR] = 0x83, 0x2400_3010
        self.readers = {
            RCC_CR: self._control,
            RCC_CFGR: lambda: registers[RCC_CFGR] & ~12 | _PLL * self._is_on_pll << 2,
            TIM11_SR: lambda: 2 * self._is_capturing,
            TIM11_CCR1: self._capture,
        }

    @property
    def _crystal_runs(self) -> bool:
        return bool(self._crystal_hz and self._registers[RCC_CR] & _HSEON)

    @property
    def _pll_hz(self) -> float:
        """Zero unless it locks."""
        word = self._registers[RCC_PLLCFGR]
        source_hz = (self._crystal_hz or 0) * self._crystal_runs if word >> 22 & 1 else self._internal_hz
        input_hz = source_hz / max(word & 63, 1)
        oscillator_hz = input_hz * (word >> 6 & 511)
        locks = self._registers[RCC_CR] & _PLLON and 0.95e6 <= input_hz <= 2.1e6 and 100e6 <= oscillator_hz <= 432e6
        return oscillator_hz / (2 + 2 * (word >> 16 & 3)) if locks else 0

    @property
    def _is_on_pll(self) -> bool:
        return self._registers[RCC_CFGR] & 3 == _PLL and self._pll_hz > 0

    def _control(self) -> int:
        ready = _HSERDY * self._crystal_runs | _PLLRDY * (self._pll_hz > 0)
        return self._registers[RCC_CR] & ~(_HSERDY | _PLLRDY) | ready

    @property
    def _is_capturing(self) -> bool:
        return self._crystal_runs and self._registers[TIM11_OR] == 2 and bool(self._registers[TIM11_CR1] & 1)

    def _capture(self) -> int:
        """Timer 11's count at the next edge of the divided crystal."""
        self._captures += 1
        edges = (self._registers[RCC_CFGR] >> 16 & 31) << (self._registers[TIM11_CCMR1] >> 2 & 3)
        return round(self._captures * edges * self.timer_hz(2) / (self._crystal_hz or 1)) & 0xFFFF

    @property
    def is_watched(self) -> bool:
        """Whether a crystal that stops raises the non-maskable interrupt."""
        return self._crystal_runs and bool(self._registers[RCC_CR] & _CSSON)

    @property
    def core_hz(self) -> float:
        return self._pll_hz if self._is_on_pll else self._internal_hz

    def bus_hz(self, bus: int) -> float:
        """Of APB1 or APB2."""
        return self.core_hz / 2 ** max((self._registers[RCC_CFGR] >> 7 + 3 * bus & 7) - 3, 0)

    def timer_hz(self, bus: int) -> float:
        return min(2 * self.bus_hz(bus), self.core_hz)

    @property
    def is_within_ratings(self) -> bool:
        fastest_hz = min(168e6, _HZ_PER_WAIT_STATE * (1 + (self._registers[FLASH_ACR] & 7)))
        return self.core_hz <= fastest_hz and self.bus_hz(1) <= 42e6 and self.bus_hz(2) <= 84e6

"""A Cortex-M4 with its FPU in Unicorn, which has no interrupt controller: here a handler is called as a function."""

import struct
from collections.abc import Callable
from typing import Any

from dmctrl.core.errors import InputError

FLASH, RAM = 0x0800_0000, 0x2000_0000
_FLASH_BYTES, _RAM_BYTES = 2**20, 2**17
_WFI = b"\x30\xbf"
_RETURN = FLASH + _FLASH_BYTES - 4  # it holds a WFI, at which Unicorn stops
_EXCEPTION_FRAME = 104  # bytes, with the FPU's registers
_LONGEST_HANDLER = 20_000  # instructions


class Crash(Exception):
    """What would be a hard fault on the chip."""


class CortexM4:
    def __init__(self, flash: bytes) -> None:
        try:
            import unicorn
            from unicorn import arm_const
        except ImportError:
            raise InputError("emulating an STM32 needs Unicorn. Install it: pip install 'dmctrl[stm32]'") from None
        self._unicorn: Any = unicorn
        self._arm, self._flash = arm_const, flash
        self._engine = engine = self._unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        engine.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        engine.mem_map(FLASH, _FLASH_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        engine.mem_map(RAM, _RAM_BYTES, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        engine.mem_write(FLASH, flash)
        engine.mem_write(_RETURN, _WFI)
        self._context = engine.context_save()
        self.instructions = 0  # since `count_instructions`
        self.reset()

    def reset(self) -> None:
        self._engine.mem_write(RAM, b"\xa5" * _RAM_BYTES)  # a chip's RAM starts with anything
        self._engine.reg_write(self._arm.UC_ARM_REG_SP, self._vector(0))
        self._engine.reg_write(self._arm.UC_ARM_REG_PRIMASK, 0)
        self._pc, self.is_asleep = self._vector(1), False

    def _vector(self, exception: int) -> int:
        return struct.unpack_from("<I", self._flash, 4 * exception)[0]

    def map_registers(
        self, base: int, size: int, read: Callable[[int], int], write: Callable[[int, int], None]
    ) -> None:
        self._engine.mmio_map(
            base,
            size,
            lambda _, at, *__: read(base + at),
            None,
            lambda _, at, __, value, ___: write(base + at, value),
            None,
        )

    def count_instructions(self) -> None:
        """From now on, and slowly."""
        counts: dict[tuple[int, int], int] = {}

        def on_block(_: object, address: int, size: int, __: object) -> None:
            if (address, size) not in counts:
                counts[address, size] = _thumb_instructions(self.read(address, size))
            self.instructions += counts[address, size]

        self._engine.hook_add(self._unicorn.UC_HOOK_BLOCK, on_block)
        self._engine.ctl_flush_tb()  # what is already translated would not call it

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._engine.mem_read(address, size))

    def write(self, address: int, data: bytes) -> None:
        self._engine.mem_write(address, data)

    def _execute(self, address: int, instructions: int) -> int:
        try:
            self._engine.emu_start(address | 1, 0, count=instructions)
        except self._unicorn.UcError as error:
            raise Crash(str(error)) from None
        return self._engine.reg_read(self._arm.UC_ARM_REG_PC)

    def run(self, instructions: int) -> None:
        """So many, or until it sleeps. It goes on past a short stretch in which interrupts are masked."""
        for _ in range(_LONGEST_HANDLER):
            self._pc = self._execute(self._pc, instructions)
            self.is_asleep = self._flash[self._pc - FLASH - 2 : self._pc - FLASH] == _WFI
            if self.is_asleep or not self._engine.reg_read(self._arm.UC_ARM_REG_PRIMASK):
                return
            instructions = 1

    def interrupt(self, exception: int) -> bool:
        """False if the handler does not return."""
        engine, arm = self._engine, self._arm
        engine.context_update(self._context)
        engine.reg_write(arm.UC_ARM_REG_SP, engine.reg_read(arm.UC_ARM_REG_SP) - _EXCEPTION_FRAME & -8)
        engine.reg_write(arm.UC_ARM_REG_LR, _RETURN | 1)
        has_returned = self._execute(self._vector(exception), _LONGEST_HANDLER) == _RETURN + len(_WFI)
        engine.context_restore(self._context)
        self.is_asleep = False
        return has_returned


def _thumb_instructions(code: bytes) -> int:
    """A halfword whose top five bits are 11101 or more begins an instruction of two."""
    count = at = 0
    while at < len(code):
        count, at = count + 1, at + (4 if code[at + 1] >= 0xE8 else 2)
    return count

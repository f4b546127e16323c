"""A user's Device behind the virtual device, which gives it a board's side of the protocol and of the safety rules."""

import logging
import operator
import threading
from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np

from dmctrl.channels.converter import encoder_channels, quanta_by_channel
from dmctrl.core.errors import InputError, quoted, where_and_why
from dmctrl.runtime.device import Device
from dmctrl.runtime.link import Fault
from dmctrl_bridge.backend import SerialLink
from dmctrl_bridge.port import Port
from dmctrl_bridge.protocol import FULL_SCALE, State
from dmctrl_bridge.settings import LinkSettings
from dmctrl_sim.backend import SteppedPort
from dmctrl_sim.device import VirtualDevice

_SLOWEST = 1.05  # periods that one may take on average


class _HostedPort(SteppedPort):
    def __init__(self, name: str, settings: LinkSettings, device: Device) -> None:
        self._device, self._settings = device, settings
        quanta, self._inputs = quanta_by_channel(settings.actuators), len(quanta_by_channel(settings.sensors))
        self._encoders, self._written = encoder_channels(settings.sensors), [0] * len(quanta)
        self._board = VirtualDevice(quanta, self._inputs, settings.period_ns, self._encoders)
        self._unread, self._sampled_at, self._lag_s = b"", 0.0, 0.0
        self._writing, self._is_closed, self._is_starved = threading.Lock(), threading.Event(), False
        super().__init__(name, settings)
        threading.Thread(target=self._watchdog, daemon=True).start()

    def _watchdog(self) -> None:
        """The virtual device's own counts samples, and none comes while `read` or the controller hangs."""
        limit_s = self._settings.watchdog * self._settings.period_s
        while not self._is_closed.wait(limit_s / 8):
            if any(self._written) and perf_counter() - self._sampled_at > limit_s * 7 / 8:
                self._is_starved = True
                with suppress(Fault):
                    self._drive(self._written)

    def _call(self, method: str, *arguments: object) -> Any:
        try:
            return getattr(self._device, method)(*arguments)
        except (Exception, SystemExit) as error:
            raise Fault("device", f"the device's {method} raised {where_and_why(error)}. Check the device.") from error

    def _open(self, baud: int) -> None:
        try:
            self._call("open", self._settings.period_s, len(self._written), self._inputs)
        except Fault as fault:
            raise InputError(f"cannot open the port {self.name}: {fault}") from fault.__cause__

    def _drive(self, codes: list[int]) -> None:
        with self._writing:
            self._written = [0 if self._is_starved else code for code in codes]
            self._call("write", [code / FULL_SCALE for code in self._written])

    def _write(self, data: bytes) -> None:
        self._unread += self._board.receive(data)
        if self._board.outputs != self._written:  # it was disarmed
            self._drive(self._board.outputs)

    def _read(self) -> bytes:
        data, self._unread = self._unread, b""
        return data

    def _pass_period(self) -> None:
        self._unread += self._board.sample(self._codes(self._call("read")), self._counts())
        self._board.begin_hold()
        self._watch_the_clock()
        self._drive(self._board.outputs)
        Port.poll(self)

    def _codes(self, inputs: Any) -> list[int]:
        with suppress(TypeError, ValueError):
            if (levels := np.array(inputs, float)).shape == (self._inputs,) and np.isfinite(levels).all():
                return np.rint(FULL_SCALE * levels.clip(-1, 1)).astype(int).tolist()
        raise Fault("device", f"the device's read gave {quoted(inputs)}. Return {self._inputs} finite numbers.")

    def _counts(self) -> list[int]:
        counts = self._call("counts") if self._encoders else ()
        with suppress(TypeError):
            if len(counts) >= self._encoders:
                return list(map(operator.index, counts))
        raise Fault(
            "device",
            f"the rig needs {self._encoders} encoder inputs, and the device's counts gave {quoted(counts)}. Give its "
            "class a method counts() that returns so many whole numbers, or use sensors that have a 'range'.",
        )

    def _watch_the_clock(self) -> None:
        """Its samples are not numbered, so only the wall clock shows that some were skipped."""
        last, self._sampled_at, period_s = self._sampled_at, perf_counter(), self._settings.period_s
        is_running = self._board.state == State.ARMED and self._board.index > 1
        self._lag_s = max(self._lag_s + self._sampled_at - last - _SLOWEST * period_s, 0) if is_running else 0.0
        if is_running and self._is_starved:
            raise Fault("watchdog", "the device's read or the controller hung, so the outputs were zeroed. Check both.")
        if self._lag_s > self._settings.watchdog * period_s:
            self._lag_s = 0.0
            raise Fault("late", "the loop has fallen behind the device's clock. Lengthen control.period.")

    def close(self) -> None:
        self._is_closed.set()
        with suppress(Fault):
            self._drive([0] * len(self._written))
        try:
            self._call("close")
        except Fault as fault:
            logging.getLogger("dmctrl").warning(fault)


class HostedLink(SerialLink):
    def __init__(self, name: str, settings: LinkSettings, device: Device) -> None:
        super().__init__(name, settings)
        self._device = device

    def _connect(self) -> Port:
        return _HostedPort(self.port_name, self._settings, self._device)

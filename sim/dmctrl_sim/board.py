"""The virtual device wired to the plant."""

import numpy as np

from dmctrl_bridge.protocol import DeviceFault, State
from dmctrl_sim.device import VirtualDevice
from dmctrl_sim.plant import Plant, PlantDescription, channel_count


class VirtualBoard:
    """The plant rests in its initial state until the device is armed, in each new session."""

    def __init__(self, description: PlantDescription) -> None:
        self.period_s = description.period_s
        self.plant = Plant(description)
        quanta = [1] * channel_count(description.actuators)
        for actuator in description.actuators:
            quanta[actuator.converter.channel] = actuator.converter.quantum
        self._device = VirtualDevice(quanta, channel_count(description.sensors), round(self.period_s * 1e9))
        self._moving = False
        self.peak_force = np.zeros(len(description.actuators))

    @property
    def armed(self) -> bool:
        return self._device.state == State.ARMED

    @property
    def index(self) -> int:
        return self._device.index

    @property
    def fault(self) -> str | None:
        return None if self._device.fault == DeviceFault.NONE else self._device.fault.name.lower()

    @property
    def force(self) -> np.ndarray:
        return self.plant.forces(self._device.outputs)

    def receive(self, data: bytes) -> bytes:
        replies = self._device.receive(data)
        if self._device.state == State.READY and self._moving:
            self._moving = False
            self.plant.restart()
        if self.armed and not self._moving:
            self._moving = True
            self.plant.restart()  # the noise must not depend on how long the handshake took
        return replies

    def sample(self) -> bytes:
        return self._device.sample(self.plant.read())

    def hold(self) -> None:
        """Begin the period, and move the plant to its end."""
        self._device.begin_hold()
        force = self.force
        self.peak_force = np.maximum(self.peak_force, np.abs(force))
        if self._moving:
            self.plant.advance(force)

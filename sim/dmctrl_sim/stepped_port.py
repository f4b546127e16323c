"""A port whose clock is the simulator's."""

from abc import ABC, abstractmethod

from dmctrl_bridge.port import Port
from dmctrl_bridge.settings import LinkSettings


class SteppedPort(Port, ABC):
    """Each poll lets one period pass, and the clock counts those. So every timeout is in simulated time."""

    def __init__(self, name: str, settings: LinkSettings) -> None:
        super().__init__(name, settings.baud)
        self._period_s, self._periods = settings.period_s, 0

    def now(self) -> float:
        return self._periods * self._period_s

    def stay_awake(self) -> None:
        """No deadline is ever missed here."""

    def poll(self) -> None:
        self._periods += 1
        self._pass_period()

    @abstractmethod
    def _pass_period(self) -> None:
        """Run the simulator up to its next sample, and take in what it has sent."""

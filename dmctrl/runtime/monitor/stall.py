"""When to test feedback: the motion is not dying down as it should."""

import math

_FALL = 0.97  # from one cycle to the next, beyond what the model loses by itself
_PATIENCE, _SLOW = 4, 5  # cycles with no such fall; and so many times that with no new low, as under beats
_RISES, _GROWTH = 5, 1.5
_BACKOFF = 4


class StallDetector:
    """It is told of each cycle of the fundamental.

    Feedback that is unstable grows until a limit holds it. Any other stall counts only while `is_strict`.
    """

    def __init__(self, natural_loss: float, is_strict: bool) -> None:
        """`natural_loss` is the logarithm of the energy that the fundamental loses in a cycle."""
        self._fall, self.is_strict = _FALL * math.exp(-natural_loss), is_strict
        self._patience, self._tested_energy = _PATIENCE, 0.0
        self._restart(math.inf)

    def _restart(self, energy: float) -> None:
        self._last = self._low = self._before_rising = energy
        self._stalled = self._since_low = self._rises = 0

    def is_due(self, energy: float, is_moving: bool, is_saturated: bool) -> bool:
        if not is_moving:
            self._restart(energy)
            return False
        is_stalled = is_saturated or self.is_strict
        self._stalled = self._stalled + 1 if is_stalled and energy > self._fall * self._last else 0
        self._since_low = self._since_low + 1 if is_stalled and energy > self._fall * self._low else 0
        self._low = self._low if self._since_low else energy
        self._rises = self._rises + 1 if energy > self._last else 0
        self._before_rising, self._last = self._before_rising if self._rises else energy, energy
        has_grown = self._rises >= _RISES and energy > _GROWTH * max(self._before_rising, self._tested_energy)
        return has_grown or self._stalled >= self._patience or self._since_low >= _SLOW * self._patience

    def loaded(self, energy: float) -> None:
        """A load has shown itself, which may take the rig as far as `energy`."""
        self.is_strict, self._tested_energy = False, max(self._tested_energy, energy)

    def tested(self, energy: float, is_cleared: bool) -> None:
        """A test costs some damping, so each one that feedback passes puts the next further off."""
        self._patience *= _BACKOFF if is_cleared else 1
        self._tested_energy = max(self._tested_energy, energy)
        self._restart(energy)

"""In lockstep, the plant's true state at each sample that may still be on its way to the loop."""

from dmctrl.core.types import Array
from dmctrl.runtime.link import Sample

_KEPT = 256  # samples; no device's window is longer


class RecentStates:
    def __init__(self) -> None:
        self._states: dict[int, Array] = {}

    def note(self, index: int | None, state: Array) -> None:
        if index is not None:
            self._states[index] = state
            self._states.pop(index - _KEPT, None)

    def added_to(self, samples: list[Sample]) -> list[Sample]:
        if not self._states:
            return samples
        return [sample._replace(true_state=self._states.get(sample.index)) for sample in samples]

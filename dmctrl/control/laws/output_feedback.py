"""What the laws that work from the readings, with no observer, share."""

from typing import Any

from dmctrl.control.compensator import Compensator
from dmctrl.control.laws.law import ControlLaw
from dmctrl.control.tuned_options import PLANT_MODES, WEAK
from dmctrl.core.types import Progress
from dmctrl.planning.course import Course
from dmctrl.plant.plant import Plant


class OutputFeedback(ControlLaw):
    """Its `models` serve only its design and its reference."""

    def __init__(self, plant: Plant, **keys: Any) -> None:
        super().__init__(plant, **keys)
        self.models, self._warnings = plant.model_set(PLANT_MODES), list[str]()

    @classmethod
    def designed(cls, plant: Plant, options: Any, course: Course | None, progress: Progress) -> Compensator:
        law = cls(plant, **options.model_dump(exclude_unset=True))
        return Compensator(None, law if course is None else law.following(course))

    @property
    def warnings(self) -> list[str]:
        return self._warnings

    def _warn_if_weak(self, name: str, decay_s: float, free_decay_s: float) -> None:
        if free_decay_s < WEAK * decay_s:
            self._warnings.append(
                f"this {name} gains little: a vibration's time constant is {decay_s:.3g} s, and {free_decay_s:.3g} s "
                "with no control. Try 'mpc' or 'lqg'."
            )

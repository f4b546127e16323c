"""All that a Compensator works from: an observer and a law for each stiffness that it may meet."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dmctrl.control.adaptation.estimator import Bank
from dmctrl.control.adaptation.variation import Variation
from dmctrl.control.closed_loop import observer_feedback
from dmctrl.control.following.track import Generator
from dmctrl.control.observers.observer import Observer
from dmctrl.control.rejection.offsets import Offsets
from dmctrl.control.rejection.tone_response import ToneResponse, stated_lines
from dmctrl.systems.linear import LinearSystem

if TYPE_CHECKING:
    from dmctrl.control.laws.law import ControlLaw


class Design(NamedTuple):
    observer: Observer | None
    law: "ControlLaw"
    generator: Generator | None = None  # of its reference
    offsets: Offsets | None = None
    tones: ToneResponse | None = None

    def linearize(self, tone_rate: float) -> LinearSystem | None:
        """As `closed_loop.close` takes it. The stated tones are in it unless their rate is zero."""
        if self.tones is None or self.observer is None or (steady := self.observer.linearize()) is None:
            return self.law.linearize(self.observer)
        (model, correction), plant, gain = steady, self.law.plant, np.asarray(self.law.gain)
        gain = np.hstack(
            [gain, self.offsets.gain if self.offsets else np.zeros((len(gain), len(model.A) - len(gain.T)))]
        )
        feedback, lines = observer_feedback(model, correction, gain, plant.delay), stated_lines(plant)
        return self.tones.added_to(feedback, lines, tone_rate, gain, plant.delay) if lines and tone_rate else feedback


class Adaptation(NamedTuple):
    variation: Variation
    bank: Bank
    spacing: float  # design i is for the factor exp(i spacing)


class Schedule(NamedTuple):
    designs: Mapping[int, Design]  # the nominal one is 0
    adaptation: Adaptation | None = None
    tone_rate: float = 0.0  # a period

    @property
    def warnings(self) -> list[str]:
        nominal = self.designs[0]
        warnings = list(nominal.law.follower.warnings) if nominal.generator and nominal.law.follower else []
        if nominal.tones and not self.tone_rate:
            warnings.append(
                "working against the stated tones would make this loop unstable, so they get only its damping. Move a "
                "channel off the nodes of the modes near them, or lower control.uncertainty."
            )
        return warnings

    def covered(self) -> dict[str, Any] | None:
        """The parameters, and the factors on them that the designs reach."""
        if self.adaptation is None:
            return None
        variation, _, spacing = self.adaptation
        low, high = (math.exp((end(self.designs) + way) * spacing) for end, way in ((min, -0.5), (max, 0.5)))
        ends = max(low, 1 - variation.range), min(high, 1 + variation.range)
        return {"parameters": list(variation.nominal), "range": [round(end, 3) for end in ends]}

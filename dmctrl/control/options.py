"""The keys of `control` that several laws share."""

from typing import Annotated, Literal

from dmctrl.core.options import Options, key
from dmctrl.core.values import ANY_CASE, NO_NULLS, ExpressionOrTable, Number, Positive, Whole
from dmctrl.planning.options import CostOptions


class ControlCost(CostOptions):
    modes: Whole | None = key("Weigh only the lowest so many modes.", ge=1)
    tone_c: Positive | None = key(
        "The weight on the forces against a tone, under which every mode counts. By default `c`, on `modes`."
    )


class WithCost(Options):
    cost: ControlCost | None = key("What `mpc` and `lqg` minimise. Without it, the weights and orders are tuned.")


class WithReference(Options):
    reference: Annotated[dict[str, ExpressionOrTable], NO_NULLS] | None = key(
        "By sensor, what it is to read: a number, an expression in `t`, or the path of a table of the time and the "
        "value. The controller sees it ahead."
    )


class RobustOptions(Options):
    uncertainty: Number = key(
        "The share of error in stiffness, either way, that tuning allows for.", 0.05, ge=0, le=0.5
    )


class ObserverOptions(RobustOptions):
    modes: Whole | None = key("The modes in the observer and the prediction. By default tuned, else all.", ge=1, le=400)
    observer: Annotated[Literal["kalman", "exact"], ANY_CASE] = key(
        "`exact` takes the simulated plant's true state, in lockstep only.", "kalman"
    )
    observer_rate: Positive | None = key(
        "How fast the observer follows a mode that its sensors see averagely (1/s). By default tuned, else half the "
        "fundamental's angular frequency, or on a rigid linkage that topples eight times its growth rate."
    )
    observer_tilt: Number | None = key(
        "That rate goes as the mode's frequency to this power. By default tuned, else 0.", ge=-3, le=3
    )


class FeedbackOptions(ObserverOptions, WithCost):
    @property
    def cost_modes(self) -> int | None:
        return self.cost.modes if self.cost else None

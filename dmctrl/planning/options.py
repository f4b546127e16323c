"""The keys of `plan`, and of a cost."""

from typing import Annotated, Literal

from dmctrl.core.options import Options, key
from dmctrl.core.values import ANY_CASE, NO_NULLS, ByName, Flag, NotNegative, Positive, Whole


class CostOptions(Options):
    type: Annotated[Literal["displacement", "energy"], ANY_CASE] = key(
        "`displacement` is the paper's cost, and `energy` does not depend on grid or units.", "displacement"
    )
    a: NotNegative = key("The weight on the motion.", 1.0)
    b: NotNegative | None = key("A plan's weight on it from `settle_step` on. By default 1000 a, or 1000 if a is 0.")
    c: Positive = key("The weight on the forces.", 1.0)
    weights: Annotated[dict[str, NotNegative], NO_NULLS] | None = key(
        "Further weights on the squares of sensors, coordinates, or their rates such as `slide_t`, by name. In an "
        "`energy` cost, 1 counts about as much as that motion's energy."
    )


class PlanOptions(Options):
    steps: Whole = key("K, its length in steps of the model.", ..., ge=3)
    settle_step: Whole | None = key("The step from which the rig should be still. By default 2K/3.", ge=1)
    cost: CostOptions = key("What the plan minimises.", CostOptions())
    target: ByName | None = key(
        "Where to go, given as `initial` is. On a grid it may hold `t`, for a motion. By default rest."
    )
    terminal: Annotated[Literal["free", "hard"], ANY_CASE] = key(
        "`hard` makes the last two steps equal the target's.", "free"
    )
    minimum_time: Flag = key(
        "Find the fewest periods that reach the target. `steps` is then the most, the terminal is `hard`, and each "
        "actuator needs a `limit`.",
        False,
    )
    terminal_tolerance: NotNegative = key(
        "What `hard` may miss by (m). A velocity may miss by this times the fundamental's angular frequency.", 0.0
    )
    max_iterations: Whole | None = key("On a nonlinear model. By default 100, or 300 for a linkage.", ge=1, le=10_000)
    modes: Whole | None = key(
        "Plan on the lowest so many modes. By default all, unless that is too large.", ge=1, le=400
    )
    prepare: Positive | None = key("How long `run --prepare` takes (s). By default found by trial.")
